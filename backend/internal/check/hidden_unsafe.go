package check

import (
	"cmp"
	"encoding/binary"
	"unsafe"

	"github.com/oriel-rma/oriel/backend/internal/engine"
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/race"
)

// hiddenPort takes an engine's place where operations are replayed, since the race detector must not see
// them twice. The target's checker moves the bytes, under its own lock, which makes accumulates atomic.
// Each operation is complete on return; the engine's port is left to fence and to report a failed job.
type hiddenPort struct {
	engine.Port
	window *Window
	rank   int
}

// transfer is an operation on runs of a part, in their packed order. A put is a Replace of bytes, and a get a NoOp.
type transfer struct {
	runs    []run
	op      kernel.Op
	kind    kernel.Kind
	compare uint64
	operand []byte // for the start of the runs
	fetches bool
}

// transfer applies t to this rank's part, and returns what was there. It changes nothing if some memory is missing.
func (w *Window) transfer(t *transfer) (earlier []byte, missing bool) {
	pieces, size := make([]layout.Data, len(t.runs)), 0
	for i, r := range t.runs {
		if pieces[i] = w.memory.Own(r.Start, r.End-r.Start); pieces[i].Ptr == nil {
			return nil, true
		}
		size += r.End - r.Start
	}
	if size == 0 || len(t.operand) > size || t.op == kernel.CompareSwap && len(t.operand) != t.kind.Size() {
		return nil, true
	}
	if at := pieces[0].Ptr; len(pieces) == 1 && size == t.kind.Size() && len(t.operand) == size && kernel.CanAtomic(t.kind, at) {
		earlier = t.applyToWord(at)
	} else {
		earlier = t.applyTo(pieces, size)
	}
	if t.op != kernel.NoOp {
		w.checker.waiter.Door.WakeWatchers()
	}
	if !t.fetches {
		return nil, false
	}
	return earlier, false
}

// applyToWord is atomic against the program's own atomics too, as an engine is.
func (t *transfer) applyToWord(at unsafe.Pointer) (earlier []byte) {
	var old kernel.Word
	race.HideAtomics(func() { old = kernel.Atomic(t.op, t.kind, at, wordOf(t.operand, t.kind), t.compare) })
	return binary.LittleEndian.AppendUint64(nil, old.Lo)[:t.kind.Size()]
}

func (t *transfer) applyTo(pieces []layout.Data, size int) (earlier []byte) {
	if t.fetches || t.op != kernel.Replace {
		earlier = make([]byte, size)
		rest := earlier
		for _, piece := range pieces {
			packUnseen(piece, rest[:piece.Bytes()], 0)
			rest = rest[piece.Bytes():]
		}
	}
	for later := t.combine(earlier); len(later) > 0; pieces = pieces[1:] {
		n := min(len(later), pieces[0].Bytes())
		race.Copy(pieces[0].Ptr, unsafe.Pointer(&later[0]), n)
		later = later[n:]
	}
	return earlier
}

// combine returns the bytes that are to replace the start of earlier.
func (t *transfer) combine(earlier []byte) []byte {
	switch {
	case t.op == kernel.NoOp, t.op == kernel.CompareSwap && !swapped(t.kind, wordOf(earlier, t.kind), t.compare):
		return nil
	case t.op == kernel.Replace, t.op == kernel.CompareSwap:
		return t.operand
	}
	later := make([]byte, len(t.operand))
	kernel.Combine(t.op, t.kind, later, earlier, t.operand)
	return later
}

func wordOf(packed []byte, k kernel.Kind) kernel.Word {
	return kernel.Load(unsafe.Pointer(&packed[0]), k.Size())
}

// packUnseen is data.Pack, which the race detector does not see.
//
//go:nocheckptr
func packUnseen(data layout.Data, dst []byte, skip int) {
	if !race.Enabled {
		data.Pack(dst, skip)
		return
	}
	data.Runs(skip, len(dst), func(offset, length int) bool {
		race.Copy(unsafe.Pointer(&dst[0]), unsafe.Add(data.Ptr, offset), length)
		dst = dst[length:]
		return true
	})
}

//go:nocheckptr
func (r *replay) raceAccess(bytes run) race.Access {
	return race.Access{
		At: unsafe.Add(r.memory.Ptr, bytes.Start-addressOf(r.memory)), Size: bytes.End - bytes.Start,
		Writes: r.Mode.writes(), Atomic: r.Mode.atomic(),
	}
}

func (p hiddenPort) apply(at engine.Span, t transfer, src, result layout.Data) error {
	t.operand, t.fetches = make([]byte, src.Bytes()), result.Bytes() > 0
	src.Pack(t.operand, 0)
	size := len(t.operand)
	if t.fetches {
		size = at.Bytes()
	}
	at.Runs(0, size, func(offset, length int) bool {
		t.runs = append(t.runs, run{at.Offset + offset, at.Offset + offset + length})
		return true
	})
	c := p.window.checker
	a, err := c.ask(p.window.team.Member(p.rank), &query{window: p.window.id, transfer: &t})
	switch {
	case err != nil:
		return err
	case a.missing, t.fetches && len(a.data) != size:
		return cmp.Or(c.waiter.Job.Err(), errs.New(errs.RMARange, "rank %d no longer has the memory at %#x in the window", p.rank, at.Offset))
	case t.fetches:
		result.Unpack(a.data, 0)
		return cmp.Or(c.waiter.Polled(), c.waiter.Job.Err()) // the program may be looping on it
	}
	return nil
}

// Put implements engine.Port.
func (p hiddenPort) Put(at engine.Span, src layout.Data) (engine.Ticket, error) {
	return 0, p.apply(at, transfer{op: kernel.Replace, kind: kernel.Uint8}, src, layout.Data{})
}

// Get implements engine.Port.
func (p hiddenPort) Get(at engine.Span, dst layout.Data) (engine.Ticket, error) {
	return 0, p.apply(at, transfer{op: kernel.NoOp, kind: kernel.Uint8}, layout.Data{}, dst)
}

// Accumulate implements engine.Port.
func (p hiddenPort) Accumulate(at engine.Span, op kernel.Op, src, result layout.Data) (engine.Ticket, error) {
	return 0, p.apply(at, transfer{op: op, kind: at.Type.Kind()}, src, result)
}

// Update implements engine.Port.
func (p hiddenPort) Update(offset int, op kernel.Op, k kernel.Kind, operand kernel.Word, compare uint64, result unsafe.Pointer) (engine.Ticket, error) {
	t := transfer{op: op, kind: k, compare: compare}
	return 0, p.apply(engine.Element(offset, k), t, elementAt(unsafe.Pointer(&operand), k), elementAt(result, k))
}

// Fetch implements engine.Port.
func (p hiddenPort) Fetch(offset int, op kernel.Op, k kernel.Kind, operand kernel.Word, compare uint64) (old kernel.Word, err error) {
	_, err = p.Update(offset, op, k, operand, compare, unsafe.Pointer(&old))
	return old, err
}
