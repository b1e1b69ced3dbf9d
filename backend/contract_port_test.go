package backend_test

import (
	"bytes"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/race"
)

// Both ranks run each clause at once, so all traffic goes in both directions.
func TestPortContract(t *testing.T) {
	all, static := everywhere, everywhere[:2]
	if race.Enabled { // the detector makes each byte dear
		all, static = []memory{ordinary, everywhere[3]}, static[:1]
	}
	verify(t, 2, []clause{
		{"small sizes", 160 << 10, all, smallSizes},
		{"large sizes", 2 << 20, static[:1], largeSizes},
		{"short origins", 160 << 10, static, shortOrigins},
		{"every element", 64, all, everyElement},
		{"values", 64, all, values},
		{"order", 128 << 10, all, accumulatesKeepOrder},
		{"completion", 512 << 10, static, completion},
		{"many types", 64 << 10, static[:1], manyTypes},
		{"many requests", 1 << 20, static[:1], manyRequests},
		{"many goroutines", 64, all, manyGoroutines},
	})
}

const frameHeader = 40

// transfer moves data in each way that a port has.
func (f *fixture) transfer(offset int, target, origin layout.Shape) {
	f.put(offset, target, f.source(origin))
	f.flush()
	f.accumulate(offset, target, kernel.Sum, f.source(origin), layout.Shape{})
	f.accumulate(offset, target, kernel.Sum, f.source(origin), origin)
	f.flush()
	f.get(offset, target, origin)
	f.flush()
}

// smallSizes lie around a ring's slot and piece, and the limits for reading in place, copying, batching and fetching.
func smallSizes(f *fixture) {
	limits := []int{2, 8, 56 - frameHeader, 56, 2 << 10, 16 << 10}
	if f.memory == ordinary {
		limits = append(limits, 16<<10-frameHeader, 32<<10-frameHeader, 32<<10, 64<<10)
	}
	for _, limit := range limits {
		for n := limit - 1; n <= limit+1; n++ {
			f.transfer(n%7, plain(n), plain(n))
		}
		n := limit/8 + 1
		words, scattered := elements(kernel.Uint64, n), f.strided(kernel.Uint64, n)
		f.transfer(3, scattered, words)
		f.transfer(8, words, scattered)
	}
	f.transfer(len(f.mem)-1, plain(1), plain(1))
}

// largeSizes lie around a whole ring, the bound on answers owed, a poll's budget and the longest frame.
func largeSizes(f *fixture) {
	sizes := []int{244<<10 + 1, 256 << 10, 512<<10 + 1, 1 << 20, 1<<20 + 1}
	if race.Enabled {
		sizes = []int{1<<20 + 1}
	}
	for _, n := range sizes {
		f.transfer(n%7, plain(n), plain(n))
	}
	scattered := f.strided(kernel.Uint64, 36_000)
	f.transfer(1, scattered, scattered)
}

// shortOrigins leave the rest of the target as it is, and still fetch all of it.
func shortOrigins(f *fixture) {
	f.put(0, plain(len(f.mem)), f.source(plain(len(f.mem))))
	f.flush()
	for _, n := range []int{9, 16 << 10, 16<<10 + 2} {
		for _, target := range []layout.Shape{elements(kernel.Uint32, n), f.strided(kernel.Uint32, n)} {
			roomy := elements(kernel.Uint32, n+1)
			f.put(4, target, f.source(elements(kernel.Uint32, n/2)))
			f.flush()
			f.accumulate(4, target, kernel.Bxor, f.source(elements(kernel.Uint32, n/3)), roomy)
			f.accumulate(4, target, kernel.NoOp, layout.Data{}, roomy)
			f.flush()
		}
	}
}

// everyElement has each op on each kind, aligned and not, with a result, without one, and by value.
func everyElement(f *fixture) {
	for k := kernel.Bool; k < kernel.NumKinds; k++ {
		for op := kernel.Sum; op < kernel.NumOps; op++ {
			if kernel.Supports(op, k) {
				f.update(16, op, k, true)
				f.update(33, op, k, false)
				f.update(33, op, k, true)
			}
		}
	}
	f.flush()
	for _, k := range []kernel.Kind{kernel.Int8, kernel.Uint16, kernel.Float32, kernel.Int64, kernel.Complex128} {
		for _, offset := range []int{16, 33} {
			operand := f.operand(k)
			old, err := f.port.Fetch(f.bases[f.peer]+offset, kernel.Replace, k, operand, 0)
			f.ok(err)
			require.Equal(f, kernel.Update(kernel.Replace, k, f.mirrored(offset, elements(k, 1)).Ptr, operand, 0), old, "%v", k)
		}
	}
}

// operand is never a NaN, whose bits may depend on the instruction that made it.
func (f *fixture) operand(k kernel.Kind) kernel.Word {
	value := slices.Clone(f.fresh(16))
	for i := range value {
		if value[i] &= 0x1f; k == kernel.Bool {
			value[i] &= 1
		}
	}
	return kernel.Load(layout.BytesData(value).Ptr, k.Size())
}

func (f *fixture) update(offset int, op kernel.Op, k kernel.Kind, fetch bool) {
	one, at := elements(k, 1), f.bases[f.peer]+offset
	mirrored, start, operand := f.mirrored(offset, one), f.operand(k), f.operand(k)
	kernel.Store(mirrored.Ptr, k.Size(), start)
	f.issued(f.port.Update(at, kernel.Replace, k, start, 0, nil))
	compare := start.Lo ^ operand.Lo&1 // it matches half of the time
	var result layout.Data
	if fetch {
		result = f.expect(mirrored, one)
	}
	kernel.Update(op, k, mirrored.Ptr, operand, compare)
	f.issued(f.port.Update(at, op, k, operand, compare, result.Ptr))
	f.accumulate(offset, one, kernel.NoOp, layout.Data{}, one)
}

func values(f *fixture) {
	for size := 1; size <= 16; size *= 2 {
		for _, offset := range []int{0, 21, len(f.mem) - size} {
			value := kernel.Load(f.source(plain(size)).Ptr, size)
			kernel.Store(f.mirrored(offset, plain(size)).Ptr, size, value)
			f.ok(f.port.Store(f.bases[f.peer]+offset, size, value))
			got, err := f.port.Load(f.bases[f.peer]+offset, size)
			f.ok(err)
			require.Equal(f, value, got, "%d bytes at %d", size, offset)
		}
		f.get(0, plain(len(f.mem)), plain(len(f.mem)))
		f.flush()
	}
}

// accumulatesKeepOrder mixes those that are queued with those that could be sent at once.
func accumulatesKeepOrder(f *fixture) {
	for _, n := range []int{12 << 10, 1, 3 << 10, 2, 9 << 10} {
		words := elements(kernel.Uint64, n)
		f.accumulate(0, words, kernel.Replace, f.source(words), layout.Shape{})
		f.update(8, kernel.Sum, kernel.Uint64, true)
		f.accumulate(0, words, kernel.Bxor, f.source(words), words)
	}
	f.flush()
}

// completion takes each buffer back at the first moment that the contract allows.
func completion(f *fixture) {
	request := func(t backend.Ticket) error {
		if t == 0 {
			return nil
		}
		r := f.port.Request(t)
		return r.Wait()
	}
	for _, complete := range []func(backend.Ticket) error{
		request,
		f.port.Complete,
		func(backend.Ticket) error { return f.port.FlushLocal() },
		func(backend.Ticket) error { return f.FlushLocalAll() },
		func(backend.Ticket) error { f.port.Push(); return f.FlushAll() },
	} {
		for _, n := range []int{8, 300 << 10} {
			buffer := bytes.Clone(f.fresh(n))
			f.ok(complete(f.put(0, plain(n), layout.BytesData(buffer))))
			clear(buffer)
			f.flush()
			f.ok(complete(f.get(0, plain(n), plain(n))))
			f.checkReads()
		}
	}
}

// manyTypes has three times as many types in flight as a peer remembers, and then uses them again.
func manyTypes(f *fixture) {
	var shapes []layout.Shape
	for n := range 100 {
		shapes = append(shapes, f.strided(kernel.Uint16, n+2))
	}
	for range 2 {
		for i, s := range shapes {
			f.put(512*i, s, f.source(plain(s.Bytes())))
		}
		f.flush()
		slices.Reverse(shapes)
		for i, s := range shapes {
			f.get(512*i, s, plain(s.Bytes()))
		}
		f.flush()
	}
}

// manyRequests passes the bounds on unanswered requests, on unsent ones and on answers owed, with no flush.
func manyRequests(f *fixture) {
	const requests = 3 * 4096
	earlier := make([]uint64, requests)
	for i := range earlier {
		result := layout.BytesData(layout.BytesOf(earlier[i:]))
		f.issued(f.port.Update(f.bases[f.peer], kernel.Sum, kernel.Uint64, kernel.Word{Lo: 1}, 0, result.Ptr))
	}
	kernel.Store(f.mirrored(0, plain(8)).Ptr, 8, kernel.Word{Lo: requests})
	for i := range requests {
		f.put(8+64*i, plain(64), f.source(plain(64)))
	}
	f.flush()
	for i, value := range earlier {
		if value != uint64(i) {
			require.Failf(f, "out of order", "addition %d found %d", i, value)
		}
	}
	for i := range 60 {
		n := []int{16 << 10, 17 << 10, 8}[i%3] // small replies overtake large ones
		f.get(i<<13, plain(n), plain(n))
	}
	f.flush()
}

// manyGoroutines add to rank 0's words, one at a time and in bulk, and each finds its own additions there after a flush.
func manyGoroutines(f *fixture) {
	const goroutines, rounds = 3, 15
	port, pair := f.Target(0), elements(kernel.Uint64, 2)
	ones := over(layout.BytesOf([]uint64{1, 1}), pair)
	var adding sync.WaitGroup
	for range goroutines {
		adding.Go(func() {
			var last uint64
			for range rounds {
				f.issued(port.Accumulate(backend.Span{Offset: f.bases[0], Shape: pair}, kernel.Sum, ones, layout.Data{}))
				f.ok(port.Flush())
				found := f.fetch(0, 0, kernel.Sum, 1)
				assert.Greater(f, found, last)
				last = found + 1
			}
		})
	}
	adding.Wait()
	f.ok(f.Fence(0))
	total := uint64(goroutines * rounds * f.team.Size())
	assert.Equal(f, []uint64{2 * total, total}, []uint64{f.fetch(0, 0, kernel.NoOp, 0), f.fetch(0, 8, kernel.NoOp, 0)})
}
