package tcp

import "sync/atomic"

// waker is the goroutine behind Arm. Unarmed, it sleeps where no packet can wake it.
//
// Invariant: while armed is set, the goroutine has an arming to receive or has yet to clear
// the flag. It clears it before it calls wake, so an Arm is either followed by
// that call or sends a new arming.
type waker struct {
	armed    atomic.Bool
	armings  chan struct{}
	stopping chan struct{}
	stopped  chan struct{}
}

// start runs the goroutine. Await blocks until there is a reason to wake the owner.
func (a *waker) start(await, wake func()) {
	a.armings = make(chan struct{}, 1)
	a.stopping = make(chan struct{})
	a.stopped = make(chan struct{})
	go func() {
		defer close(a.stopped)
		for {
			select {
			case <-a.armings:
				await()
			case <-a.stopping:
			}
			select {
			case <-a.stopping:
				return
			default:
				a.armed.Store(false)
				wake()
			}
		}
	}()
}

func (a *waker) arm() {
	if !a.armed.Load() && a.armed.CompareAndSwap(false, true) {
		a.armings <- struct{}{}
	}
}

// stop ends the goroutine. Interrupt makes await return, now and from now on.
func (a *waker) stop(interrupt func()) {
	close(a.stopping)
	interrupt()
	<-a.stopped
}
