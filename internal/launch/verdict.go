package launch

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"syscall"
	"time"

	"github.com/oriel-rma/oriel/internal/boot/pmi"
	"github.com/oriel-rma/oriel/internal/errs"
)

const (
	nobody        = -1
	longestReport = 1 << 20
)

// verdict is how the job ended: its status, and the launcher's one line, if any.
type verdict struct {
	status  int
	message string
}

// record is what the launcher knows of a rank.
type record struct {
	joins    int  // a script may run several programs in turn
	inside   bool // joined, and not yet finalized
	aborted  bool
	status   int    // that it aborted with
	report   []byte // why, if it left that for the launcher to print
	blames   int
	because  string // what it knows of that rank's failure
	knows    bool   // it needs no news of the job's failure
	exit     *Exit
	executed bool // still running when the launcher killed the job
}

// monitor decides from the ranks' words and exits whether the job has failed, and through whom.
type monitor struct {
	table   *pmi.Table
	failed  chan struct{}   // closed at the first failure
	allKnow context.Context // ends when no rank needs news of the failure
	tellAll context.CancelFunc

	mu         sync.Mutex
	ranks      []record
	informed   int           // the ranks that know
	joins      int           // the most of any rank
	departed   int           // the rank with the fewest joins of those that exited
	first      int           // the rank whose failure was seen first
	startError string        // the first reason that a rank gave for not starting
	grace      time.Duration // the longest that a rank has asked for; until one asks, the environment's
	graceAsked bool
}

func newMonitor(size int) *monitor {
	m := &monitor{
		table: pmi.NewTable(size), failed: make(chan struct{}),
		ranks: make([]record, size), departed: nobody, first: nobody,
	}
	m.allKnow, m.tellAll = context.WithCancel(context.Background())
	for rank := range m.ranks {
		m.ranks[rank].blames = nobody
	}
	return m
}

// joined returns how many programs the rank has now joined with.
func (m *monitor) joined(rank int) int {
	m.mu.Lock()
	defer m.mu.Unlock()
	r := &m.ranks[rank]
	r.joins++
	r.inside = true
	m.joins = max(m.joins, r.joins)
	if m.departed != nobody {
		m.judge(m.departed)
	}
	return r.joins
}

func (m *monitor) finalized(rank int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.ranks[rank].inside = false
}

func (m *monitor) blamed(rank, culprit int, cause string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if r := &m.ranks[rank]; r.blames == nobody && !r.aborted && culprit != rank {
		r.blames, r.because = culprit, cause
	}
	m.inform(rank)
	m.inform(culprit)
}

func (m *monitor) lingers(rank int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.inform(rank)
}

// inform notes that a rank has heard of the job's failure, or caused it, or is gone.
func (m *monitor) inform(rank int) {
	if r := &m.ranks[rank]; !r.knows {
		r.knows = true
		if m.informed++; m.informed == len(m.ranks) {
			m.tellAll()
		}
	}
}

func (m *monitor) entrusted(message string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.startError = cmp.Or(m.startError, message)
}

func (m *monitor) askedForGrace(period time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.graceAsked || period > m.grace {
		m.grace, m.graceAsked = period, true
	}
}

func (m *monitor) gracePeriod() time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.grace
}

// reported takes the next piece of a rank's account of its own failure.
func (m *monitor) reported(rank int, piece []byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if r := &m.ranks[rank]; len(r.report) < longestReport {
		r.report = append(r.report, piece...)
	}
}

func (m *monitor) aborted(rank, status int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if r := &m.ranks[rank]; !r.aborted {
		r.aborted, r.status = true, status&0xff
		if r.status == 0 && status != 0 {
			r.status = statusFailed
		}
	}
	m.inform(rank)
	m.judge(rank)
}

func (m *monitor) exited(e Exit) {
	m.mu.Lock()
	defer m.mu.Unlock()
	rank := e.Rank
	m.ranks[rank].exit = &e
	if m.departed == nobody || m.ranks[rank].joins < m.ranks[m.departed].joins {
		m.departed = rank
	}
	m.inform(rank)
	m.judge(rank)
}

// killing notes that the launcher is about to kill what still runs.
func (m *monitor) killing() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for rank := range m.ranks {
		m.ranks[rank].executed = m.ranks[rank].exit == nil
	}
}

func (m *monitor) hasFailed() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.first != nobody
}

func (m *monitor) judge(rank int) {
	if v, failed := m.failure(rank); failed && m.first == nobody {
		m.first = rank
		close(m.failed)
		if m.ranks[rank].aborted { // its report may be longer than a line of PMI
			v.message = fmt.Sprintf("rank %d failed with status %d", rank, v.status)
		}
		m.table.Fail(errs.New(errs.ProcFailed, "start-up failed: %s", v.message))
	}
}

// failure is the verdict on one rank, if it failed by itself.
func (m *monitor) failure(rank int) (v verdict, failed bool) {
	say := func(status int, format string, args ...any) (verdict, bool) {
		return verdict{status, fmt.Sprintf("rank %d ", rank) + fmt.Sprintf(format, args...)}, true
	}
	switch r := &m.ranks[rank]; {
	case r.aborted:
		return verdict{r.status, string(r.report)}, true
	case r.exit == nil, r.executed && r.exit.Signal == syscall.SIGKILL:
		return verdict{}, false
	case r.exit.Cause != "":
		return verdict{r.exit.Code, r.exit.Cause}, true
	case r.exit.Signal != 0:
		return say(statusSignalBase+int(r.exit.Signal), "was killed by %s", signalName(r.exit.Signal))
	case r.exit.Code != 0:
		return say(r.exit.Code, "exited with status %d", r.exit.Code)
	case r.inside:
		return say(statusFailed, "exited without calling Finalize")
	case r.joins < m.joins:
		return say(statusFailed, "exited without calling Init, which other ranks called")
	}
	return verdict{}, false
}

// verdict follows the blame from the first failure seen back to its cause. To die
// of the interrupt that the launcher forwarded needs no message.
func (m *monitor) verdict(interrupt syscall.Signal) verdict {
	m.mu.Lock()
	defer m.mu.Unlock()
	rank := m.first
	if rank == nobody {
		return verdict{}
	}
	v, _ := m.failure(rank)
	for seen := map[int]bool{rank: true}; m.ranks[rank].blames != nobody; seen[rank] = true {
		culprit := m.ranks[rank].blames
		cause, failed := m.failure(culprit)
		if !failed || seen[culprit] { // ranks that have lost contact blame each other
			message := fmt.Sprintf("rank %d stopped answering rank %d", culprit, rank)
			if because := m.ranks[rank].because; because != "" {
				message = fmt.Sprintf("rank %d failed: %s", culprit, because)
			}
			return verdict{max(v.status, statusFailed), message}
		}
		rank, v = culprit, cause
	}
	if v.status == statusFailed { // as it is for every rank that could not start
		v.message = cmp.Or(m.startError, v.message)
	}
	if interrupt != 0 && v.status == statusSignalBase+int(interrupt) && !m.ranks[rank].aborted {
		v.message = ""
	}
	return v
}
