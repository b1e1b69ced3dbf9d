package direct

import (
	"sync/atomic"
	"unsafe"

	"github.com/oriel-rma/oriel/backend/internal/engine"
	"github.com/oriel-rma/oriel/backend/internal/memory"
	"github.com/oriel-rma/oriel/internal/wait"
)

// NewDynamic returns a port on rank's part of a dynamic region, whose table is in this process.
func NewDynamic(b *Batch, owner *wait.Door, rank int, table *memory.Table) *Port {
	p := newPort(b, owner)
	table.Track(&p.mapped.Mapping)
	p.find = func(at engine.Span) (unsafe.Pointer, memory.Guards, error) {
		data, guards := table.Locate(at)
		if guards == nil {
			return nil, nil, engine.NotAttached(rank, at.Offset, memory.End(at))
		}
		if first := table.Find(at.Offset); first != nil {
			p.mapped.Remember(first)
		}
		return data.Ptr, guards, nil
	}
	return p
}

// AttachCounters is what the owner of a dynamic region tells its host, in shared memory.
type AttachCounters struct {
	Detaches           atomic.Uint32
	Mappable, Ordinary atomic.Int32 // its attachments of each kind
}

// Remote is a rank's part of a dynamic region, in another process of this host. An origin asks the
// owner once about each attachment, and keeps the answers until the owner next detaches something.
type Remote struct {
	Rank     int
	Counters *AttachCounters
	// Query asks the owner for the attachment that holds an address, and maps it if it can. It gives nil for none.
	Query func(address int) (*memory.Attachment, error)

	known atomic.Pointer[knownAttachments]
}

type knownAttachments struct {
	memory.Table
	detaches uint32 // the owner's count, when they were asked about
}

// NewRemote returns a port on r. The fallback reaches what can't be mapped.
func NewRemote(b *Batch, owner *wait.Door, r *Remote, fallback engine.Port) *Port {
	p := newPort(b, owner)
	r.known.Store(&knownAttachments{})
	p.fallback, p.straddles = fallback, r.straddles
	p.find = func(at engine.Span) (unsafe.Pointer, memory.Guards, error) {
		if r.Counters.Mappable.Load() == 0 {
			return nil, nil, nil
		}
		found, err := r.attachment(at)
		if err != nil || found.Mem == nil || reach(at) > found.End-at.Offset {
			return nil, nil, err
		}
		p.mapped.Remember(found)
		return found.Pointer(at.Offset), found.Guards, nil
	}
	return p
}

// attachment is the one in which a span starts.
func (r *Remote) attachment(at engine.Span) (*memory.Attachment, error) {
	known, detaches := r.known.Load(), r.Counters.Detaches.Load()
	if a := known.Find(at.Offset); a != nil && detaches == known.detaches {
		return a, nil
	}
	a, err := r.Query(at.Offset)
	if err != nil {
		return nil, err
	}
	if a == nil {
		return nil, engine.NotAttached(r.Rank, at.Offset, memory.End(at))
	}
	if detaches != known.detaches {
		known = &knownAttachments{detaches: detaches}
		r.known.Store(known)
	}
	a.ValidWhile(&r.Counters.Detaches, detaches)
	known.Add(a)
	return a, nil
}

// straddles reports whether a span may reach from one attachment into another, of which either may be mapped.
func (r *Remote) straddles(at engine.Span) bool {
	if r.Counters.Mappable.Load() == 0 {
		return false
	}
	a := r.known.Load().Find(at.Offset)
	return a == nil || reach(at) > a.End-at.Offset
}
