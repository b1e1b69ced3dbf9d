package wait

import "time"

// nap is how long a batch or an operation can lie unnoticed while the progress goroutine is not idle.
const nap = 800 * time.Microsecond

// Start starts the progress goroutine.
func (w *Waiter) Start(t Traffic) {
	w.traffic, w.ended = t, make(chan struct{})
	go func() {
		defer close(w.ended)
		// After a panic it still has to spread the news, and wake the dormant.
		for w.progress(); !w.stopped.Load(); w.progress() {
			time.Sleep(lastRepoll)
		}
	}()
}

// Stop ends the progress goroutine. If any wait is still under way, Job.Err must be an error by now.
func (w *Waiter) Stop() {
	w.stopped.Store(true)
	w.Door.WakeProgress()
	<-w.ended
	w.life.cancel(w.Job.Err())
	w.wakeDormant(false)
}

// TransportReady polls on behalf of a transport that was armed, and has the progress goroutine go on from there.
func (w *Waiter) TransportReady() {
	defer w.Recover()
	w.poll(false)
	w.Door.WakeProgress()
}

// progress is in one of three states. Idle, it sleeps until woken. While there is
// traffic it naps, so that nobody pays to wake it and the program, if it is
// waiting, serves undisturbed. Only when operations come and the program is busy
// elsewhere does it spin.
func (w *Waiter) progress() {
	defer w.Recover()
	state, bell := w.Door.state, &w.Door.progress
	var askedPeers time.Duration
	for {
		seen := bell.listen()
		idle, attentive := !w.active.Swap(false), w.attentive()
		state.progressIdle.Store(idle || attentive)
		programPolls := w.polled.Swap(false)
		activity := w.poll(true)
		w.traffic.Tend()
		dormant := state.dormant.Load() != 0
		askPeers := dormant && now()-askedPeers >= suspicion
		if askPeers {
			askedPeers = now()
		}
		limit := w.wakeDormant(askPeers)
		if w.stopped.Load() {
			return
		}
		if idle = idle && activity&^Timed == 0; !idle && !attentive {
			state.progressIdle.Store(false)
		}
		if activity&Moved != 0 && !programPolls {
			w.linger()
			continue
		}
		if !attentive && w.attentive() {
			continue
		}
		if idle || !programPolls {
			w.traffic.WakeReaders(false)
			w.traffic.Arm()
		}
		if !idle {
			limit = nap
		} else if activity == Timed {
			limit = lastRepoll
		}
		// A wake-up for the dormant counts as traffic, so that a stream of them costs one system call in each nap.
		if bell.sleep(seen, limit); idle && dormant && !state.progressIdle.Load() {
			w.active.Store(true)
		}
	}
}

// linger serves until operations stop coming or the program takes over.
func (w *Waiter) linger() {
	w.Door.state.yielding.Add(1)
	defer w.Door.state.yielding.Add(-1)
	for i := 1; i <= max(w.yields, 1) && !w.polled.Load() && !w.stopped.Load(); i++ {
		if w.poll(false)&Moved != 0 {
			if i = w.restart(i); w.attentive() {
				w.wakeDormant(false)
			}
		} else if w.contention.present() || !w.relax(i) {
			return
		}
	}
}
