package shmembridge_test

import (
	"fmt"
	"reflect"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"golang.org/x/exp/constraints"

	"github.com/oriel-rma/oriel/mpi"
	shmem "github.com/oriel-rma/oriel/shmembridge"
)

// char stands in for the thirteenth type, byte, which in Go is uint8.
type char byte

func TestEveryElementType(t *testing.T) {
	run(t, 2, []func(*rank){
		integer[int8], integer[int16], integer[int32], integer[int64],
		integer[uint8], integer[uint16], integer[uint32], integer[uint64], integer[char],
		everyNumberCase[mpi.Half], everyNumberCase[mpi.BFloat], everyNumberCase[float32], everyNumberCase[float64],
	})
}

func integer[T constraints.Integer](r *rank) {
	r.In(fmt.Sprintf("%T", *new(T)), func() { bitwise[T](r); bitwiseNBI[T](r) })
	everyNumberCase[T](r)
}

func everyNumberCase[T shmem.Number](r *rank) {
	for _, body := range []func(*rank){puts[T], gets[T], arithmetic[T], arithmeticNBI[T], comparisons[T], waits[T], collectives[T]} {
		r.In(fmt.Sprintf("%T", *new(T)), func() { body(r) })
	}
}

func puts[T shmem.Number](r *rank) {
	p, size := r.PE, int(reflect.TypeFor[T]().Size())
	source, signal := numbers[T](10*r.me, 1, 2, 3, 4, 5), &malloc[uint64](r, 1)[0]
	blocks := shmem.Blocks{Count: 2, Len: 2, DestStride: 4, SourceStride: 3}
	forms := []struct {
		want []int // the source's elements from 1, and 0 where nothing is written
		put  func(dest []T) error
	}{
		{[]int{0, 3}, func(d []T) error { return shmem.P(p, &d[1], source[2], r.right) }},
		{[]int{0, 1, 2, 3, 4, 5}, func(d []T) error { return shmem.Put(p, d[1:], source, r.right) }},
		{[]int{1, 2, 3}, func(d []T) error { return shmem.PutNBI(p, d, source[:3], r.right) }},
		{[]int{1, 2}, func(d []T) error { return shmem.Putmem(p, d, source, 2*size, r.right) }},
		{[]int{1}, func(d []T) error { return shmem.PutmemNBI(p, d, source, size, r.right) }},
		{[]int{1, 0, 0, 3, 0, 0, 5}, func(d []T) error { return shmem.IPut(p, d, source, 3, 2, 3, r.right) }},
		{[]int{1, 2, 0, 0, 4, 5}, func(d []T) error { return shmem.PutBlocksNBI(p, d, source, blocks, r.right) }},
		{[]int{2, 3}, func(d []T) error { return shmem.PutSignal(p, d, source[1:3], signal, 1, shmem.SignalSet, r.right) }},
		{[]int{5}, func(d []T) error { return shmem.PutSignalNBI(p, d, source[4:], signal, 2, shmem.SignalAdd, r.right) }},
		{[]int{1}, func(d []T) error { return shmem.PutmemSignal(p, d, source, size, signal, 4, shmem.SignalAdd, r.right) }},
		{[]int{1, 2}, func(d []T) error {
			return shmem.PutmemSignalNBI(p, d, source, 2*size, signal, 8, shmem.SignalAdd, r.right)
		}},
		{[]int{1, 2, 0, 0, 4, 5}, func(d []T) error {
			return shmem.PutBlocksSignalNBI(p, d, source, blocks, signal, 16, shmem.SignalAdd, r.right)
		}},
	}
	const row = 7
	sym, want := malloc[T](r, row*len(forms)), make([]T, row*len(forms))
	for i, form := range forms {
		r.ok(form.put(sym[i*row:]))
		for j, element := range form.want {
			if element != 0 {
				want[i*row+j] = number[T](10*r.left + element)
			}
		}
	}
	assert.EqualValues(r, 31, mpi.Must(shmem.SignalWaitUntil(p, signal, shmem.CmpGE, 31)))
	assert.Equal(r, want, sym, "the last signal follows every earlier put")
}

func gets[T shmem.Number](r *rank) {
	p, size, sym := r.PE, int(reflect.TypeFor[T]().Size()), malloc[T](r, 5)
	copy(sym, numbers[T](10*r.me, 1, 2, 3, 4, 5))
	r.barrier()
	var zero T
	theirs := numbers[T](10*r.right, 1, 2, 3, 4, 5)
	assert.Equal(r, theirs[4], mpi.Must(shmem.G(p, &sym[4], r.right)))

	got := make([]T, 8)
	r.ok(shmem.Get(p, got[:2], sym[3:], r.right))
	r.ok(shmem.Getmem(p, got[2:], sym, size, r.right))
	r.ok(shmem.IGet(p, got[4:], sym, 3, 4, 2, r.right))
	assert.Equal(r, []T{theirs[3], theirs[4], theirs[0], zero, theirs[0], zero, zero, theirs[4]}, got)

	got = make([]T, 8)
	r.ok(shmem.GetNBI(p, got[:1], sym[2:], r.right))
	r.ok(shmem.GetmemNBI(p, got[1:], sym[1:], size, r.right))
	r.ok(shmem.GetBlocksNBI(p, got[3:], sym, shmem.Blocks{Count: 2, Len: 2, DestStride: 3, SourceStride: 1}, r.right))
	r.ok(r.QuietPE(r.right))
	assert.Equal(r, []T{theirs[2], theirs[1], zero, theirs[0], theirs[1], zero, theirs[1], theirs[2]}, got)
}

func arithmetic[T shmem.Number](r *rank) {
	p, sym, n := r.PE, malloc[T](r, 4), number[T]
	x := &sym[1]
	r.ok(shmem.AtomicSet(p, x, n(5), r.right))
	r.ok(shmem.AtomicAdd(p, x, n(2), r.right))
	r.ok(shmem.AtomicInc(p, x, r.right))
	assert.Equal(r, numbers[T](0, 8, 9, 12, 20, 20, 30), []T{
		mpi.Must(shmem.AtomicFetchInc(p, x, r.right)),
		mpi.Must(shmem.AtomicFetchAdd(p, x, n(3), r.right)),
		mpi.Must(shmem.AtomicSwap(p, x, n(20), r.right)),
		mpi.Must(shmem.AtomicCompareSwap(p, x, n(21), n(40), r.right)),
		mpi.Must(shmem.AtomicCompareSwap(p, x, n(20), n(30), r.right)),
		mpi.Must(shmem.AtomicFetch(p, x, r.right)),
	})
	for range 50 {
		r.ok(shmem.AtomicInc(p, &sym[3], r.me))
		r.ok(shmem.AtomicInc(p, &sym[3], r.right))
	}
	r.barrier()
	assert.Equal(r, numbers[T](0, 0, 30, 0, 100), sym)
}

func bitwise[T constraints.Integer](r *rank) {
	p, x := r.PE, &malloc[T](r, 1)[0]
	r.ok(shmem.AtomicOr(p, x, 0b1110, r.right))
	r.ok(shmem.AtomicOr(p, x, 0b0010, r.right))
	r.ok(shmem.AtomicAnd(p, x, 0b0111, r.right))
	r.ok(shmem.AtomicXor(p, x, 0b0011, r.right))
	assert.Equal(r, []T{0b0101, 0b1101, 0b1100, 0b1010}, []T{
		mpi.Must(shmem.AtomicFetchOr(p, x, 0b1001, r.right)),
		mpi.Must(shmem.AtomicFetchAnd(p, x, 0b1110, r.right)),
		mpi.Must(shmem.AtomicFetchXor(p, x, 0b0110, r.right)),
		mpi.Must(shmem.AtomicFetch(p, x, r.right)),
	})
}

func comparisons[T shmem.Number](r *rank) {
	sym, ascending := malloc[T](r, 3), []int{-2, -1, 1}
	if reflect.ValueOf(sym[0]).CanUint() {
		ascending = []int{1, -2, -1} // these wrap around
	}
	copy(sym, numbers[T](0, ascending...))
	for cmp, want := range map[shmem.Cmp][]int{
		shmem.CmpEQ: {1}, shmem.CmpNE: {0, 2}, shmem.CmpGT: {2}, shmem.CmpGE: {1, 2}, shmem.CmpLT: {0}, shmem.CmpLE: {0, 1},
	} {
		assert.Equal(r, want, mpi.Must(shmem.TestSome(r.PE, sym, nil, cmp, sym[1])), "comparison %d", cmp)
		for i := range sym {
			assert.Equal(r, slices.Contains(want, i), mpi.Must(shmem.Test(r.PE, &sym[i], cmp, sym[1])))
		}
	}
}

func waits[T shmem.Number](r *rank) {
	p, sym, n := r.PE, malloc[T](r, 4), number[T]
	values, notLast, notSecond := numbers[T](0, 1, 2, 3, 4), []int{0, 0, 0, 1}, []int{0, 7, 0, 0}
	assert.Equal(r, -1, mpi.Must(shmem.TestAny(p, sym, nil, shmem.CmpGT, n(0))))
	assert.Equal(r, -1, mpi.Must(shmem.TestAnyVector(p, sym, nil, shmem.CmpEQ, values)))
	assert.Empty(r, mpi.Must(shmem.TestSomeVector(p, sym, nil, shmem.CmpEQ, values)))
	r.barrier()

	r.ok(shmem.P(p, &sym[1], n(2), r.right))
	assert.Equal(r, 1, mpi.Must(shmem.WaitUntilAny(p, sym, nil, shmem.CmpGT, n(0))))
	assert.Equal(r, 1, mpi.Must(shmem.WaitUntilAnyVector(p, sym, nil, shmem.CmpEQ, values)))
	assert.Equal(r, 1, mpi.Must(shmem.TestAny(p, sym, nil, shmem.CmpEQ, n(2))))
	assert.Equal(r, 1, mpi.Must(shmem.TestAnyVector(p, sym, nil, shmem.CmpEQ, values)))
	assert.Equal(r, -1, mpi.Must(shmem.TestAny(p, sym, notSecond, shmem.CmpEQ, n(2))))
	r.barrier()

	r.ok(shmem.PutNBI(p, sym[2:], values[2:3], r.right))
	r.ok(r.Quiet())
	assert.Equal(r, []int{2}, mpi.Must(shmem.WaitUntilSome(p, sym, notSecond, shmem.CmpNE, n(0))))
	assert.Equal(r, []int{1, 2}, mpi.Must(shmem.WaitUntilSomeVector(p, sym, nil, shmem.CmpEQ, values)))
	r.barrier()

	r.ok(shmem.AtomicInc(p, &sym[0], r.right))
	r.ok(shmem.WaitUntilAll(p, sym, notLast, shmem.CmpGE, n(1)))
	assert.True(r, mpi.Must(shmem.TestAll(p, sym, notLast, shmem.CmpGE, n(1))))
	assert.True(r, mpi.Must(shmem.TestAllVector(p, sym, notLast, shmem.CmpEQ, values)))
	assert.False(r, mpi.Must(shmem.TestAll(p, sym, nil, shmem.CmpGE, n(1))))
	assert.False(r, mpi.Must(shmem.TestAllVector(p, sym, nil, shmem.CmpEQ, values)))
	r.barrier()

	r.ok(shmem.AtomicSet(p, &sym[3], n(4), r.right))
	if r.me == 0 {
		r.ok(shmem.WaitUntilAllVector(p, sym, nil, shmem.CmpEQ, values))
	} else {
		r.ok(shmem.Wait(p, &sym[3], n(0)))
	}
	assert.Equal(r, values, sym)
	r.ok(shmem.WaitUntil(p, &sym[3], shmem.CmpLT, n(5)))
}

func collectives[T shmem.Number](r *rank) {
	p, source, dest := r.PE, numbers[T](10*r.me, 1, 2), malloc[T](r, 3)
	r.ok(shmem.Broadcast(p, shmem.TeamWorld, dest, source, 1))
	assert.Equal(r, numbers[T](0, 11, 12, 0), dest)
	r.ok(shmem.Alltoall(p, shmem.TeamWorld, dest, source))
	assert.Equal(r, numbers[T](r.me, 1, 11), dest[:2])
	r.ok(shmem.Reduce(p, shmem.TeamWorld, dest, source, mpi.Sum))
	assert.Equal(r, numbers[T](0, 12, 14, 0), dest)
	r.ok(shmem.Collect(p, shmem.TeamWorld, dest, source[:r.me+1]))
	assert.Equal(r, numbers[T](0, 1, 11, 12), dest)
}
