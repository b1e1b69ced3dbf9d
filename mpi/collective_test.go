package mpi_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/internal/race"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/req"
)

// Counts of int64 that pass the sizes at which messages and algorithms change.
const (
	rendezvousCount = 4<<10 + 1
	piecewiseCount  = 16<<10 + 3
)

func series[T any](n int, at func(i int) T) []T {
	s := make([]T, n)
	for i := range s {
		s[i] = at(i)
	}
	return s
}

func item(rank, i int) int64 { return int64(rank+1)<<32 + int64(i) }

func itemsOf(rank, count int) []int64 {
	return series(count, func(i int) int64 { return item(rank, i) })
}

// requireSame spares testify's slow comparison and its report of large slices.
func requireSame[T comparable](t *ranktest.T, want, got []T, what ...any) {
	require.Len(t, got, len(want), what...)
	for i := range want {
		if want[i] != got[i] {
			require.FailNow(t, fmt.Sprintf("element %d of %d is %v, want %v", i, len(want), got[i], want[i]), what...)
		}
	}
}

// form is a way to hand int64s to a call: it returns a buffer of them, and a function that reads it back.
type form func(t *ranktest.T, values []int64) (mpi.Buffer, func() []int64)

func plain(_ *ranktest.T, values []int64) (mpi.Buffer, func() []int64) {
	mem := slices.Clone(values)
	return mpi.Buf(mem), func() []int64 { return mem }
}

var everyOther = mpi.Must(mpi.Int64.Resized(0, 16))

func strided(t *ranktest.T, values []int64) (mpi.Buffer, func() []int64) {
	const gap = -7
	mem := slices.Repeat([]int64{gap}, 2*len(values))
	for i, v := range values {
		mem[2*i] = v
	}
	return mpi.Buf(mem).As(len(values), everyOther), func() []int64 {
		requireSame(t, slices.Repeat([]int64{gap}, len(values)), series(len(values), func(i int) int64 { return mem[2*i+1] }), "the gaps")
		return series(len(values), func(i int) int64 { return mem[2*i] })
	}
}

// trial is one way to call each collective.
type trial struct {
	*ranktest.T
	c           *mpi.Comm
	count, root int
	in, out     form
	inPlace     bool
}

func (t trial) expect(call string, err error, want []int64, read func() []int64) {
	what := fmt.Sprintf("%s of %d, root %d, in place %v", call, t.count, t.root, t.inPlace)
	require.NoError(t, err, what)
	requireSame(t.T, want, read(), what)
}

// buffers are for a call that sends mine and receives size items. In place, mine starts at item at of those.
func (t trial) buffers(mine []int64, size, at int, inPlace bool) (send, recv mpi.Buffer, read func() []int64) {
	initial := make([]int64, size)
	if send, _ = t.in(t.T, mine); inPlace {
		send = mpi.InPlace()
		copy(initial[at:], mine)
	}
	recv, read = t.out(t.T, initial)
	return send, recv, read
}

func (t trial) reductions() {
	c, n, me, count := t.c, t.c.Size(), t.c.Rank(), t.count
	sums := func(ranks, first int) []int64 {
		return series(count, func(i int) (sum int64) {
			for rank := range ranks {
				sum += item(rank, first+i)
			}
			return sum
		})
	}
	mine := itemsOf(me, count)
	send, recv, read := t.buffers(mine, count, 0, t.inPlace)
	t.expect("Allreduce", c.Allreduce(send, recv, mpi.Sum), sums(n, 0), read)

	if send, recv, read = t.buffers(mine, count, 0, t.inPlace && me == t.root); me == t.root {
		t.expect("Reduce", c.Reduce(send, recv, mpi.Sum, t.root), sums(n, 0), read)
	} else {
		require.NoError(t, c.Reduce(send, mpi.Buffer{}, mpi.Sum, t.root))
	}

	send, recv, read = t.buffers(mine, count, 0, t.inPlace)
	t.expect("Scan", c.Scan(send, recv, mpi.Sum), sums(me+1, 0), read)

	send, recv, read = t.buffers(mine, count, 0, t.inPlace)
	want := sums(me, 0)
	if me == 0 && t.inPlace {
		want = mine
	}
	t.expect("Exscan", c.Exscan(send, recv, mpi.Sum), want, read)

	size := count
	if t.inPlace {
		size *= n
	}
	send, recv, read = t.buffers(itemsOf(me, n*count), size, 0, t.inPlace)
	t.expect("ReduceScatterBlock", c.ReduceScatterBlock(send, recv, mpi.Sum), sums(n, me*count), func() []int64 { return read()[:count] })
}

func (t trial) bcast() {
	values := make([]int64, t.count)
	buf, read := t.out(t.T, values)
	if t.c.Rank() == t.root {
		buf, read = t.in(t.T, itemsOf(t.root, t.count))
	}
	t.expect("Bcast", t.c.Bcast(buf, t.root), itemsOf(t.root, t.count), read)
}

// layOut places each rank's block: packed, or backwards with gaps.
func layOut(n int, block func(rank int) []int64, packed bool) (all []int64, counts, displs []int) {
	counts = series(n, func(rank int) int { return len(block(rank)) })
	if packed {
		return slices.Concat(series(n, block)...), counts, nil
	}
	displs = make([]int, n)
	for rank := n - 1; rank >= 0; rank-- {
		displs[rank] = len(all) + 1
		all = append(append(all, 0), block(rank)...)
	}
	return all, counts, displs
}

// movements tries the calls with a block for each rank, or their v forms.
func (t trial) movements(varying, packed bool) {
	c, n, me, root := t.c, t.c.Size(), t.c.Rank(), t.root
	size := func(rank int) int {
		if varying {
			return t.count * (rank % 3)
		}
		return t.count
	}
	pick := func(equal, v func() error) error {
		if varying {
			return v()
		}
		return equal()
	}
	mine := itemsOf(me, size(me))
	all, counts, displs := layOut(n, func(rank int) []int64 { return itemsOf(rank, size(rank)) }, packed)
	at := 0
	for _, count := range counts[:me] {
		at += count
	}
	if !packed {
		at = displs[me]
	}

	send, recv, read := t.buffers(mine, len(all), at, t.inPlace)
	t.expect("Allgather", pick(
		func() error { return c.Allgather(send, recv) },
		func() error { return c.Allgatherv(send, recv, counts, displs) }), all, read)

	if send, recv, read = t.buffers(mine, len(all), at, t.inPlace && me == root); me != root {
		recv, read, counts, displs, all = mpi.Buffer{}, func() []int64 { return nil }, nil, nil, nil
	}
	t.expect("Gather", pick(
		func() error { return c.Gather(send, recv, root) },
		func() error { return c.Gatherv(send, recv, counts, displs, root) }), all, read)

	want := mine
	if send, recv, read = t.buffers(all, len(mine), 0, false); t.inPlace && me == root {
		send, read = t.in(t.T, all)
		recv, want = mpi.InPlace(), all
	}
	t.expect("Scatter", pick(
		func() error { return c.Scatter(send, recv, root) },
		func() error { return c.Scatterv(send, counts, displs, recv, root) }), want, read)

	out, counts, displs := layOut(n, func(rank int) []int64 { return itemsOf(me*n+rank, size(me+rank)) }, packed)
	in, _, _ := layOut(n, func(rank int) []int64 { return itemsOf(rank*n+me, size(me+rank)) }, packed)
	send, recv, read = t.buffers(out, len(in), 0, t.inPlace)
	t.expect("Alltoall", pick(
		func() error { return c.Alltoall(send, recv) },
		func() error { return c.Alltoallv(send, counts, displs, recv, counts, displs) }), in, read)
}

func (t trial) all() {
	t.bcast()
	t.reductions()
	t.movements(false, true)
	t.movements(true, true)
	t.movements(true, false)
}

// neighbourCounts is count for the ranks on either side of this one, and 0 for the rest.
func neighbourCounts(c *mpi.Comm, count int) []int {
	n, counts := c.Size(), make([]int, c.Size())
	counts[(c.Rank()+1)%n], counts[(c.Rank()+n-1)%n] = count, count
	return counts
}

func exchangesWithNeighbours(t *ranktest.T, c *mpi.Comm) {
	n, me := c.Size(), c.Rank()
	for _, count := range []int{1, rendezvousCount} {
		counts := neighbourCounts(c, count)
		out, _, _ := layOut(n, func(rank int) []int64 { return itemsOf(me*n+rank, counts[rank]) }, true)
		want, _, _ := layOut(n, func(rank int) []int64 { return itemsOf(rank*n+me, counts[rank]) }, true)
		got := make([]int64, len(want))
		require.NoError(t, c.Alltoallv(mpi.Buf(out), counts, nil, mpi.Buf(got), counts, nil))
		requireSame(t, want, got, "a sparse Alltoallv")
	}
}

// affine is x -> Scale*x + Shift. Composition doesn't commute, and the type has padding.
type affine struct {
	Scale uint8
	Shift uint64
}

func (f affine) then(g affine) affine {
	return affine{f.Scale * g.Scale, uint64(uint8(f.Shift)*g.Scale + uint8(g.Shift))}
}

var compose = mpi.NewOp(func(in, inout []affine) {
	for i := range in {
		inout[i] = in[i].then(inout[i])
	}
}, false)

func keepsRankOrder(t *ranktest.T, c *mpi.Comm, count int) {
	n, me := c.Size(), c.Rank()
	of := func(rank, i int) affine { return affine{uint8(2*(rank+i) + 3), uint64(uint8(rank*rank + i + 1))} }
	upTo := func(ranks int) []affine {
		return series(count, func(i int) affine {
			f := of(0, i)
			for rank := 1; rank < ranks; rank++ {
				f = f.then(of(rank, i))
			}
			return f
		})
	}
	mine, got := series(count, func(i int) affine { return of(me, i) }), make([]affine, count)
	require.NoError(t, c.Allreduce(mpi.Buf(mine), mpi.Buf(got), compose))
	requireSame(t, upTo(n), got, "Allreduce")
	require.NoError(t, c.Scan(mpi.Buf(mine), mpi.Buf(got), compose))
	requireSame(t, upTo(me+1), got, "Scan")
	if require.NoError(t, c.Exscan(mpi.Buf(mine), mpi.Buf(got), compose)); me > 0 {
		requireSame(t, upTo(me), got, "Exscan")
	}
	blocks := series(n*count, func(i int) affine { return of(me, i%count) })
	require.NoError(t, c.ReduceScatterBlock(mpi.Buf(blocks), mpi.Buf(got), compose))
	requireSame(t, upTo(n), got, "ReduceScatterBlock")
	clear(got)
	for root := range n {
		require.NoError(t, c.Reduce(mpi.Buf(mine), mpi.Buf(got), compose, root))
	}
	requireSame(t, upTo(n), got, "Reduce")

	// A type without padding is used where it lies, and the send buffer must survive that.
	first := mpi.NewOp(func(in, inout []int64) { copy(inout, in) }, false)
	sent, firsts := itemsOf(me, 2*count), make([]int64, 2*count)
	require.NoError(t, c.Allreduce(mpi.Buf(sent), mpi.Buf(firsts), first))
	requireSame(t, itemsOf(0, 2*count), firsts)
	requireSame(t, itemsOf(me, 2*count), sent)
}

func givesEveryRankTheSameBits(t *ranktest.T, c *mpi.Comm, count int) {
	of := func(rank, i int) float64 { return math.Sin(float64(rank*count+i+1)) * math.Pow10(rank%5*3) }
	mine := series(count, func(i int) float64 { return of(c.Rank(), i) })
	sums, again := make([]float64, count), make([]float64, count)
	require.NoError(t, c.Allreduce(mpi.Buf(mine), mpi.Buf(sums), mpi.Sum))
	require.NoError(t, c.Allreduce(mpi.Buf(mine), mpi.Buf(again), mpi.Sum))
	require.NoError(t, c.Bcast(mpi.Buf(again), c.Size()-1))
	requireSame(t, sums, again)
	serial := 0.0
	for rank := range c.Size() {
		serial += of(rank, 0)
	}
	assert.InDelta(t, serial, sums[0], 0.01)
}

func takesEveryOp(t *ranktest.T, c *mpi.Comm) {
	n, me := c.Size(), c.Rank()
	factorial, xor := 1, 0
	for i := 1; i <= n; i++ {
		factorial, xor = factorial*i, xor^i
	}
	and := 0
	if n == 1 {
		and = 1
	}
	for op, want := range []int{
		mpi.Sum: n * (n + 1) / 2, mpi.Prod: factorial, mpi.Min: 1, mpi.Max: n, mpi.Land: 1, mpi.Lor: 1, mpi.Lxor: n % 2,
		mpi.Band: and, mpi.Bor: 1<<int(math.Log2(float64(n))+1) - 1, mpi.Bxor: xor,
	}[1:] {
		assert.Equal(t, want, mpi.Must(mpi.AllreduceValue(c, me+1, mpi.Op(op+1))), "%v", mpi.Op(op+1))
	}
	pair := mpi.Pair[float64]{Value: float64(me / 2), Index: int32(me)}
	assert.Equal(t, mpi.Pair[float64]{}, mpi.Must(mpi.AllreduceValue(c, pair, mpi.MinLoc)))
	assert.Equal(t, int32(n-1)&^1, mpi.Must(mpi.AllreduceValue(c, pair, mpi.MaxLoc)).Index)
	assert.Equal(t, [2]int8{int8(n), int8(-n)}, mpi.Must(mpi.AllreduceValue(c, [2]int8{1, -1}, mpi.Sum)))
	assert.Equal(t, mpi.HalfFrom(float32(n)), mpi.Must(mpi.AllreduceValue(c, mpi.HalfFrom(1), mpi.Sum)))
}

func matchesSerialResults(t *ranktest.T, c *mpi.Comm) {
	n := c.Size()
	for root := range n {
		forms := []form{plain, strided}
		trial{t, c, 3, root, forms[root%2], forms[root/2%2], root%3 == 1}.all()
	}
	trial{t, c, 0, 0, plain, plain, false}.all()
	trial{t, c, 1, n - 1, strided, strided, true}.all()
	trial{t, c, 70, n / 2, strided, plain, false}.movements(false, true)
	trial{t, c, 40, n / 2, plain, strided, false}.movements(true, false) // some blocks of an all-to-all are passed on, and some not
	trial{t, c, 600, n - 1, plain, plain, false}.movements(true, true)   // and so of Gatherv and Scatterv
	exchangesWithNeighbours(t, c)
	keepsRankOrder(t, c, 2)
	givesEveryRankTheSameBits(t, c, 9)
	takesEveryOp(t, c)
	if race.Enabled && n > 3 {
		return // the race detector is slow on large buffers
	}
	for _, large := range []trial{{t, c, rendezvousCount, n / 2, plain, plain, false}, {t, c, rendezvousCount, 0, strided, plain, true}} {
		large.reductions()
		large.movements(large.inPlace, true)
		large.count = piecewiseCount
		large.bcast()
	}
	keepsRankOrder(t, c, rendezvousCount/2+1)
	givesEveryRankTheSameBits(t, c, piecewiseCount)
}

// interleaved is c with the ranks of its two halves, which may be hosts, taking turns.
func interleaved(c *mpi.Comm) *mpi.Comm { return mpi.Must(c.Split(0, c.Rank()%((c.Size()+1)/2))) }

func TestCollectives(t *testing.T) {
	for _, n := range []int{1, 2, 3, 5, 8} {
		t.Run(fmt.Sprint(n), func(t *testing.T) {
			ranktest.Run(t, n, func(t *ranktest.T, world *mpi.Comm) {
				matchesSerialResults(t, world)
				carriesValues(t, world)
				spreadsValues(t, world)
				overlapsNonblockingCalls(t, world)
				overlapsIbarriers(t, world)
				if t.Hosts > 1 && n > 3 {
					matchesSerialResults(t, interleaved(world))
				}
			}, ranktest.Only(func(m ranktest.Mode) bool {
				// The algorithms depend on the ranks' number and hosts, not on the transport, so one size tries those.
				return n == 3 || m.Engine == backend.Auto && (!m.Processes || m.Hosts > 1 || n == 2)
			}))
		})
	}
}

func carriesValues(t *ranktest.T, c *mpi.Comm) {
	type record struct {
		Name  string
		Marks map[string][]int
		Next  *record
	}
	of := func(rank int) record {
		return record{fmt.Sprint("rank ", rank), map[string][]int{"own": {rank}}, &record{Name: "next"}}
	}
	n, me := c.Size(), c.Rank()
	assert.Equal(t, of(n-1), mpi.Must(mpi.BcastValue(c, of(me), n-1)))
	assert.Equal(t, series(n, of), mpi.Must(mpi.AllgatherValue(c, of(me))))
	assert.Equal(t, series(n, func(rank int) int { return rank }), mpi.Must(mpi.AllgatherValue(c, me)))
	zeroWins(t, c, 5)
	zeroWins(t, c, "text")
	zeroWins(t, c, of(1))
	zeroWins(t, c, map[int]int{1: 2})
	zeroWins(t, c, []int{1})
	zeroWins(t, c, new(3))
	zeroWins[any](t, c, 1.5)
	assert.Equal(t, new(0), mpi.Must(mpi.BcastValue(c, new(me), 0)))
	assert.Equal(t, any("0"), mpi.Must(mpi.BcastValue[any](c, fmt.Sprint(me), 0)))
	large := func(rank int) []byte { return slices.Repeat([]byte{byte(rank), 1, 2}, 50<<10) }
	assert.Equal(t, large(0), mpi.Must(mpi.BcastValue(c, large(me), 0)))
	assert.Equal(t, large(n - 1)[:40<<10], mpi.Must(mpi.AllgatherValue(c, large(me)[:40<<10]))[n-1])
}

// zeroWins broadcasts T's zero value to ranks that hold another.
func zeroWins[T any](t *ranktest.T, c *mpi.Comm, v T) {
	var zero T
	if c.Rank() == 0 {
		v = zero
	}
	assert.Equal(t, zero, mpi.Must(mpi.BcastValue(c, v, 0)))
}

func overlapsIbarriers(t *ranktest.T, c *mpi.Comm) {
	n, me := c.Size(), c.Rank()
	var barriers []req.Request
	for range 3 {
		barriers = append(barriers, mpi.Must(c.Ibarrier()))
		assert.Equal(t, n, mpi.Must(mpi.AllreduceValue(c, 1, mpi.Sum)))
		require.NoError(t, c.Barrier())
	}
	slices.Reverse(barriers)
	require.NoError(t, req.Waitall(barriers))
	if n == 1 {
		return
	}

	// Rank 0 enters only when rank 1 has seen the barrier incomplete. It then needs the
	// others to pass it on while they wait for a message, which it sends afterwards.
	if me == 0 {
		mpi.Must(c.Recv(mpi.Buffer{}, 1, 0))
	}
	barrier := mpi.Must(c.Ibarrier())
	if me == 1 {
		assert.False(t, mpi.Must(barrier.Test()))
		require.NoError(t, c.Send(mpi.Buffer{}, 0, 0))
	}
	if me == 0 {
		<-barrier.Done()
		for rank := 1; rank < n; rank++ {
			require.NoError(t, c.Send(mpi.Buffer{}, rank, 0))
		}
	} else {
		mpi.Must(c.Recv(mpi.Buffer{}, 0, 0))
	}
	for !mpi.Must(barrier.Test()) {
	}
}
