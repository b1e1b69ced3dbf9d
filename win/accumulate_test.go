package win_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"golang.org/x/exp/constraints"

	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/win"
)

func TestAccumulate(t *testing.T) {
	ranktest.Run(t, 2, ranktest.InTurn(
		onBothMemories(
			integers[int8], integers[int16], integers[int32], integers[int64], integers[int],
			integers[uint8], integers[uint16], integers[uint32], integers[uint64], integers[uint],
			floats[float32], floats[float64], halves(mpi.HalfFrom), halves(mpi.BFloatFrom),
			complexes[complex64], complexes[complex128], bools,
			pairs[int8], pairs[int16], pairs[int32], pairs[int64], pairs[uint32], pairs[float32], pairs[float64]),
		onMemory([]memoryKind{shared, dynamicAllocated, dynamicOrdinary}, integers[int16], complexes[complex128], pairs[float64]),
		onEveryMemory(noOpIgnoresTheOrigin, oneOriginsAccumulatesKeepTheirOrder, swapReachesTheLastElement, ranksReducePairs),
	))
}

// operations is what each op that a type takes makes of the target's a and the origin's b.
type operations[T any] map[mpi.Op]func(a, b T) T

// checkOps tries every op on T in bulk, fetching, on one element and by value. Those not in ops must be refused.
func checkOps[T any](r *rank, value func(i int) T, ops operations[T]) {
	const n, row = 67, 2*67 + 2 // more than a vector register, and not a multiple of one
	ops[mpi.Replace] = func(_, b T) T { return b }
	ops[mpi.NoOp] = func(a, _ T) T { return a }
	before := tabulate(row*int(mpi.NoOp+1), value)
	origin := tabulate(row, func(i int) T { return value(i*i + 3) })
	w, peer := openHolding(r, before...), r.next()
	want, fetched, wantFetched := slices.Clone(before), make([]T, len(before)), make([]T, len(before))
	byLock(r, w.Win, func() {
		for op := mpi.Sum; op <= mpi.NoOp; op++ {
			first := row * int(op)
			at, result := func(i int) int { return w.at(peer, first+i) }, fetched[first:]
			errs := []error{
				w.GetAccumulate(mpi.Buf(origin[:n]), mpi.Buf(result[:n]), peer, at(0), op),
				w.FetchAndOp(mpi.Val(&origin[n]), mpi.Val(&result[n]), peer, at(n), op),
				nil,
			}
			result[n+1], errs[2] = win.FetchOp(w.Win, origin[n+1], peer, at(n+1), op)
			if op != mpi.NoOp {
				errs = append(errs, w.Accumulate(mpi.Buf(origin[n+2:]), peer, at(n+2), op))
			}
			if ops[op] == nil {
				for _, err := range errs {
					r.refused(err, mpi.ErrOp, op.String())
				}
				continue
			}
			r.ok(errs...)
			copy(wantFetched[first:], before[first:][:n+2])
			for i, b := range origin {
				want[first+i] = ops[op](before[first+i], b)
			}
		}
	})
	for op := mpi.Sum; op <= mpi.NoOp; op++ {
		first, name := row*int(op), fmt.Sprintf("%v of %T", op, origin[0])
		assert.Equal(r, want[first:][:row], w.mem[first:][:row], name)
		assert.Equal(r, wantFetched[first:][:row], fetched[first:][:row], "fetched by "+name)
	}
	w.free()
}

func checkSwap[T any](r *rank, a, b T) {
	w, peer := openHolding(r, a, a, a), r.next()
	got := make([]T, 4)
	byLock(r, w.Win, func() {
		got[0] = mpi.Must(win.CompareSwap(w.Win, b, b, peer, w.at(peer, 1)))
		got[1] = mpi.Must(win.CompareSwap(w.Win, a, b, peer, w.at(peer, 1)))
		r.ok(w.CompareAndSwap(scalar(a), scalar(a), mpi.Val(&got[2]), peer, w.at(peer, 1)))
		r.ok(w.CompareAndSwap(scalar(b), scalar(a), mpi.Val(&got[3]), peer, w.at(peer, 2)))
	})
	assert.Equal(r, []T{a, a, b, a}, got)
	w.holds(r.me, a, b, b)
	w.free()
}

// small is -3 to 3, whose sums and products are exact in every type.
func small(i int) int { return i*5%7 - 3 }

func arithmetic[T constraints.Integer | constraints.Float]() operations[T] {
	return operations[T]{
		mpi.Sum:  func(a, b T) T { return a + b },
		mpi.Prod: func(a, b T) T { return a * b },
		mpi.Min:  func(a, b T) T { return min(a, b) },
		mpi.Max:  func(a, b T) T { return max(a, b) },
	}
}

func integers[T constraints.Integer](r *rank) {
	truth := map[bool]T{true: 1}
	ops := arithmetic[T]()
	ops[mpi.Land] = func(a, b T) T { return truth[a != 0 && b != 0] }
	ops[mpi.Lor] = func(a, b T) T { return truth[a != 0 || b != 0] }
	ops[mpi.Lxor] = func(a, b T) T { return truth[(a != 0) != (b != 0)] }
	ops[mpi.Band] = func(a, b T) T { return a & b }
	ops[mpi.Bor] = func(a, b T) T { return a | b }
	ops[mpi.Bxor] = func(a, b T) T { return a ^ b }
	checkOps(r, func(i int) T { return T(small(i) * (math.MaxInt / 7)) }, ops) // every byte counts, and sums wrap
	checkSwap(r, ^T(0), 5)
}

func floats[T constraints.Float](r *rank) {
	checkOps(r, func(i int) T { return T(small(i)) + 0.5 }, arithmetic[T]())
}

func halves[T interface{ Float32() float32 }](from func(float32) T) func(*rank) {
	return func(r *rank) {
		ops := operations[T]{}
		for op, f := range arithmetic[float32]() {
			ops[op] = func(a, b T) T { return from(f(a.Float32(), b.Float32())) }
		}
		checkOps(r, func(i int) T { return from(float32(small(i)) + 0.5) }, ops)
	}
}

func complexes[T constraints.Complex](r *rank) {
	checkOps(r, func(i int) T { return T(complex(float64(small(i)), float64(i%3))) }, operations[T]{
		mpi.Sum:  func(a, b T) T { return a + b },
		mpi.Prod: func(a, b T) T { return a * b },
	})
}

func bools(r *rank) {
	checkOps(r, func(i int) bool { return small(i) > 0 }, operations[bool]{
		mpi.Land: func(a, b bool) bool { return a && b },
		mpi.Lor:  func(a, b bool) bool { return a || b },
		mpi.Lxor: func(a, b bool) bool { return a != b },
	})
	checkSwap(r, true, false)
}

func locations[V constraints.Integer | constraints.Float]() operations[mpi.Pair[V]] {
	choose := func(a, b mpi.Pair[V], better bool) mpi.Pair[V] {
		if better || a.Value == b.Value && b.Index < a.Index {
			return b
		}
		return a
	}
	return operations[mpi.Pair[V]]{
		mpi.MinLoc: func(a, b mpi.Pair[V]) mpi.Pair[V] { return choose(a, b, b.Value < a.Value) },
		mpi.MaxLoc: func(a, b mpi.Pair[V]) mpi.Pair[V] { return choose(a, b, b.Value > a.Value) },
	}
}

func pairs[V constraints.Integer | constraints.Float](r *rank) {
	checkOps(r, func(i int) mpi.Pair[V] { return mpi.Pair[V]{Value: V(small(i)), Index: int32(i % 11)} }, locations[V]())
}

func ranksReducePairs(r *rank) {
	type pair = mpi.Pair[int16]
	of := func(rank int) []pair {
		return tabulate(100, func(i int) pair { return pair{Value: int16(i * (rank + 1) % 3), Index: int32((i+rank)%2*1000 + i)} })
	}
	for _, op := range []mpi.Op{mpi.MaxLoc, mpi.MinLoc} {
		want := slices.Repeat([]pair{{Value: 1, Index: 500}}, 100)
		w := openHolding(r, want...)
		byFence(r, w.Win, func() { r.ok(w.Accumulate(mpi.Buf(of(r.me)), 0, w.at(0, 0), op)) })
		for origin := range r.size {
			for i, b := range of(origin) {
				want[i] = locations[int16]()[op](want[i], b)
			}
		}
		w.holds(0, want...)
		w.free()
	}
}

func noOpIgnoresTheOrigin(r *rank) {
	w, peer := openHolding[int64](r, 4, 5), r.next()
	for _, origin := range []mpi.Buffer{{}, mpi.Buf([]float32{1, 2, 3})} {
		got := make([]int64, 3)
		byFence(r, w.Win, func() {
			r.ok(w.GetAccumulate(origin, mpi.Buf(got[:2]), peer, w.at(peer, 0), mpi.NoOp))
			r.ok(w.FetchAndOp(origin, mpi.Val(&got[2]), peer, w.at(peer, 1), mpi.NoOp))
		})
		assert.Equal(r, []int64{4, 5, 5}, got)
	}
	w.holds(r.me, 4, 5)
	w.free()
}

// Long and short accumulates alternate, because an engine may send them different ways.
func oneOriginsAccumulatesKeepTheirOrder(r *rank) {
	const rounds = 30
	lengths, peer := []int{scaled(20_000), 1, 300}, r.next()
	w := openWindow[int64](r, lengths[0])
	replaced, read := make([]int64, rounds), make([]int64, rounds)
	byLock(r, w.Win, func() {
		for i := range rounds {
			r.ok(w.Accumulate(mpi.Buf(counting[int64](2*i+1, lengths[i%3])), peer, w.at(peer, 0), mpi.Replace))
			r.ok(w.FetchAndOp(scalar(int64(2*i+2)), mpi.Val(&replaced[i]), peer, w.at(peer, 0), mpi.Replace))
			r.ok(w.GetAccumulate(mpi.Buffer{}, mpi.Val(&read[i]), peer, w.at(peer, 0), mpi.NoOp))
		}
	})
	assert.Equal(r, tabulate(rounds, func(i int) int64 { return int64(2*i + 1) }), replaced)
	assert.Equal(r, tabulate(rounds, func(i int) int64 { return int64(2*i + 2) }), read)
	w.free()
}

func swapReachesTheLastElement(r *rank) {
	for _, n := range []int{1, 3} {
		w, peer := openHolding(r, slices.Repeat([]int32{5}, n)...), r.next()
		fetched := []int32{-1, -1, -1}
		swap := func(value int32, result *int32, i int) error {
			return flushed(w.Win, peer, w.CompareAndSwap(scalar(value), scalar[int32](5), mpi.Val(result), peer, w.at(peer, i)))
		}
		byLock(r, w.Win, func() {
			r.ok(swap(9, &fetched[0], n-1), swap(7, &fetched[1], n-1))
			r.refused(swap(7, &fetched[2], n), mpi.ErrRMARange)
		})
		assert.Equal(r, []int32{5, 9, -1}, fetched)
		w.holds(r.me, append(slices.Repeat([]int32{5}, n-1), 9)...)
		w.free()
	}
}

// flushed is an operation's error, or else that of the flush, which may be the one to report a dynamic window's range.
func flushed(w *win.Win, target int, err error) error {
	if err != nil {
		return err
	}
	return w.Flush(target)
}
