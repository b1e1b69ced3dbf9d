package coll

import (
	"fmt"
	"runtime/debug"
	"sync"
	"sync/atomic"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/fifo"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/request"
	"github.com/oriel-rma/oriel/internal/wait"
)

// Ibarrier starts a barrier.
func (g *Group) Ibarrier() (request.Request, error) {
	if g.all.size() == 1 {
		return request.Completed(request.Status{}), nil
	}
	return g.start(task{call: ibarrierCall})
}

// Ibcast starts a Bcast, which unlike that fails on every rank if it fails on any.
func (g *Group) Ibcast(buf layout.Buffer, root int) (request.Request, error) {
	g.begin()
	g.check(CheckRoot(root, g.all.size()))
	g.data(buf)
	return g.start(task{call: ibcastCall, recv: buf, root: root, refused: g.end()})
}

// Iallreduce starts an Allreduce.
func (g *Group) Iallreduce(send, recv layout.Buffer, op Op) (request.Request, error) {
	g.begin()
	in, _ := g.operands(send, recv, 1)
	g.reduction(op, in)
	return g.start(task{call: allreduceCall, send: send, recv: recv, op: op, refused: g.end()})
}

// task is a call that does not wait.
type task struct {
	call       call
	send, recv layout.Buffer
	op         Op
	root       int
	refused    error // the fault in its arguments; it runs all the same, to tell the other ranks
}

func (t *task) run(g *Group) error {
	if t.call == allreduceCall {
		return g.Allreduce(t.send, t.recv, t.op)
	}
	g.begin()
	g.check(t.refused)
	g.sign(t.call, t.root, g.data(t.recv).Bytes())
	g.route()
	if err := g.end(); err != nil || t.call == ibarrierCall {
		return err
	}
	return g.Bcast(t.recv, t.root)
}

// background runs a communicator's tasks in the order of their calls, which is the same on every rank. It has a lane
// and, while there is work, a goroutine of its own, so tasks go on whatever else the rank does. A token counts tasks.
type background struct {
	group    Group
	launch   func() // work, bound once: a go statement on a method allocates
	finished atomic.Uint64

	mu       sync.Mutex
	tasks    fifo.Queue[task] // the first is under way
	failures map[uint64]error // by token, until Finish
}

func (g *Group) start(t task) (request.Request, error) {
	b := g.background
	if b == nil {
		b = &background{group: Group{team: g.team, lane: backend.IbarrierLane, topology: g.topology}, failures: map[uint64]error{}}
		b.launch, g.background = b.work, b
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if *b.tasks.Push() = t; b.tasks.Len() == 1 {
		go b.launch()
	}
	if t.refused != nil {
		return request.Request{}, t.refused
	}
	return request.New(b, b.tasks.Next()), nil
}

func (b *background) work() {
	for more := true; more; {
		b.mu.Lock()
		t := *b.tasks.Front()
		b.mu.Unlock()
		err := b.run(&t)
		b.mu.Lock()
		if token := b.finished.Add(1); err != nil && t.refused == nil {
			b.failures[token] = err
		}
		b.tasks.Pop()
		more = b.tasks.Len() > 0
		b.mu.Unlock()
		b.Waiter().Door.WakeWaiters()
	}
}

// run ends the job if the program's own operation panics, as it would on the rank's goroutine.
func (b *background) run(t *task) (err error) {
	defer func() {
		if p := recover(); p != nil {
			b.group.team.Runtime().Lose(fmt.Sprint("the op of an Iallreduce panicked: ", p))
			err = errs.New(errs.Op, "the op panicked: %v\n%s", p, debug.Stack())
		}
	}()
	return t.run(&b.group)
}

// Ready implements request.Source.
func (b *background) Ready(token uint64) bool { return b.finished.Load() >= token }

var forBackground = wait.Reason{Text: "a collective call that it has started"}

// Await implements request.Source.
func (b *background) Await(token uint64) error {
	return b.Waiter().Until(forBackground.On(&b.finished), nil, func() bool { return b.Ready(token) })
}

// Finish implements request.Source. If the task is not over, Await has told why.
func (b *background) Finish(token uint64) (request.Status, error) {
	b.group.team.AnnounceEnd()
	b.mu.Lock()
	defer b.mu.Unlock()
	err := b.failures[token]
	delete(b.failures, token)
	return request.Status{}, err
}

// Waiter implements request.Source.
func (b *background) Waiter() *wait.Waiter { return b.group.team.Runtime().Waiter() }
