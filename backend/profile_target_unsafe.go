package backend

import (
	"unsafe"

	"github.com/oriel-rma/oriel/backend/internal/direct"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/profile"
)

// profiledTarget counts each operation, and has the Target that it wraps make it. The Target
// around it has nothing in mapped, so a fast path that finds its memory there has no test to make for a profile.
type profiledTarget struct {
	Target
	meter profile.Meter
}

// wrap returns the Target to use in place of t, which reaches rank's part. P may be nil.
func (p *profiledRegion) wrap(t Target, rank int) Target {
	if p == nil {
		return t
	}
	wrapper := &profiledTarget{Target: t}
	wrapper.meter.Connect(p.bare.rt.profile.Recorder, p.window, p.route(rank))
	t.mapped, t.Port, t.profiled = direct.MappedOf(nil), wrapper, wrapper
	return t
}

// Unprofiled is t for operations that are no calls of the program's, such as those with which a wait looks at its element.
func (t *Target) Unprofiled() *Target {
	if t.profiled != nil {
		return &t.profiled.Target
	}
	return t
}

func kindOfAtomic(op kernel.Op, fetches bool) profile.Kind {
	switch {
	case !fetches:
		return profile.Update
	case op == kernel.NoOp:
		return profile.Get
	}
	return profile.Fetch
}

// putBytes, getBytes and atomic are for the steps that the meter's fast path has declined.
func (p *profiledTarget) putBytes(at profile.Frame, offset int, src unsafe.Pointer, size int) (Ticket, error) {
	step := p.meter.BeginAt(at, profile.Put, size)
	ticket, err := p.PutBytes(offset, src, size)
	step.End()
	return ticket, err
}

func (p *profiledTarget) getBytes(at profile.Frame, offset int, dst unsafe.Pointer, size int) (Ticket, error) {
	step := p.meter.BeginAt(at, profile.Get, size)
	ticket, err := p.GetBytes(offset, dst, size)
	step.End()
	return ticket, err
}

func (p *profiledTarget) atomic(at profile.Frame, offset int, op kernel.Op, k kernel.Kind, origin unsafe.Pointer, compare uint64, result unsafe.Pointer) (Ticket, error) {
	step := p.meter.BeginAt(at, kindOfAtomic(op, result != nil), k.Size())
	ticket, err := p.Atomic(offset, op, k, origin, compare, result)
	step.End()
	return ticket, err
}

func (p *profiledTarget) apply(offset int, op kernel.Op, k kernel.Kind, operand kernel.Word) error {
	defer p.meter.Begin(profile.Update, k.Size()).End()
	return p.Apply(offset, op, k, operand)
}

func (p *profiledTarget) byValue(offset, size int, op kernel.Op, value kernel.Word) (kernel.Word, error) {
	if op == kernel.NoOp {
		defer p.meter.Begin(profile.Get, size).End()
		return p.Load(offset, size)
	}
	defer p.meter.Begin(profile.Put, size).End()
	return kernel.Word{}, p.Store(offset, size, value)
}

// The methods from here on are those of a Port.

func (p *profiledTarget) Put(at Span, src layout.Data) (Ticket, error) {
	defer p.meter.Begin(profile.Put, src.Bytes()).End()
	return p.Target.Put(at, src)
}

func (p *profiledTarget) Get(at Span, dst layout.Data) (Ticket, error) {
	defer p.meter.Begin(profile.Get, at.Bytes()).End()
	return p.Target.Get(at, dst)
}

func (p *profiledTarget) Accumulate(at Span, op kernel.Op, src, result layout.Data) (Ticket, error) {
	size := src.Bytes()
	if result.Bytes() != 0 {
		size = at.Bytes()
	}
	defer p.meter.Begin(kindOfAtomic(op, result.Bytes() != 0), size).End()
	return p.Target.Accumulate(at, op, src, result)
}

func (p *profiledTarget) Update(offset int, op kernel.Op, k kernel.Kind, operand kernel.Word, compare uint64, result unsafe.Pointer) (Ticket, error) {
	defer p.meter.Begin(kindOfAtomic(op, result != nil), k.Size()).End()
	return p.Target.Update(offset, op, k, operand, compare, result)
}

func (p *profiledTarget) Fetch(offset int, op kernel.Op, k kernel.Kind, operand kernel.Word, compare uint64) (kernel.Word, error) {
	defer p.meter.Begin(kindOfAtomic(op, true), k.Size()).End()
	return p.Target.Fetch(offset, op, k, operand, compare)
}

func (p *profiledTarget) Complete(t Ticket) error {
	defer p.meter.Begin(profile.Flush, 0).End()
	return p.Target.Complete(t)
}

func (p *profiledTarget) FlushLocal() error {
	defer p.meter.Begin(profile.Flush, 0).End()
	return p.Target.FlushLocal()
}

func (p *profiledTarget) Flush() error {
	defer p.meter.Begin(profile.Flush, 0).End()
	return p.Target.Flush()
}
