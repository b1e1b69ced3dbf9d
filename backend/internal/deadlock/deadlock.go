// Package deadlock notices when every goroutine of every rank waits in Oriel, and none can be woken.
//
// Each process has a detector, and the detectors form a binomial tree under rank 0's. Under mpi.Run
// one has all the ranks. A detector sends nothing, and only counts its ranks' sleeping waits a few
// times a second, until those have not changed for over a second and a census finds no other goroutine.
//
//	child                      parent
//	stuck   -------------->    once the child and its subtree have each been so; it may be over by now
//	        <--------------    drain: flush every stream, and let RMA transfers end
//	reply   -------------->    the waits are still the same
//	        <--------------    look: have each wait test its condition again
//	reply   -------------->    they are still the same, and this is what they wait for
//	        <--------------    resume, with the report if there is a Free or a Close to end
//
// The root sends each order only once it has every answer to the last. So if all replies agree,
// no program ran between its rank's first notice and its last, all that any had sent has arrived,
// and after that every wait has found its condition false.
//
// A timer of time.AfterFunc has no goroutine until it fires, so the census does not see it, and a correct
// program may be waiting for one. So if the program sets such timers anywhere, and the checker is off, the root
// only prints its report. Otherwise it fails the job.
package deadlock

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/oriel-rma/oriel/backend/internal/wire"
	"github.com/oriel-rma/oriel/internal/caller"
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/wait"
)

// Time is counted in ticks, so that a process that was stopped has not been stuck meanwhile.
const (
	tick     = 250 * time.Millisecond
	patience = 5
	// checkerPatience lets the checker speak first. It can end a cycle of collective calls and let the job go on.
	checkerPatience = 9
	// recount is how often a census is taken again although nothing seems to have changed.
	recount = 40
)

// Rank is a rank in this process.
type Rank struct {
	Number   int
	Waiter   *wait.Waiter
	Endpoint *wire.Endpoint
	// Transferring reports whether data is on its way beside the streams, as RMA is on Fabric.
	Transferring func() bool
}

// Config is what a detector watches.
type Config struct {
	Ranks    []Rank // one, or all of the job
	Size     int    // of the job
	Label    string // the value of a profiler label that the program's goroutines have; empty if all are its
	Checking bool
	// Fail fails the job. Only rank 0's is called.
	Fail func(error)
}

// Parent is the rank to whose detector that of rank reports. Rank 0 has none.
func Parent(rank int) int { return rank & (rank - 1) }

type kind uint8

const (
	stuck kind = iota
	drain
	look
	reply
	resume
)

type notice struct {
	Kind    kind
	Moved   bool     `json:",omitempty"` // some rank is not stuck after all
	Freeing bool     `json:",omitempty"` // a Free or a Close is among the waits
	Timer   string   `json:",omitempty"` // a function whose timer may end a wait
	Lines   []string `json:",omitempty"`
	Omitted int      `json:",omitempty"` // lines
}

// maxLines and maxLine keep a notice within its limit, even if JSON has to escape much of it.
const maxLines, maxLine = 32, 300

func (n *notice) merge(other notice) {
	n.Moved, n.Freeing = n.Moved || other.Moved, n.Freeing || other.Freeing
	n.Timer = cmp.Or(n.Timer, other.Timer)
	room := min(len(other.Lines), maxLines-len(n.Lines))
	n.Lines, n.Omitted = append(n.Lines, other.Lines[:room]...), n.Omitted+other.Omitted+len(other.Lines)-room
}

func (n *notice) err() error { return errs.Wrap(errs.Other, errs.ErrDeadlock, "%s", n.text()) }

func (n *notice) text() string {
	lines := append([]string{"deadlock: every goroutine of every rank waits in Oriel, and none can be woken"}, n.Lines...)
	if n.Omitted > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", n.Omitted))
	}
	return strings.Join(lines, "\n\t")
}

type detector struct {
	Config
	ctx      context.Context // ends with the job
	self     Rank
	children []int
	notices  <-chan wire.Notice
	ticks    <-chan time.Time

	printed   wait.Sleep   // as it was at the last report that did not end the job
	freeing   map[int]bool // the ranks that were in a Free or a Close, at the last look
	endedFree bool         // a deadlock has ended a Free, so the job is broken already, and the next one fails it

	sleep wait.Sleep // of all of Ranks, at the last tick
	still int        // ticks since that changed
	busy  struct {   // when a census last found the program at work
		changes           uint64
		goroutines, still int
		rest              time.Time // until which no other is taken
	}
}

// Watch returns once the job has failed, or the first of the ranks has finalized.
func Watch(c Config) {
	ticker := time.NewTicker(c.Ranks[0].Waiter.Period(tick))
	defer ticker.Stop()
	self := c.Ranks[0]
	d := &detector{Config: c, ctx: self.Waiter.Context(), self: self, notices: self.Endpoint.Notices(), ticks: ticker.C, freeing: map[int]bool{}}
	for bit := 1; len(c.Ranks) == 1 && self.Number&bit == 0 && self.Number+bit < c.Size; bit *= 2 {
		d.children = append(d.children, self.Number+bit)
	}
	for d.awaitStuck() {
		if self.Number == 0 {
			d.judge()
		} else {
			d.obey()
		}
	}
}

// next waits for a notice or a tick. It returns neither once the job is over.
func (d *detector) next() (n *notice, from int, ticked bool) {
	select {
	case <-d.ctx.Done():
	case <-d.ticks:
		sleep := d.observe()
		if d.still++; sleep != d.sleep || !sleep.Stuck {
			d.sleep, d.still = sleep, 0
		}
		return nil, 0, true
	case arrived := <-d.notices:
		n = new(notice)
		if json.Unmarshal(arrived.Data, n) != nil {
			*n = notice{Kind: reply, Moved: true}
		}
		return n, arrived.Peer, false
	}
	return nil, 0, false
}

// receive waits for a notice, and returns nil once the job is over.
func (d *detector) receive() (n *notice, from int) {
	for ticked := true; ticked; {
		n, from, ticked = d.next()
	}
	return n, from
}

func (d *detector) send(rank int, n notice) {
	data, _ := json.Marshal(n) // it holds only numbers and text
	for len(data) > wire.MaxNotice {
		n.Lines, n.Omitted = n.Lines[:len(n.Lines)-1], n.Omitted+1
		data, _ = json.Marshal(n)
	}
	d.self.Endpoint.SendNotice(rank, data)
}

func (d *detector) observe() wait.Sleep {
	all := wait.Sleep{Stuck: true}
	for _, r := range d.Ranks {
		one := r.Waiter.Sleep()
		all = wait.Sleep{Waits: all.Waits + one.Waits, Changes: all.Changes + one.Changes, Stuck: all.Stuck && one.Stuck}
	}
	return all
}

// awaitStuck returns true once this process is stuck and each child has said so too, or false once the job is over.
func (d *detector) awaitStuck() bool {
	for heard, ticks := 0, 0; d.ctx.Err() == nil; {
		if n, _, ticked := d.next(); ticked {
			ticks++ // a search that has come to nothing is not repeated at once
		} else if n != nil {
			heard++
		}
		if ticks > 0 && heard >= len(d.children) && d.still >= patience && d.allAsleep() {
			return true
		}
	}
	return false
}

// allAsleep reports whether the program has no goroutine but those of the sleeping waits. For one that has another,
// as a server does, the census is taken again only after a change, and for a small share of the time at most.
func (d *detector) allAsleep() bool {
	goroutines, start, b := runtime.NumGoroutine(), time.Now(), &d.busy
	if start.Before(b.rest) || b.changes == d.sleep.Changes && b.goroutines == goroutines && d.still < b.still+recount {
		return false
	}
	c := takeCensus(d.Label)
	// If the counts differ, the program has replaced the label on some goroutine, or shares its process with another job.
	asleep := c.others == 0 && c.asleep == d.sleep.Waits
	if !asleep {
		b.changes, b.goroutines, b.still, b.rest = d.sleep.Changes, goroutines, d.still, start.Add(100*time.Since(start))
	}
	return asleep && c.working == 0
}

// judge is the root's part in one search.
func (d *detector) judge() {
	before := d.sleep
	found := d.carryOut(notice{Kind: drain}, before)
	if !found.Moved {
		found = d.carryOut(notice{Kind: look}, before)
	}
	verdict := notice{}
	switch {
	case found.Moved:
	case found.Freeing:
		verdict, d.endedFree = found, true
	case d.Checking && d.still < checkerPatience:
	case d.Checking || d.endedFree || found.Timer == "":
		d.Fail(found.err())
		return
	case d.printed != before:
		d.printed = before
		fmt.Fprintf(os.Stderr, "oriel: %s\n\tThe job goes on waiting, because %s may have set a timer that ends a wait.\n", found.text(), found.Timer)
	}
	verdict.Kind = resume
	d.carryOut(verdict, before)
}

// obey is any other detector's part in one search.
func (d *detector) obey() {
	before, parent := d.sleep, Parent(d.self.Number)
	d.send(parent, notice{Kind: stuck})
	for order, _ := d.receive(); order != nil; order, _ = d.receive() {
		answer := d.carryOut(*order, before)
		if order.Kind == resume {
			return
		}
		d.send(parent, answer)
	}
}

// carryOut passes an order on, obeys it, and returns the answer of the subtree. Before is how this process was stuck.
func (d *detector) carryOut(order notice, before wait.Sleep) notice {
	for _, child := range d.children {
		d.send(child, order)
	}
	answer := notice{Kind: reply}
	var conditions []func() bool
	for _, r := range d.Ranks {
		switch {
		case order.Kind == drain:
			conditions = append(conditions, r.Endpoint.Drain(), func() bool { return !r.Transferring() })
		case order.Kind == look:
			r.Waiter.Rouse()
			conditions = append(conditions, r.Waiter.Roused)
		case order.Freeing:
			r.Waiter.Break(order.err(), d.freeing[r.Number])
		}
	}
	if order.Kind == resume {
		return answer
	}
	if answer.Moved = !d.awaitAll(conditions, before); !answer.Moved && order.Kind == look {
		d.describe(&answer)
	}
	replies := make([]notice, len(d.children)) // in the order of the ranks
	for range d.children {
		n, from := d.receive()
		child := slices.Index(d.children, from)
		if n == nil || child < 0 {
			return notice{Kind: reply, Moved: true}
		}
		replies[child] = *n
	}
	for _, n := range replies {
		answer.merge(n)
	}
	return answer
}

// awaitAll reports whether the conditions come to hold while the waits stay as before.
func (d *detector) awaitAll(conditions []func() bool, before wait.Sleep) bool {
	for pause := 100 * time.Microsecond; d.ctx.Err() == nil; pause = min(2*pause, tick/8) {
		conditions = slices.DeleteFunc(conditions, func(holds func() bool) bool { return holds() })
		if same := d.observe() == before; !same || len(conditions) == 0 {
			return same
		}
		time.Sleep(pause)
	}
	return false
}

func (d *detector) describe(answer *notice) {
	answer.Timer = fmt.Sprintf("%.*s", maxLine, caller.TimerSetter())
	for _, r := range d.Ranks {
		own := notice{Freeing: r.Waiter.Freeing()}
		d.freeing[r.Number] = own.Freeing
		for _, line := range r.Waiter.Blocked() {
			own.Lines = append(own.Lines, fmt.Sprintf("rank %d: %.*s", r.Number, maxLine, line))
		}
		answer.merge(own)
	}
}
