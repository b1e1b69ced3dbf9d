package pmi

import (
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/oriel-rma/oriel/internal/awake"
	"github.com/oriel-rma/oriel/internal/errs"
)

// MaxValue is the most bytes that a rank may bring to an allgather.
const MaxValue = 1024

// Table is where ranks meet to exchange values, round after round.
//
// At most one round is open. It ends once, under the lock: when the last rank
// arrives, or when the table fails. After that nobody writes to it. A failure
// is for good, but doesn't touch the rounds that ended before it.
type Table struct {
	size int

	mu      sync.Mutex
	open    *round
	failure error
}

type round struct {
	values  [][]byte // nil for a rank that has not arrived
	arrived int
	err     error
	done    chan struct{}
	whole   func() []byte  // the reply with every value, made once for all who ask for it
	unsent  sync.WaitGroup // remote ranks that are still owed the reply
}

// NewTable returns a table for size ranks.
func NewTable(size int) *Table { return &Table{size: size} }

// CheckValue refuses a value that is too long for an allgather.
func CheckValue(value []byte) error {
	if len(value) > MaxValue {
		return errs.New(errs.Arg, "a start-up value has %d bytes; the most is %d", len(value), MaxValue)
	}
	return nil
}

// Gather brings the value of a rank in this process, and returns every rank's,
// which the caller must not change. A timeout of 0 means none. It returns only
// when remote ranks have been told the outcome, so the process may then exit.
func (t *Table) Gather(rank int, value []byte, timeout time.Duration) ([][]byte, error) {
	r, err := t.arrive(rank, value, 0)
	if err != nil {
		return nil, err
	}
	t.await(r, timeout)
	r.unsent.Wait()
	if r.err != nil {
		return nil, r.err
	}
	return r.values, nil
}

// Fail ends the open round and all later ones with err, unless the table has
// failed already.
func (t *Table) Fail(err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.fail(err)
}

func (t *Table) fail(err error) {
	if t.failure != nil {
		return
	}
	t.failure = err
	if t.open != nil {
		t.end(err)
	}
}

func (t *Table) end(err error) {
	t.open.err = err
	close(t.open.done)
	t.open = nil
}

func (t *Table) arrive(rank int, value []byte, repliesOwed int) (*round, error) {
	if err := CheckValue(value); err != nil {
		return nil, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.failure != nil {
		return nil, t.failure
	}
	if t.open == nil {
		r := &round{values: make([][]byte, t.size), done: make(chan struct{})}
		t.open, r.whole = r, sync.OnceValue(func() []byte { return r.encode(t.size) })
	}
	r := t.open
	if r.values[rank] != nil {
		t.fail(errs.New(errs.Other, "two processes joined the job as rank %d", rank))
		return nil, t.failure
	}
	r.values[rank] = append([]byte{}, value...)
	r.unsent.Add(repliesOwed)
	if r.arrived++; r.arrived == t.size {
		t.end(nil)
	}
	return r, nil
}

func (t *Table) await(r *round, timeout time.Duration) {
	if timeout > 0 {
		defer awake.AfterFunc(timeout, func() { t.expire(r, timeout) })()
	}
	<-r.done
}

func (t *Table) expire(r *round, timeout time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.open == r {
		t.fail(errs.New(errs.Other, "%s of %d did not arrive at start-up within %v (ORIEL_START_TIMEOUT)",
			r.absent(), t.size, timeout))
	}
}

// absent names the ranks that have not arrived, as in "ranks 1, 4-7".
func (r *round) absent() string {
	const mostRuns = 32
	var runs []string
	for rank := 0; rank < len(r.values); rank++ {
		if r.values[rank] != nil {
			continue
		}
		first := rank
		for rank+1 < len(r.values) && r.values[rank+1] == nil {
			rank++
		}
		if first == rank {
			runs = append(runs, strconv.Itoa(rank))
		} else {
			runs = append(runs, fmt.Sprintf("%d-%d", first, rank))
		}
	}
	if len(runs) > mostRuns {
		runs = append(runs[:mostRuns], "...")
	}
	if len(r.values)-r.arrived == 1 {
		return "rank " + runs[0]
	}
	return "ranks " + strings.Join(runs, ", ")
}
