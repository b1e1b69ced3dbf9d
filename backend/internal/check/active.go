package check

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/internal/errs"
)

// fenceSummary is what a rank brings to the call that ends a fence epoch.
type fenceSummary struct {
	Asserts  epoch.Assert      `json:",omitempty"`
	NoPut    *call             `json:",omitempty"` // the fence that opened the epoch, if it promised that
	Accesses map[int][]*access `json:",omitempty"` // by target
}

// Fence checks the epoch that ends, and calls fence if every rank is in this call.
func (w *Window) Fence(a epoch.Assert, fence func() error) error {
	here := w.checker.here(w.team)
	err := w.closeFence("win.Fence", here, a, fence)
	w.open(a&epoch.NoSucceed == 0)
	if a&epoch.NoSucceed != 0 {
		w.noSucceed.Store(&here)
	}
	if w.noPut = nil; a&epoch.NoPut != 0 {
		w.noPut = &here
	}
	return err
}

// Free is Fence for the call that frees the region.
func (w *Window) Free(free func() error) error {
	w.open(false)
	return w.closeFence("win.Free", w.checker.here(w.team), 0, func() error {
		defer w.checker.target.close(w)
		return free()
	})
}

// closeFence delivers only after the collective check, so that no rank sees a put before it has entered the call.
// The records go before the check, which carries this rank's clock.
func (w *Window) closeFence(name string, here call, a epoch.Assert, proceed func() error) error {
	mine := fenceSummary{Asserts: a, NoPut: w.noPut}
	var failure error
	for rank := range w.ports {
		if accesses := w.ports[rank].accesses(); len(accesses) > 0 {
			insert(&mine.Accesses, rank, accesses)
		}
		failure = cmp.Or(failure, w.ports[rank].tellAll())
	}
	v, err := w.checker.checkCollective(w.team, arrival{Name: name, Call: here, fenceSummary: mine}, w.checkFence)
	err = cmp.Or(err, failure, w.FlushAll())
	if !v.Met {
		return err
	}
	w.checker.timeline.extend(v.tick) // a get may have filled bytes of a window, which are anyone's in the next epoch
	return cmp.Or(proceed(), err)
}

// checkFence gives each rank the first fault in which it has a part.
func (w *Window) checkFence(all []arrival, blame blamer) {
	for _, a := range []epoch.Assert{epoch.NoPrecede, epoch.NoSucceed} {
		with := slices.IndexFunc(all, func(r arrival) bool { return r.Asserts&a != 0 })
		without := slices.IndexFunc(all, func(r arrival) bool { return r.Asserts&a == 0 })
		if with < 0 || without < 0 {
			continue
		}
		err := errs.New(errs.Assert, "%v gives %v, but %v does not; all ranks must give it, or none", all[with].Call, a, all[without].Call)
		for rank := range all {
			blame(err, rank)
		}
	}
	visits := make([][][]*access, len(all)) // by target, then by origin
	for origin, r := range all {
		for _, target := range slices.Sorted(maps.Keys(r.Accesses)) {
			accesses := r.Accesses[target]
			visits[target] = append(visits[target], accesses)
			if first := accesses[0]; r.Asserts&epoch.NoPrecede != 0 {
				blame(errs.New(errs.Assert, "%v gives NoPrecede, but completes %v, on %s; leave the assertion out",
					r.Call, first.By, w.place(first.Runs[0], target)), origin)
			}
		}
	}
	for target, r := range all {
		w.checkExposure(target, r.NoPut, visits[target], blame)
	}
}

// checkExposure looks at what each origin did to one target in one epoch.
func (w *Window) checkExposure(target int, noPut *call, origins [][]*access, blame blamer) {
	var earlier accessSet
	var id uint64
	for i, accesses := range origins {
		for _, a := range accesses {
			if noPut != nil && a.Mode.writes() {
				blame(errs.New(errs.Assert, "%v gave NoPut, but %v writes %s in that epoch; leave the assertion out",
					*noPut, a.By, w.place(a.Runs[0], target)), target, a.By.Rank)
				break
			}
		}
		for _, a := range accesses {
			if other, both := earlier.conflict(a); other != nil {
				blame(w.conflict(other.By, a.By, both, target, "put them in different epochs, or make both accumulates"),
					target, other.By.Rank, a.By.Rank)
				break
			}
		}
		if i == len(origins)-1 {
			return
		}
		for _, a := range accesses {
			id++
			earlier.add(&access{By: a.By, Mode: a.Mode, Runs: a.Runs, id: id})
		}
	}
}

// OutsideEpoch adds to the error of an operation outside any epoch, if an assertion is the cause.
func (p *port) OutsideEpoch(err error) error {
	w := p.window
	fence := w.noSucceed.Load()
	if fence == nil {
		return err
	}
	return errors.Join(errs.New(errs.Assert, "%v gave NoSucceed, but %v follows it: %s",
		*fence, w.checker.here(w.team), errs.Detail(err)), err)
}

// Start notes the targets of an access epoch.
func (w *Window) Start(targets []int) {
	w.open(true)
	w.targets = slices.Clone(targets)
	for _, rank := range targets {
		w.ports[rank].post.Store(postOwed)
	}
}

// The states of the clock that a target sends with its Post.
const (
	postTaken = iota
	postOwed
	postAwaited // an operation has waited for the Post, or is doing so
)

// AwaitsPost says that the next operation on target follows that rank's Post.
func (w *Window) AwaitsPost(target int) { w.ports[target].post.CompareAndSwap(postOwed, postAwaited) }

// takePost acquires the clock of the target's Post, if that is due. The caller has the port's lock.
func (p *port) takePost() error {
	if !p.post.CompareAndSwap(postAwaited, postTaken) {
		return nil
	}
	var posted clock
	err := p.window.checker.receive(p.window.team, p.rank, postTag, &posted)
	p.window.checker.acquire(posted)
	return err
}

// completion is what an origin tells a target in Complete.
type completion struct {
	Accesses []*access
	Clock    clock
}

// Complete delivers the epoch's operations, tells each target what was done to it, and calls complete.
func (w *Window) Complete(complete func() error) (err error) {
	accesses := make([][]*access, len(w.targets))
	for i, rank := range w.targets {
		accesses[i] = w.ports[rank].accesses()
		err = cmp.Or(err, w.Flush(rank))
	}
	now := w.checker.timeline.release().clock()
	for i, rank := range w.targets {
		w.checker.send(w.team, rank, accessesTag, completion{accesses[i], now})
	}
	w.open(false)
	failure := complete()
	for _, rank := range w.targets {
		if p := &w.ports[rank]; failure == nil || errors.Is(failure, errs.RMARange) { // or else a Post may never come
			w.AwaitsPost(rank)
			p.mu.Lock()
			err = cmp.Or(err, p.takePost())
			p.mu.Unlock()
		}
	}
	return cmp.Or(err, failure)
}

// exposure is the epoch of a Post.
type exposure struct {
	origins []int
	noPut   *call
}

// Post notes the origins of an exposure epoch.
func (w *Window) Post(origins []int, a epoch.Assert) {
	w.exposure = exposure{origins: slices.Clone(origins)}
	now := w.checker.timeline.release().clock()
	for _, rank := range origins {
		w.checker.send(w.team, rank, postTag, now)
	}
	if a&epoch.NoPut != 0 {
		here := w.checker.here(w.team)
		w.exposure.noPut = &here
	}
}

// Waited checks the epoch of Post, all of whose origins have completed.
func (w *Window) Waited() (err error) {
	origins := make([][]*access, len(w.exposure.origins))
	var completed clock
	for i, rank := range w.exposure.origins {
		var theirs completion
		err = cmp.Or(err, w.checker.receive(w.team, rank, accessesTag, &theirs))
		origins[i], completed = theirs.Accesses, completed.join(theirs.Clock)
	}
	w.checker.acquire(completed)
	w.checkExposure(w.team.Rank(), w.exposure.noPut, origins, func(fault error, _ ...int) { err = cmp.Or(err, fault) })
	return err
}
