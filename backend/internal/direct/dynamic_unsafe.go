package direct

import (
	"cmp"
	"sync/atomic"
	"unsafe"

	"github.com/oriel-rma/oriel/backend/internal/engine"
	"github.com/oriel-rma/oriel/backend/internal/memory"
	"github.com/oriel-rma/oriel/internal/cpu"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/request"
	"github.com/oriel-rma/oriel/internal/wait"
)

// AttachCounters is what the owner of a dynamic region tells its host, in shared memory.
type AttachCounters struct {
	Detaches           atomic.Uint32
	Mappable, Ordinary atomic.Int32 // its attachments of each kind
}

// Remote is a dynamic region in another process of this host.
type Remote struct {
	AttachCounters *AttachCounters
	// Query asks the owner for the attachment that holds an address, and maps it if it can. It gives nil for none.
	Query func(address int) (*memory.Attachment, error)
	// Port reaches what can't be mapped.
	Port engine.Port
}

// Dynamic is an engine.Port on a dynamic region. In its own process it reads the
// owner's table. Otherwise it keeps the attachments that it has asked about until
// the owner next detaches something.
type Dynamic struct {
	port   Port
	rank   int
	table  *memory.Table
	remote *Remote
	known  atomic.Pointer[knownAttachments]

	requested atomic.Bool // an operation has gone by request
}

type knownAttachments struct {
	memory.Table
	detaches uint32
}

// NewDynamic returns a port on rank's region, which is either table or remote.
func NewDynamic(a *memory.AtomicContext, owner *wait.Door, rank int, table *memory.Table, remote *Remote) *Dynamic {
	d := &Dynamic{rank: rank, table: table, remote: remote}
	d.port.init(a, owner)
	if table != nil {
		table.Track(&d.port.shortcut.Mapping)
	}
	d.known.Store(&knownAttachments{})
	return d
}

// route says how to reach a span that locate did not find.
type route uint8

const (
	mapped    route = iota
	byRequest       // it is in ordinary memory
	// It may be partly in mapped memory, so later loads and stores must not overtake it.
	byRequestAtOnce
)

func (d *Dynamic) locate(at engine.Span) (unsafe.Pointer, memory.Guards, route, error) {
	if d.remote == nil {
		data, guards := d.table.Locate(at)
		if guards == nil {
			return nil, nil, mapped, engine.NotAttached(d.rank, at.Offset, memory.End(at))
		}
		if a := d.table.Find(at.Offset); a != nil {
			d.port.shortcut.Remember(a)
		}
		return data.Ptr, guards, mapped, nil
	}
	if d.remote.AttachCounters.Mappable.Load() == 0 {
		return nil, nil, byRequest, nil
	}
	known := d.known.Load()
	a := known.Find(at.Offset)
	if detaches := d.remote.AttachCounters.Detaches.Load(); a == nil || detaches != known.detaches {
		var err error
		if a, err = d.learn(at, known, detaches); err != nil {
			return nil, nil, mapped, err
		}
	}
	switch {
	case reach(at) > a.End-at.Offset:
		return nil, nil, byRequestAtOnce, nil
	case a.Mem == nil:
		return nil, nil, byRequest, nil
	}
	d.port.shortcut.Remember(a)
	return a.Pointer(at.Offset), a.Guards, mapped, nil
}

// reach is the distance from the first byte of a checked span to the end of its last.
func reach(at engine.Span) int {
	if at.Type.Dense() {
		return at.Bytes()
	}
	return memory.End(at) - at.Offset
}

func (d *Dynamic) learn(at engine.Span, known *knownAttachments, detaches uint32) (*memory.Attachment, error) {
	a, err := d.remote.Query(at.Offset)
	if err != nil {
		return nil, err
	}
	if a == nil {
		return nil, engine.NotAttached(d.rank, at.Offset, memory.End(at))
	}
	if detaches != known.detaches {
		known = &knownAttachments{detaches: detaches}
		d.known.Store(known)
	}
	a.ValidWhile(&d.remote.AttachCounters.Detaches, detaches)
	known.Add(a)
	return a, nil
}

func (d *Dynamic) settle(r route, t engine.Ticket, err error) (engine.Ticket, error) {
	if !d.requested.Load() {
		d.port.shortcut.flushIsFence.Store(false)
		d.requested.Store(true)
	}
	if err == nil && r == byRequestAtOnce {
		return 0, d.remote.Port.Flush()
	}
	return t, err
}

// Put implements engine.Port.
func (d *Dynamic) Put(at engine.Span, src layout.Data) (engine.Ticket, error) {
	ptr, _, r, err := d.locate(at)
	if r != mapped {
		t, err := d.remote.Port.Put(at, src)
		return d.settle(r, t, err)
	}
	if err == nil {
		d.port.put(layout.Data{Ptr: ptr, Shape: at.Shape}, src)
	}
	return 0, err
}

// Get implements engine.Port.
func (d *Dynamic) Get(at engine.Span, dst layout.Data) (engine.Ticket, error) {
	ptr, _, r, err := d.locate(at)
	if r != mapped {
		t, err := d.remote.Port.Get(at, dst)
		return d.settle(r, t, err)
	}
	if err == nil {
		d.port.get(layout.Data{Ptr: ptr, Shape: at.Shape}, dst)
		cpu.Acquire()
	}
	return 0, err
}

// Accumulate implements engine.Port.
func (d *Dynamic) Accumulate(at engine.Span, op kernel.Op, src, result layout.Data) (engine.Ticket, error) {
	ptr, guards, r, err := d.locate(at)
	if r != mapped {
		t, err := d.remote.Port.Accumulate(at, op, src, result)
		return d.settle(r, t, err)
	}
	if err != nil {
		return 0, err
	}
	return 0, d.port.accumulate(guards, layout.Data{Ptr: ptr, Shape: at.Shape}, op, src, result)
}

func element(offset int, k kernel.Kind) engine.Span {
	return engine.Span{Offset: offset, Shape: layout.Shape{Type: layout.Basic(k), Count: 1}}
}

// Update implements engine.Port.
func (d *Dynamic) Update(offset int, op kernel.Op, k kernel.Kind, operand kernel.Word, compare uint64, result, _ unsafe.Pointer) (engine.Ticket, error) {
	ptr, guards, r, err := d.locate(element(offset, k))
	if r != mapped {
		t, err := d.remote.Port.Update(offset, op, k, operand, compare, result, nil)
		return d.settle(r, t, err)
	}
	if err != nil {
		return 0, err
	}
	old, err := d.port.fetch(guards, ptr, op, k, operand, compare)
	if result != nil && err == nil {
		kernel.Store(result, k.Size(), old)
	}
	return 0, err
}

// Fetch implements engine.Port.
func (d *Dynamic) Fetch(offset int, op kernel.Op, k kernel.Kind, operand kernel.Word, compare uint64) (kernel.Word, error) {
	ptr, guards, r, err := d.locate(element(offset, k))
	if r != mapped {
		return d.remote.Port.Fetch(offset, op, k, operand, compare)
	}
	if err != nil {
		return kernel.Word{}, err
	}
	return d.port.fetch(guards, ptr, op, k, operand, compare)
}

// Store implements engine.Port.
func (d *Dynamic) Store(offset, size int, value kernel.Word) error {
	_, err := d.Fetch(offset, kernel.Replace, kernel.KindOfSize(size), value, 0)
	return err
}

// Load implements engine.Port.
func (d *Dynamic) Load(offset, size int) (kernel.Word, error) {
	return d.Fetch(offset, kernel.NoOp, kernel.KindOfSize(size), kernel.Word{}, 0)
}

// Complete implements engine.Port.
func (d *Dynamic) Complete(engine.Ticket) error { return d.Flush() }

// Request implements engine.Port.
func (d *Dynamic) Request(t engine.Ticket) request.Request { return d.remote.Port.Request(t) }

// Push implements engine.Port.
func (d *Dynamic) Push() {
	if d.remote != nil {
		d.remote.Port.Push()
	}
}

// FlushLocal implements engine.Port.
func (d *Dynamic) FlushLocal() error {
	if d.remote != nil {
		return d.remote.Port.FlushLocal()
	}
	return d.port.FlushLocal()
}

// Flush implements engine.Port.
func (d *Dynamic) Flush() error {
	if !d.requested.Load() {
		return d.port.Flush()
	}
	return cmp.Or(d.remote.Port.Flush(), d.port.Flush())
}
