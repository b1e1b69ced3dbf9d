// Package boot joins a process to its job. Whatever started it, a rank learns
// its number, the job's size and a secret, and can exchange a few values.
package boot

import (
	"os"
	"strconv"
	"time"

	"github.com/oriel-rma/oriel/internal/boot/pmi"
	"github.com/oriel-rma/oriel/internal/config"
	"github.com/oriel-rma/oriel/internal/errs"
)

// MaxValue is the most bytes that a rank may bring to Allgather.
const MaxValue = pmi.MaxValue

// Job is one rank's tie to whatever started the job.
type Job interface {
	Rank() int
	Size() int
	// Secret is 32 random bytes that all ranks of this job share.
	Secret() []byte
	// Allgather returns every rank's value; the caller must not change them. It
	// fails after the start timeout, or with class ProcFailed if a rank has died.
	Allgather(value []byte) ([][]byte, error)
	// Contribute is Allgather for a rank that needs no values, and spares it their cost.
	Contribute(value []byte) error
	// Supervised reports whether Oriel's own launcher started this rank. That one
	// reports a rank that dies without a word.
	Supervised() bool
	// Blame says that this rank saw another fail first, so that Oriel's launcher
	// takes the job's status and message from that one, or else from cause. Call it
	// before Abort, from any goroutine.
	Blame(rank int, cause string)
	// Entrust asks the launcher to tell the user why this rank could not start, and
	// reports whether it will. Oriel's does so once, however many ranks ask.
	Entrust(message string) bool
	// Report offers this rank's account of the job's failure, before Abort. It returns true if the user
	// will hear of the failure from Oriel's launcher or another rank, and false if the caller must print it.
	Report(message string) (taken bool)
	// AskForGrace tells Oriel's launcher how long this rank may go on after another has failed.
	AskForGrace(period time.Duration)
	// Courier is nil unless the launcher takes the ranks' profiles.
	Courier() Courier
	// Abort says that the job's failure has been reported, and that this rank is about
	// to exit with status. It does not wait for the launcher.
	Abort(status int)
	// Linger gives the other ranks a moment to learn of the job's failure. It comes before this rank closes its
	// connections, since a peer that had not heard would take their end for the cause.
	Linger()
	// Orphaned is closed if Oriel's launcher dies. Under any other it is nil.
	Orphaned() <-chan struct{}
	// Close leaves the job in good order.
	Close() error
}

// joinedVariable holds the id of the process that used up the launcher's variables.
const joinedVariable = "ORIEL_INTERNAL_JOINED"

// Join joins the job that a launcher started, or returns nil, nil if none did.
// It takes the launcher's marks out of the environment, so that this process's
// children don't mistake themselves for ranks.
func Join(cfg config.Config) (Job, error) {
	self := strconv.Itoa(os.Getpid())
	if os.Getenv(joinedVariable) == self {
		// With the marks gone, each rank would go on to start a job of its own.
		return nil, errs.New(errs.Other, "this process has joined its launcher's job before, and may do so only once")
	}
	job, err := pick(cfg)
	if job == nil || err != nil {
		return nil, err
	}
	for _, name := range []string{
		"PMI_FD", "PMI_PORT", "PMI_ID", pmi.SecretVariable,
		"ORIEL_NP", "ORIEL_RANK", "ORIEL_SIZE", "ORIEL_ADDR", "ORIEL_TOKEN",
	} {
		_ = os.Unsetenv(name) // fails only for a malformed name
	}
	for _, l := range launchers() {
		_ = os.Unsetenv(l.rankVariable)
	}
	_ = os.Setenv(joinedVariable, self)
	return job, nil
}

// pick is the one place that chooses among the ways to start.
func pick(cfg config.Config) (Job, error) {
	if os.Getenv("PMI_FD") != "" || os.Getenv("PMI_PORT") != "" {
		return joinPMI(cfg.StartTimeout)
	}
	if cfg.Rank != config.NoRank && cfg.Size != 0 {
		return joinRendezvous(cfg, place{cfg.Rank, cfg.Size})
	}
	l, at, err := recognize(cfg)
	switch {
	case err != nil:
		return nil, err
	case l == nil:
		return nil, checkNoRendezvous(cfg)
	case at.size == 1:
		return InProcess(1)[0], nil
	case l.name == openMPI && openMPIOnOneHost(at):
		return joinOpenMPI(at, cfg.StartTimeout)
	case cfg.Addr == "" || at.size == 0:
		return nil, l.cannotJoin(at)
	}
	return joinRendezvous(cfg, at)
}

// place is a rank's position in its job.
type place struct{ rank, size int }

func (p place) Rank() int { return p.rank }
func (p place) Size() int { return p.size }

func (p place) check() error {
	if p.size < 1 || p.size > config.MaxRanks {
		return errs.New(errs.Arg, "a job of %d ranks is not possible: it takes 1 to %d", p.size, config.MaxRanks)
	}
	if p.rank < 0 || p.rank >= p.size {
		return errs.New(errs.Arg, "rank %d is outside a job of %d ranks, which are 0 to %d", p.rank, p.size, p.size-1)
	}
	return nil
}

// member is what all kinds of Job have in common, as under a launcher not ours.
type member struct {
	place
	secret []byte
}

func (m *member) Secret() []byte          { return m.secret }
func (*member) Supervised() bool          { return false }
func (*member) Blame(int, string)         {}
func (*member) AskForGrace(time.Duration) {}
func (*member) Courier() Courier          { return nil }
func (*member) Report(string) bool        { return false }
func (*member) Entrust(string) bool       { return false }
func (*member) Orphaned() <-chan struct{} { return nil }

// Linger can only allow some time, since another launcher can't tell who has heard.
func (*member) Linger() { time.Sleep(100 * time.Millisecond) }

func errLeft(rank int) error {
	return errs.New(errs.ProcFailed, "rank %d left the job during start-up", rank)
}

func errAborted(rank, status int) error {
	return errs.New(errs.ProcFailed, "rank %d failed with status %d during start-up", rank, status)
}
