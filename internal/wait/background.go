package wait

import (
	"sync"
	"sync/atomic"

	"github.com/oriel-rma/oriel/internal/caller"
)

// background is what a rank does on goroutines of Oriel's own.
type background struct {
	onPanic atomic.Pointer[func(error)]

	mu   sync.Mutex
	last *atomic.Bool // set once all that Postpone has been given so far is over
}

// OnPanic says what to do with a panic that Recover has caught. Fail must fail the job.
func (w *Waiter) OnPanic(fail func(error)) { w.background.onPanic.Store(&fail) }

// Recover is deferred in a goroutine of Oriel's own. It makes a panic there a failure of the job, and not the
// end of a process that may hold other jobs. Until OnPanic has been called, it lets the panic go on.
func (w *Waiter) Recover() {
	if fail := w.background.onPanic.Load(); fail != nil {
		if p := recover(); p != nil {
			(*fail)(caller.PanicError(p))
		}
	}
}

var forPostponed = Reason{Text: "a Free or a Close that was called during a panic"}

// Postpone runs f in the background, for a collective call that must not hold up a panic. Nobody
// is left to take an error. F is given a wait for all that was postponed before it.
func (w *Waiter) Postpone(f func(awaitEarlier func() error)) {
	b, over := &w.background, new(atomic.Bool)
	b.mu.Lock()
	defer b.mu.Unlock()
	earlier := b.last
	b.last = over
	go func() {
		defer w.Recover()
		f(func() error { return w.await(earlier) })
		_ = w.await(earlier) // it fails only if the job has
		over.Store(true)
		w.Door.WakeWaiters()
	}()
}

// AwaitPostponed returns once all that Postpone has been given is over.
func (w *Waiter) AwaitPostponed() error {
	w.background.mu.Lock()
	last := w.background.last
	w.background.mu.Unlock()
	return w.await(last)
}

func (w *Waiter) await(over *atomic.Bool) error {
	if over == nil {
		return nil
	}
	return w.Until(forPostponed, nil, over.Load)
}
