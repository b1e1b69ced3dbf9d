package tcp

import "sync/atomic"

// alarm is the goroutine behind Arm. Unarmed, it sleeps where no packet can wake it.
//
// Invariant: while armed is set, the goroutine has a request or has yet to clear
// the flag. It clears it before it calls wake, so an Arm is either followed by
// that call or makes a new request.
type alarm struct {
	armed    atomic.Bool
	requests chan struct{}
	stopping chan struct{}
	stopped  chan struct{}
}

// start runs the goroutine. Await blocks until there is a reason to wake the owner.
func (a *alarm) start(await, wake func()) {
	a.requests = make(chan struct{}, 1)
	a.stopping = make(chan struct{})
	a.stopped = make(chan struct{})
	go func() {
		defer close(a.stopped)
		for {
			select {
			case <-a.requests:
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

func (a *alarm) arm() {
	if !a.armed.Load() && a.armed.CompareAndSwap(false, true) {
		a.requests <- struct{}{}
	}
}

// stop ends the goroutine. Interrupt makes await return, now and from now on.
func (a *alarm) stop(interrupt func()) {
	close(a.stopping)
	interrupt()
	<-a.stopped
}
