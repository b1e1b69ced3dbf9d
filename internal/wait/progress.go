package wait

import "time"

// nap is how long a batch or a request can lie unnoticed while the service is not idle.
const nap = 800 * time.Microsecond

// Start starts the service goroutine.
func (w *Waiter) Start(t Traffic) {
	w.traffic, w.served = t, make(chan struct{})
	go w.serve()
}

// Stop ends the service goroutine.
func (w *Waiter) Stop() {
	w.stopped.Store(true)
	w.Door.service.ring()
	<-w.served
}

// Wake polls on behalf of a transport that was armed, and has the service go on from there.
func (w *Waiter) Wake() {
	w.poll(false)
	w.Door.service.ring()
}

// serve is in one of three states. Idle, it sleeps until kicked. While there is
// traffic it naps, so that nobody pays for a kick and the program, if it is
// waiting, serves undisturbed. Only when requests come and the program is busy
// elsewhere does it spin.
func (w *Waiter) serve() {
	defer close(w.served)
	state, bell := w.Door.state, &w.Door.service
	for {
		ticket := bell.listen()
		idle := !w.active.Swap(false)
		state.serviceIdle.Store(idle)
		programPolls := w.polled.Swap(false)
		activity := w.poll(true)
		w.traffic.Tend()
		switch {
		case w.stopped.Load():
			return
		case activity&Moved != 0 && !programPolls:
			state.serviceIdle.Store(false)
			w.linger()
		case !idle || activity&^Timed != 0:
			state.serviceIdle.Store(false)
			if !programPolls {
				w.traffic.WakeReaders(false)
				w.traffic.Arm()
			}
			bell.sleep(ticket, nap)
		default:
			w.traffic.WakeReaders(false)
			w.traffic.Arm()
			limit := forever
			if activity == Timed {
				limit = lastRepoll
			}
			bell.sleep(ticket, limit)
		}
	}
}

// linger serves until requests stop coming or the program takes over.
func (w *Waiter) linger() {
	w.Door.state.yielding.Add(1)
	defer w.Door.state.yielding.Add(-1)
	for i := 1; i <= max(w.yields, 1) && !w.polled.Load() && !w.stopped.Load(); i++ {
		if w.poll(false)&Moved != 0 {
			i = 0
		} else if w.rivals.present() || !w.relax(i) {
			return
		}
	}
}
