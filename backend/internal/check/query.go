package check

import (
	"errors"
	"sync/atomic"

	"github.com/oriel-rma/oriel/backend/internal/shm"
	"github.com/oriel-rma/oriel/internal/wait"
)

// Network carries queries between the checkers of a job. Its ranks are the job's.
type Network interface {
	// Sibling is the checker of a rank in this process, or else nil.
	Sibling(rank int) *Checker
	// SendNote has the other checker's HandleNote called, before any later message or frame of an operation arrives there.
	SendNote(rank int, note []byte, urgent bool)
	// OnNode reports whether a rank synchronises with this one through shared memory.
	OnNode(rank int) bool
	// Share returns zeroed memory that lasts as long as the job, or nil if there is none or no other process is on the node.
	Share(size int) (shm.Location, []byte)
	// Map returns what another rank's Share has.
	Map(l shm.Location, size int) ([]byte, error)
}

// query is what one checker asks of another, whose program takes no part. Any of its parts may be empty.
type query struct {
	id     uint64 // 0 if it wants no answer
	window uint64

	records  []record
	transfer *transfer
	reads    []run // whose writers' clocks are wanted
	maps     bool  // the sender's loads and stores reach the part from now on

	clock        clock
	give, take   lockClocks // those that clock is joined to, and those that are wanted
	message      *envelope  // the message that clock belongs to
	wantsCurrent bool       // the receiver's own clock is wanted
	wantsPart    bool       // so is the place of its part
}

type answer struct {
	id      uint64
	clock   clock
	mappers []int  // whose clocks have to be asked for too
	report  string // the first race that the asker's records in this window have had since its last answer
	data    []byte
	missing bool // the transfer's memory is not attached
	part    *part
}

// serve answers a query from a rank of the job.
func (c *Checker) serve(from int, q *query) (a answer) {
	a.id = q.id
	if q.message != nil {
		c.messages.arrive(*q.message, q.clock)
		return a
	}
	if q.wantsCurrent {
		a.clock = c.timeline.release().clock()
	}
	t := &c.target
	t.mu.Lock()
	defer t.mu.Unlock()
	w := t.windows[q.window]
	switch {
	case w == nil:
		a.missing = true
	case q.wantsPart:
		a.part = new(w.own)
	case q.give|q.take != 0:
		a.clock = w.exchangeUnlocks(q)
	case q.transfer != nil:
		a.data, a.missing = w.transfer(q.transfer)
	default:
		t.withLedger(func(*ledger) { t.serve(w, from, q, &a) })
	}
	return a
}

// serve answers a query that needs the ledger.
func (t *target) serve(w *Window, from int, q *query, a *answer) {
	t.enter(w, from, q.records)
	for _, r := range q.reads {
		if start := addressOf(w.memory.Own(r.Start, 1)); start != 0 {
			t.read(run{start, start + r.End - r.Start}, from, a)
		}
	}
	if q.maps {
		t.addMapper(w, from)
	} else if q.id != 0 {
		a.report = w.reports[from]
		delete(w.reports, from)
	}
}

// question is a query that is on its way.
type question struct {
	rank     int
	answered atomic.Bool
	answer
}

var forChecker = wait.Reason{Text: "the checker of another rank"}

// These say when a query leaves.
const atOnce, withNextFrame = true, false

// post sends a query that wants no answer.
func (c *Checker) post(rank int, q *query) {
	if other := c.network.Sibling(rank); other != nil {
		other.serve(c.rank, q)
	} else {
		c.sendQuery(rank, *q, withNextFrame)
	}
}

// sendQuery takes a copy, so that the queries to ranks in this process can stay on the stack.
func (c *Checker) sendQuery(rank int, q query, urgent bool) {
	c.network.SendNote(rank, encodeNote(&q, nil), urgent)
}

// begin sends a query, whose answer finish waits for.
func (c *Checker) begin(rank int, q *query, urgent bool) *question {
	asked := &question{rank: rank}
	q.id = c.serial.Add(1)
	if other := c.network.Sibling(rank); other != nil {
		asked.answer = other.serve(c.rank, q)
		asked.answered.Store(true)
		return asked
	}
	c.questions.Store(q.id, asked)
	c.sendQuery(rank, *q, urgent)
	return asked
}

func (c *Checker) finish(asked *question) (answer, error) {
	if !asked.answered.Load() {
		if err := c.waiter.Until(forChecker, func() int { return asked.rank }, asked.answered.Load); err != nil {
			return answer{}, err
		}
	}
	return asked.answer, nil
}

func (c *Checker) ask(rank int, q *query) (answer, error) {
	if other := c.network.Sibling(rank); other != nil {
		q.id = 1 // the answer needs no id to find its way
		return other.serve(c.rank, q), nil
	}
	return c.finish(c.begin(rank, q, atOnce))
}

// HandleNote takes a note from the checker of a rank of the job, and returns the reply to it, if any. It waits for nothing but locks.
func (c *Checker) HandleNote(from int, note []byte) (reply []byte, err error) {
	q, a, err := decodeNote(note, c.ranks)
	switch {
	case err != nil:
		return nil, err
	case q == nil:
		asked, ok := c.questions.LoadAndDelete(a.id)
		if !ok {
			return nil, errors.New("it answers no question")
		}
		asked.(*question).answer = *a
		asked.(*question).answered.Store(true)
		return nil, nil
	}
	if answer := c.serve(from, q); q.id != 0 {
		reply = encodeNote(nil, &answer)
	}
	return reply, nil
}
