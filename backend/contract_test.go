package backend_test

import (
	"bytes"
	"hash/crc32"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/backend/internal/shm"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/mpi/comm"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
)

// The contract of Port and Region, which every engine must keep on every kind of memory.

type memory struct {
	name          string
	heap, dynamic bool
}

var (
	ordinary   = memory{name: "ordinary"}
	allocated  = memory{name: "allocated", heap: true}
	everywhere = []memory{ordinary, allocated, {"attached ordinary", false, true}, {"attached heap", true, true}}
)

// A clause is one part of the contract. It gets a new region of size bytes on each kind of memory.
type clause struct {
	name     string
	size     int
	memories []memory
	check    func(*fixture)
}

// verify checks the clauses in one job for each mode.
func verify(t *testing.T, ranks int, clauses []clause, opts ...ranktest.Option) {
	t.Helper()
	ranktest.Run(t, ranks, func(t *ranktest.T, world *mpi.Comm) {
		team, err := (*comm.Comm)(world).Team()
		require.NoError(t, err)
		for _, c := range clauses {
			for _, m := range c.memories {
				t.Case(c.name+" on "+m.name+" memory", func() {
					f := &fixture{T: t, memory: m}
					f.open(team, c.size)
					c.check(f)
					f.close()
				})
			}
		}
	}, append([]ranktest.Option{ranktest.Deadline(time.Minute)}, opts...)...)
}

// fixture is a region in which each rank works on the next one's part. Its
// operations also apply to mirror, which is what that part must come to hold.
type fixture struct {
	*ranktest.T
	memory

	backend.Region
	team       *backend.Team
	rank, peer int
	port       backend.Target
	mem        []byte
	bases      []int // each part's first offset

	mirror []byte
	drawn  int
	reads  []read
}

// read is a result that is due.
type read struct {
	got  layout.Data
	want []byte
}

func (f *fixture) ok(err error) {
	if err != nil {
		require.NoError(f, err)
	}
}

func (f *fixture) issued(t backend.Ticket, err error) backend.Ticket {
	f.ok(err)
	return t
}

func (f *fixture) open(team *backend.Team, size int) {
	f.team, f.rank, f.peer = team, team.Rank(), (team.Rank()+1)%team.Size()
	f.drawn = 1000 * f.rank
	var err error
	base := 0
	switch {
	case f.dynamic:
		f.Region, err = team.ExposeDynamic(nil)
		f.ok(err)
		f.mem = f.newMemory(size)
		base, err = shm.Address(f.mem), f.Attach(f.mem)
	case f.heap:
		f.Region, err = team.Allocate(size, 1, nil)
		f.ok(err)
		f.mem, err = f.Memory(f.rank)
	default:
		f.mem = f.newMemory(size)
		f.Region, err = team.Expose(f.mem, 1, nil)
	}
	f.ok(err)
	f.bases, f.port = gather(f, base), f.Target(f.peer)
}

func (f *fixture) newMemory(size int) []byte {
	if !f.heap {
		return make([]byte, size)
	}
	mem, err := f.team.Runtime().AllocMem(size)
	f.ok(err)
	return mem
}

func (f *fixture) close() {
	if f.mirror != nil {
		f.ok(f.Fence(0))
		mine := crc32.ChecksumIEEE(f.mem)
		f.checkReads()
		require.Equal(f, crc32.ChecksumIEEE(f.mirror), gather(f, mine)[f.peer], "the checksum of the peer's part")
	}
	f.ok(f.Free())
}

func gather[T comparable](f *fixture, value T) []T {
	values, err := backend.Exchange(f.team, value, nil)
	f.ok(err)
	return values
}

var noise = sync.OnceValue(func() []byte {
	p := make([]byte, 3<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(p)
	return p
})

// fresh is bytes that differ from call to call and from rank to rank. Nobody may write to them.
func (f *fixture) fresh(n int) []byte {
	f.drawn = (f.drawn + 4099) % (256 << 10)
	return noise()[f.drawn:][:n]
}

func elements(k kernel.Kind, n int) layout.Shape {
	return layout.Shape{Type: layout.Basic(k), Count: n}
}

func plain(n int) layout.Shape { return elements(kernel.Uint8, n) }

// strided is n elements, in runs of 3 out of every 4 if n allows, or else 1 out of 2.
func (f *fixture) strided(k kernel.Kind, n int) layout.Shape {
	run := 1
	if n%3 == 0 {
		run = 3
	}
	t, err := layout.Basic(k).Vector(n/run, run, run+1)
	f.ok(err)
	return layout.Shape{Type: t, Count: 1}
}

func reach(s layout.Shape) int {
	lo, hi, _ := s.Bounds()
	return hi - lo
}

func over(mem []byte, s layout.Shape) layout.Data {
	return layout.Data{Ptr: layout.BytesData(mem[:reach(s)]).Ptr, Shape: s}
}

func packed(d layout.Data) []byte {
	if mem, ok := d.Contiguous(); ok {
		return mem
	}
	p := make([]byte, d.Bytes())
	d.Pack(p, 0)
	return p
}

func (f *fixture) source(s layout.Shape) layout.Data { return over(f.fresh(reach(s)), s) }

func (f *fixture) span(offset int, s layout.Shape) backend.Span {
	return backend.Span{Offset: f.bases[f.peer] + offset, Shape: s}
}

func (f *fixture) mirrored(offset int, s layout.Shape) layout.Data {
	if f.mirror == nil {
		f.mirror = make([]byte, len(f.mem))
	}
	return over(f.mirror[offset:], s)
}

// expect returns a buffer that must come to hold what the target holds now.
func (f *fixture) expect(target layout.Data, s layout.Shape) layout.Data {
	r := read{over(make([]byte, reach(s)), s), make([]byte, s.Bytes())}
	target.Pack(r.want[:target.Bytes()], 0)
	f.reads = append(f.reads, r)
	return r.got
}

func (f *fixture) checkReads() {
	for i, r := range f.reads {
		if !bytes.Equal(packed(r.got), r.want) {
			require.Failf(f, "wrong result", "read %d of %d, into %d of %v", i, len(f.reads), r.got.Count, r.got.Type)
		}
	}
	f.reads = nil
}

func (f *fixture) put(offset int, target layout.Shape, src layout.Data) backend.Ticket {
	f.mirrored(offset, target).Unpack(packed(src), 0)
	return f.issued(f.port.Put(f.span(offset, target), src))
}

func (f *fixture) get(offset int, target, into layout.Shape) backend.Ticket {
	return f.issued(f.port.Get(f.span(offset, target), f.expect(f.mirrored(offset, target), into)))
}

// accumulate fetches too, unless into is the zero Shape.
func (f *fixture) accumulate(offset int, target layout.Shape, op kernel.Op, src layout.Data, into layout.Shape) backend.Ticket {
	mirrored := f.mirrored(offset, target)
	var result layout.Data
	if into.Count != 0 {
		result = f.expect(mirrored, into)
	}
	if src.Count != 0 {
		values := packed(mirrored)[:src.Bytes()]
		kernel.Apply(op, target.Type.Kind(), values, packed(src))
		mirrored.Unpack(values, 0)
	}
	return f.issued(f.port.Accumulate(f.span(offset, target), op, src, result))
}

func (f *fixture) flush() {
	f.ok(f.port.Flush())
	f.checkReads()
}

func (f *fixture) fetch(rank, offset int, op kernel.Op, operand uint64) uint64 {
	old, err := new(f.Target(rank)).Fetch(f.bases[rank]+offset, op, kernel.Uint64, kernel.Word{Lo: operand}, 0)
	f.ok(err)
	return old.Lo
}
