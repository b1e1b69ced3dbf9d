package launch

import (
	"cmp"
	"fmt"
	"sync"
	"syscall"

	"github.com/oriel-rma/oriel/internal/boot/pmi"
	"github.com/oriel-rma/oriel/internal/errs"
)

const nobody = -1

// exit is how a process ended.
type exit struct {
	code   int
	signal syscall.Signal // 0 unless one killed it
}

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
	status   int // that it aborted with
	blames   int
	exit     *exit
	executed bool // still running when the launcher killed the job
}

// ledger decides from the ranks' words and exits whether the job has failed, and through whom.
type ledger struct {
	table  *pmi.Table
	failed chan struct{} // closed at the first failure

	mu       sync.Mutex
	ranks    []record
	joins    int    // the most of any rank
	departed int    // the rank with the fewest joins of those that exited
	first    int    // the rank whose failure was seen first
	refusal  string // the first reason that a rank gave for not starting
}

func newLedger(size int) *ledger {
	l := &ledger{
		table: pmi.NewTable(size), failed: make(chan struct{}),
		ranks: make([]record, size), departed: nobody, first: nobody,
	}
	for rank := range l.ranks {
		l.ranks[rank].blames = nobody
	}
	return l
}

// joined returns how many programs the rank has now joined with.
func (l *ledger) joined(rank int) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	r := &l.ranks[rank]
	r.joins++
	r.inside = true
	l.joins = max(l.joins, r.joins)
	if l.departed != nobody {
		l.judge(l.departed)
	}
	return r.joins
}

func (l *ledger) finalized(rank int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ranks[rank].inside = false
}

func (l *ledger) blamed(rank, culprit int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if r := &l.ranks[rank]; r.blames == nobody && !r.aborted && culprit != rank {
		r.blames = culprit
	}
}

func (l *ledger) entrusted(message string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.refusal = cmp.Or(l.refusal, message)
}

func (l *ledger) aborted(rank, status int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if r := &l.ranks[rank]; !r.aborted {
		r.aborted, r.status = true, status&0xff
		if r.status == 0 && status != 0 {
			r.status = statusFailed
		}
	}
	l.judge(rank)
}

func (l *ledger) exited(rank int, e exit) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ranks[rank].exit = &e
	if l.departed == nobody || l.ranks[rank].joins < l.ranks[l.departed].joins {
		l.departed = rank
	}
	l.judge(rank)
}

// killing notes that the launcher is about to kill what still runs.
func (l *ledger) killing() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for rank := range l.ranks {
		l.ranks[rank].executed = l.ranks[rank].exit == nil
	}
}

func (l *ledger) hasFailed() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.first != nobody
}

func (l *ledger) judge(rank int) {
	if v, failed := l.failure(rank); failed && l.first == nobody {
		l.first = rank
		close(l.failed)
		if v.message == "" {
			v.message = fmt.Sprintf("rank %d failed with status %d", rank, v.status)
		}
		l.table.Fail(errs.New(errs.ProcFailed, "start-up failed: %s", v.message))
	}
}

// failure is the verdict on one rank, if it failed by itself.
func (l *ledger) failure(rank int) (v verdict, failed bool) {
	say := func(status int, format string, args ...any) (verdict, bool) {
		return verdict{status, fmt.Sprintf("rank %d ", rank) + fmt.Sprintf(format, args...)}, true
	}
	switch r := &l.ranks[rank]; {
	case r.aborted:
		return verdict{status: r.status}, true
	case r.exit == nil, r.executed && r.exit.signal == syscall.SIGKILL:
		return verdict{}, false
	case r.exit.signal != 0:
		return say(statusSignalBase+int(r.exit.signal), "was killed by %s", signalName(r.exit.signal))
	case r.exit.code != 0:
		return say(r.exit.code, "exited with status %d", r.exit.code)
	case r.inside:
		return say(statusFailed, "exited without calling Finalize")
	case r.joins < l.joins:
		return say(statusFailed, "exited without calling Init, which other ranks called")
	}
	return verdict{}, false
}

// verdict follows the blame from the first failure seen back to its cause. To die
// of the interrupt that the launcher forwarded needs no message.
func (l *ledger) verdict(interrupt syscall.Signal) verdict {
	l.mu.Lock()
	defer l.mu.Unlock()
	rank := l.first
	if rank == nobody {
		return verdict{}
	}
	v, _ := l.failure(rank)
	for seen := map[int]bool{rank: true}; l.ranks[rank].blames != nobody; seen[rank] = true {
		culprit := l.ranks[rank].blames
		cause, failed := l.failure(culprit)
		if !failed || seen[culprit] { // ranks that have lost contact blame each other
			return verdict{max(v.status, statusFailed), fmt.Sprintf("rank %d stopped answering rank %d", culprit, rank)}
		}
		rank, v = culprit, cause
	}
	if v.status == statusFailed { // as it is for every rank that could not start
		v.message = cmp.Or(l.refusal, v.message)
	}
	if interrupt != 0 && v.status == statusSignalBase+int(interrupt) {
		v.message = ""
	}
	return v
}
