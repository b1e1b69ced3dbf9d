package backend

import (
	"context"
	"sync"

	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/internal/profile"
	"github.com/oriel-rma/oriel/internal/request"
)

// profiledRegion is a Region that times each call, and traces its epochs.
type profiledRegion struct {
	Region
	bare   *region
	window profile.Window
	meter  profile.Meter

	mu                      sync.Mutex
	fenced, started, posted profile.Mark
	holds                   map[int]profile.Hold // by rank
}

// profiled returns what the caller is to use in place of observed, which is r or the checker's view of that.
func (r *region) profiled(observed Region) Region {
	if r.rt.profile == nil {
		return observed
	}
	p := &profiledRegion{Region: observed, bare: r, window: r.rt.profile.Window(), holds: map[int]profile.Hold{}}
	p.meter.Connect(r.rt.profile.Recorder, p.window, profile.Route{Peer: profile.Nobody})
	return p
}

// unprofiled undoes profiled. The second result is nil if that has done nothing.
func unprofiled(r Region) (Region, *profiledRegion) {
	if p, ok := r.(*profiledRegion); ok {
		return p.Region, p
	}
	return r, nil
}

func (p *profiledRegion) Target(rank int) Target { return p.wrap(p.Region.Target(rank), rank) }

func (p *profiledRegion) route(rank int) profile.Route {
	r := p.bare
	engine := r.Engine(rank)
	return profile.Route{
		Peer: r.team.Member(rank), Engine: engine.String(), Indirect: engine != Direct,
		Ordinary: engine == Copy && r.mayBeDirect(rank) && r.device == nil,
	}
}

// swap replaces what the region's lock guards.
func (p *profiledRegion) swap(mark *profile.Mark, next profile.Mark) (earlier profile.Mark) {
	p.mu.Lock()
	defer p.mu.Unlock()
	earlier, *mark = *mark, next
	return earlier
}

func (p *profiledRegion) Fence(a epoch.Assert) error {
	call := p.meter.BeginCollective(p.bare.team.profiledMembers())
	err := p.Region.Fence(a)
	var next profile.Mark
	end := call.End()
	if a&epoch.NoSucceed == 0 {
		next = end
	}
	p.bare.rt.profile.Epoch(profile.FenceEpoch, p.swap(&p.fenced, next), end)
	return err
}

func (p *profiledRegion) Free() error {
	defer p.meter.BeginCollective(p.bare.team.profiledMembers()).End()
	return p.Region.Free()
}

func (p *profiledRegion) Start(targets []int) {
	step := p.meter.Begin(profile.Sync, 0)
	defer step.End()
	p.swap(&p.started, step.Mark())
	p.Region.Start(targets)
}

func (p *profiledRegion) Complete() error {
	step := p.meter.Begin(profile.Sync, 0)
	err := p.Region.Complete()
	step.End()
	p.bare.rt.profile.Epoch(profile.AccessEpoch, p.swap(&p.started, profile.Mark{}), step.Mark())
	return err
}

func (p *profiledRegion) Post(origins []int, a epoch.Assert) {
	step := p.meter.Begin(profile.Sync, 0)
	defer step.End()
	p.swap(&p.posted, step.Mark())
	p.Region.Post(origins, a)
}

func (p *profiledRegion) Wait(block bool) (done bool, err error) {
	step := p.meter.Begin(profile.Sync, 0)
	done, err = p.Region.Wait(block)
	if step.End(); done {
		p.bare.rt.profile.Epoch(profile.ExposureEpoch, p.swap(&p.posted, profile.Mark{}), step.Mark())
	}
	return done, err
}

func (p *profiledRegion) Lock(rank int, t epoch.LockType, a epoch.Assert) error {
	step := p.meter.Begin(profile.Lock, 0)
	return p.acquired(step, rank, t, p.Region.Lock(rank, t, a))
}

func (p *profiledRegion) LockContext(ctx context.Context, rank int, t epoch.LockType) error {
	step := p.meter.Begin(profile.Lock, 0)
	return p.acquired(step, rank, t, p.Region.LockContext(ctx, rank, t))
}

func (p *profiledRegion) LockAll(a epoch.Assert) error {
	step := p.meter.Begin(profile.Lock, 0)
	return p.acquired(step, everyRank, epoch.Shared, p.Region.LockAll(a))
}

// acquired ends a step that has asked for the lock on rank, and passes on its error.
func (p *profiledRegion) acquired(step profile.Span, rank int, t epoch.LockType, err error) error {
	if err != nil {
		step.End()
		return err
	}
	target := profile.EveryRank
	if rank != everyRank {
		target = p.bare.team.Member(rank)
	}
	hold := step.Acquired(target, t == epoch.Exclusive)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.holds[rank] = hold
	return nil
}

// releasing takes the hold on rank before the lock is given up, after which another goroutine may take that.
func (p *profiledRegion) releasing(rank int) profile.Hold {
	p.mu.Lock()
	defer p.mu.Unlock()
	hold := p.holds[rank]
	delete(p.holds, rank)
	return hold
}

func (p *profiledRegion) Unlock(rank int, t epoch.LockType, a epoch.Assert) error {
	defer p.bare.rt.profile.Released(p.releasing(rank))
	defer p.meter.Begin(profile.Sync, 0).End()
	return p.Region.Unlock(rank, t, a)
}

func (p *profiledRegion) UnlockAll(a epoch.Assert) error {
	defer p.bare.rt.profile.Released(p.releasing(everyRank))
	defer p.meter.Begin(profile.Sync, 0).End()
	return p.Region.UnlockAll(a)
}

func (p *profiledRegion) Sync() error {
	defer p.meter.Begin(profile.Sync, 0).End()
	return p.Region.Sync()
}

func (p *profiledRegion) FlushAll() error {
	defer p.meter.Begin(profile.Flush, 0).End()
	return p.Region.FlushAll()
}

func (p *profiledRegion) FlushLocalAll() error {
	defer p.meter.Begin(profile.Flush, 0).End()
	return p.Region.FlushLocalAll()
}

func (p *profiledRegion) StartFlush(rank int) (request.Request, error) {
	defer p.meter.Begin(profile.Flush, 0).End()
	return p.Region.StartFlush(rank)
}

func (p *profiledRegion) StartFlushAll() (request.Request, error) {
	defer p.meter.Begin(profile.Flush, 0).End()
	return p.Region.StartFlushAll()
}
