package backend

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/oriel-rma/oriel/backend/internal/direct"
	"github.com/oriel-rma/oriel/backend/internal/memory"
	"github.com/oriel-rma/oriel/backend/internal/wire"
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/sparse"
)

// Context is shmem's context: a stream of operations on a symmetric heap, which is ordered and completed apart from
// all others. It has Targets of its own, each made at its first use. On Direct those share a batch and a stripe of
// each guard, and on a stream they share a wire.Queue for each peer. Under the checker the default context's are the regions' own.
//
// A PE is a rank of the context's team. Any number of goroutines may use a context at once.
type Context struct {
	recent, earlier atomic.Pointer[view] // the last two that resolveSlow came upon; nil once the context has ended
	remote          atomic.Pointer[[]remotePort]
	ended           atomic.Pointer[error]

	heap  *SymmetricHeap
	team  *Team
	pes   []int // the heap's number for each PE, unless it is the same
	batch *direct.Batch
	// reorders says that an atomic can overtake an earlier put to its PE.
	reorders bool

	mu     sync.Mutex // held by writers of the lists, which readers may find at any length
	views  atomic.Pointer[[]*view]
	queues map[int]*wire.Queue // by PE
}

// view is a segment as one context reaches it.
type view struct {
	segment
	targets sparse.Table[Target] // by PE
}

// remotePort is a port that can have operations outstanding.
type remotePort struct {
	Port
	of *view
}

func load[T any](list *atomic.Pointer[[]T]) []T {
	if items := list.Load(); items != nil {
		return *items
	}
	return nil
}

// NewContext returns a context whose PEs are the members of t, all of which are in the heap's team.
func (h *SymmetricHeap) NewContext(t *Team) *Context {
	return h.newContext(t, ranksIn(h.team, t), h.team.rt.newBatch())
}

// Dup returns another context with the PEs of c.
func (c *Context) Dup() *Context { return c.heap.newContext(c.team, c.pes, c.team.rt.newBatch()) }

func (h *SymmetricHeap) newContext(t *Team, pes []int, batch *direct.Batch) *Context {
	c := &Context{heap: h, team: t, pes: pes, batch: batch, reorders: t.rt.observer != nil || t.rt.networkEngine == Fabric}
	h.contexts.add(c)
	return c
}

// newBatch returns a batch that the rank's poller will reach. Its stripes step by an odd number, and so visit all.
func (rt *Runtime) newBatch() *direct.Batch {
	stripe := uint(rt.index) + uint(rt.batches.Add(1))*uint(len(rt.neighbours)|1)
	return &direct.Batch{Atomics: &memory.AtomicContext{Waiter: rt.waiter, Stripe: stripe}, Fail: rt.failBatch, List: &rt.dueBatches}
}

// End completes the context's operations. Every later call gives cause.
func (c *Context) End(cause error) error {
	if !c.stop(cause) {
		return *c.ended.Load()
	}
	defer c.heap.contexts.remove(c)
	return c.flush()
}

// stop reports whether it is the first to end the context.
func (c *Context) stop(cause error) bool {
	first := c.ended.CompareAndSwap(nil, &cause)
	c.recent.Store(nil)
	c.earlier.Store(nil)
	return first
}

// EndContexts is End for each context whose PEs are those of t.
func (h *SymmetricHeap) EndContexts(t *Team, cause error) (err error) {
	for _, c := range h.contexts.all() {
		if c.team == t && c.ended.Load() == nil {
			err = cmp.Or(err, c.End(cause))
		}
	}
	return err
}

// contextSet is the contexts of a heap that have not ended.
type contextSet struct {
	mu   sync.Mutex
	live map[*Context]bool
}

func (s *contextSet) add(c *Context) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.live == nil {
		s.live = map[*Context]bool{}
	}
	s.live[c] = true
}

func (s *contextSet) remove(c *Context) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.live, c)
}

func (s *contextSet) all() []*Context {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.live))
}

// Rank is the caller's number.
func (c *Context) Rank() int { return c.team.Rank() }

// Size is the number of PEs.
func (c *Context) Size() int { return c.team.Size() }

// HeapPE is the number that pe has in the heap's team.
func (c *Context) HeapPE(pe int) int {
	if c.pes == nil {
		return pe
	}
	return c.pes[pe]
}

// Check says why c, which may be nil, can't be used. It is nil if c can.
func (c *Context) Check() error {
	if c == nil {
		return errNilPE
	}
	if cause := c.ended.Load(); cause != nil {
		return *cause
	}
	return c.heap.check()
}

// CheckPE is Check for a call that names a PE.
func (c *Context) CheckPE(pe int) error {
	if err := c.Check(); err != nil {
		return err
	}
	if pe < 0 || pe >= c.Size() {
		return errs.New(errs.Rank, "there is no PE %d; the PEs are 0 to %d", pe, c.Size()-1)
	}
	return nil
}

// Engine says how this PE reaches the heap of pe, or Auto if CheckPE would fail.
func (c *Context) Engine(pe int) Engine {
	if c.CheckPE(pe) != nil {
		return Auto
	}
	return c.heap.first.Engine(c.HeapPE(pe))
}

// Resolve turns size bytes, at least one, at a symmetric address into pe's part of a region and an offset
// in that part. It makes every check of an operation on those bytes. The address is in the caller's own
// copy of an object, or in one that Map has given for pe.
func (c *Context) Resolve(address uintptr, size, pe int) (_ *Target, offset int, _ error) {
	// Fast path: the segment that was used last.
	if c != nil {
		if v := c.recent.Load(); v != nil {
			if offset := address - v.base; offset < uintptr(len(v.mem)) {
				t := v.targets.Near(pe)
				if t == nil {
					t = v.targets.Find(pe)
				}
				if t != nil && size <= v.objects.end(offset)-int(offset) && !v.freed() {
					return t, int(offset), nil
				}
			}
		}
	}
	return c.resolveSlow(address, size, pe)
}

func (c *Context) resolveSlow(address uintptr, size, pe int) (*Target, int, error) {
	if c != nil { // a signal often lies in another segment than its data, so the one before is tried too
		if v := c.earlier.Load(); v != nil && size <= v.room(address-v.base) {
			if t := v.targets.Find(pe); t != nil {
				return t, int(address - v.base), nil
			}
		}
	}
	s, offset, err := c.locate(address, size, pe)
	if err != nil {
		return nil, 0, err
	}
	v := c.viewOf(s)
	if v == nil || v.targets.Find(pe) == nil {
		v = c.connect(s, pe)
	}
	if recent := c.recent.Load(); recent != v {
		c.earlier.Store(recent)
		c.recent.Store(v)
	}
	return v.targets.Find(pe), offset, nil
}

func (c *Context) locate(address uintptr, size, pe int) (*segment, int, error) {
	if err := c.CheckPE(pe); err != nil {
		return nil, 0, err
	}
	s, offset, room := c.heap.segments.find(address, c.HeapPE(pe))
	switch {
	case s == nil:
		return nil, 0, errs.New(errs.Buffer,
			"the address %#x is not in a symmetric object; it must come from Malloc or FromWindow, or from RemotePtr for PE %d, and not be freed",
			address, pe)
	case size > room:
		return nil, 0, errs.New(errs.RMARange, "%d bytes at %#x go past the end of their symmetric object, which has %d from there", size, address, room)
	}
	return s, offset, nil
}

// viewOf is nil if the context has yet to use s.
func (c *Context) viewOf(s *segment) *view {
	for _, v := range load(&c.views) {
		if v.team == s.team {
			return v
		}
	}
	return nil
}

// connect returns the view of s, which then has a Target for pe.
func (c *Context) connect(s *segment, pe int) *view {
	c.mu.Lock()
	defer c.mu.Unlock()
	v := c.viewOf(s)
	if v == nil { // this is also when freed segments are forgotten
		v = &view{segment: *s}
		c.views.Store(new(append(slices.DeleteFunc(slices.Clone(load(&c.views)), (*view).freed), v)))
		c.remote.Store(new(slices.DeleteFunc(slices.Clone(load(&c.remote)), func(p remotePort) bool { return p.of.freed() })))
	}
	v.targets.Add(pe, func(t *Target) {
		var remote bool
		if *t, remote = c.newTarget(s, pe); remote {
			c.remote.Store(new(append(load(&c.remote), remotePort{t.Port, v})))
		}
		*t = s.profile.wrap(*t, s.rank(c.HeapPE(pe)))
	})
	return v
}

// newTarget also reports whether the Target's port has to be flushed. For the others the context's batch stands.
func (c *Context) newTarget(s *segment, pe int) (_ Target, remote bool) {
	rank := s.rank(c.HeapPE(pe))
	r, unobserved := s.region.(*region)
	switch checked, isChecked := s.region.(*checkedRegion); {
	case isChecked && c != c.heap.byDefault:
		return checked.contextTarget(rank), true
	case !unobserved:
		return s.region.Target(rank), true
	case r.isDirect(rank):
		return newTarget(r.directPort(rank, c.batch)), false
	case r.Engine(rank) == Fabric: // large transfers go by RMA, which frames pass as it is
		return newTarget(r.networkPort(rank, r.wirePort(rank))), true
	}
	if c.queues == nil {
		c.queues = map[int]*wire.Queue{}
	}
	if c.queues[pe] == nil {
		c.queues[pe] = new(wire.Queue)
	}
	return newTarget(r.wirePort(rank).Paced(c.queues[pe])), true
}

// Map returns pe's copy of sym, for loads and stores.
func (c *Context) Map(sym []byte, pe int) ([]byte, error) {
	if len(sym) == 0 {
		return nil, c.CheckPE(pe)
	}
	s, offset, err := c.locate(addressOf(sym), len(sym), pe)
	if err != nil {
		return nil, err
	}
	mem, err := s.memory(c.HeapPE(pe))
	if err != nil {
		return nil, err
	}
	if mem == nil {
		return nil, errs.New(errs.Unsupported, "PE %d is reached by the engine %v; only those that Direct reaches can be mapped", pe, c.Engine(pe))
	}
	return mem[offset:][:len(sym)], nil
}
