package wait

import "context"

// profiledWait is the stages of a wait, timed. It notes whom the wait was for, which only one that sleeps finds out.
func (w *Waiter) profiledWait(ctx context.Context, r Reason, peer func() int, done func() bool) error {
	awaited, timed := Nobody, w.Profile.BeginWait(r.Mode&Transfer != 0)
	defer func() { w.Profile.EndWait(timed, awaited) }()
	if peer == nil {
		return w.stages(ctx, r, nil, done)
	}
	return w.stages(ctx, r, func() int {
		blocker := peer()
		if blocker != Nobody {
			awaited = blocker
		}
		return blocker
	}, done)
}

// profiledSpin counts as a transfer, because it lasts for more than a few microseconds only while data moves.
func (w *Waiter) profiledSpin(done func() bool) bool {
	defer w.Profile.EndWait(w.Profile.BeginWait(true), Nobody)
	return w.spin(done)
}
