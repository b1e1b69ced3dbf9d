package wait

import (
	"context"
	"time"

	"github.com/oriel-rma/oriel/internal/errs"
)

const (
	firstRepoll, lastRepoll = 50 * time.Microsecond, 10 * time.Millisecond
	// A wait that has slept this long asks whether its peer has left, and asks again as often.
	suspicion = 100 * time.Millisecond
	// secondLook is when a wait on user memory that is off the doorbell tests its condition once more, unwoken.
	secondLook = 2 * time.Second
)

// sleep is the last stage of a wait. It goes back to yielding while there is traffic to serve.
func (w *Waiter) sleep(ctx context.Context, r Reason, peer func() int, done func() bool) error {
	if ctx.Done() != nil {
		r.Mode |= External
		defer context.AfterFunc(ctx, w.Door.WakeWaiters)()
	}
	p := w.addSleeper(r)
	defer w.removeSleeper(p)
	if r.Text != "" {
		w.Door.state.sleeping.Add(1)
		defer w.Door.state.sleeping.Add(-1)
	}
	s, hasListened := &p.value, false
	for repoll := firstRepoll; ; repoll = min(2*repoll, lastRepoll) {
		age := now() - s.start
		role, changed := w.takeRole(p, age)
		var seen uint32
		if role.onDoorbell() {
			seen = w.Door.program.listen()
		}
		round := w.sleepers.round.Load()
		activity := w.poll(true)
		busy := activity&Moved != 0
		if role == listener { // a new listener yields too, because nobody else of the crowd does
			busy = w.wakeFollowers() || busy || !hasListened
			hasListened = true
		}
		blocker := Nobody
		if peer != nil {
			blocker = peer()
		}
		// Both are read before done: what the peer did before it left must count.
		failure := w.Job.Err()
		departed := w.hasDeparted(r, blocker, age)
		switch {
		case done():
			return nil
		case failure != nil:
			return failure
		case departed && peer() == blocker:
			return r.departure(blocker)
		case ctx.Err() != nil:
			return ctx.Err()
		case busy && role == alone:
			if repoll = firstRepoll / 2; w.yield(ctx, r, done) {
				return nil
			}
			continue
		case busy && role == listener && w.yields > 0 && !w.contention.present():
			if repoll = firstRepoll / 2; w.yieldAsListener(ctx, s.start+dormantAge, done) {
				return nil
			}
			continue
		}
		if err := w.noteLook(p, blocker, round); err != nil {
			return err
		}
		w.traffic.WakeReaders(false)
		if role != follower { // the listener polls for its followers, and arms before it sleeps
			w.traffic.Arm()
		}
		switch {
		case role == listener, role == alone && r.Mode&Repoll != 0:
			w.Door.program.sleep(seen, repoll)
		case role == alone && peer != nil:
			w.Door.program.sleep(seen, w.Period(suspicion))
		case role == alone:
			w.Door.program.sleep(seen, forever)
		case r.peek() != s.seen:
		case changed && r.Mode&onMemory != 0:
			p.park(secondLook, ctx.Done())
		default:
			p.park(forever, ctx.Done())
		}
	}
}

// hasDeparted reports whether a wait of that age needs a rank which has finalized.
func (w *Waiter) hasDeparted(r Reason, blocker int, age time.Duration) bool {
	return r.Mode&NeedsProgram != 0 && blocker != Nobody && age >= suspicion && w.traffic.Departed(blocker)
}

// Abandoned is the error of a wait whose peer has finalized, or else nil. It is for a call that can't block in Until.
// Peer is asked again afterwards, since what that rank sent before it left may have made it needless.
func (w *Waiter) Abandoned(r Reason, peer func() int) error {
	if blocker := peer(); w.hasDeparted(r, blocker, suspicion) && peer() == blocker {
		return r.departure(blocker)
	}
	return nil
}

func (r Reason) departure(peer int) error {
	return errs.New(errs.ProcFailed, "rank %d of the job has called Finalize, but this call still needs it for %s", peer, r.Text)
}
