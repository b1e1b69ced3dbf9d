package layout

import (
	"bytes"
	"flag"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/oriel-rma/oriel/internal/kernel"
)

func TestMain(m *testing.M) {
	// Defaults, which the command line overrides.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "1000"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

func must(t *Type, err error) *Type {
	if err != nil {
		panic(err)
	}
	return t
}

// model is a type map written out in full.
type model struct {
	bytes    []int // the offset of each packed byte
	kinds    []kernel.Kind
	align    int
	lbs, ubs []int // of unmarked parts
	lbMarks  []int
	ubMarks  []int
}

func (m model) bounds() (lb, extent int) {
	lbs, ubs := m.lbs, m.ubs
	if len(m.lbMarks) > 0 {
		lbs, ubs = m.lbMarks, m.ubMarks
	}
	if len(lbs) == 0 {
		return 0, 0
	}
	return slices.Min(lbs), slices.Max(ubs) - slices.Min(lbs)
}

// place appends count items of part at displ.
func (m *model) place(part model, count, displ int) {
	_, extent := part.bounds()
	for i := range count {
		shifted := func(to, from []int) []int {
			for _, off := range from {
				to = append(to, off+displ+i*extent)
			}
			return to
		}
		m.bytes, m.lbs, m.ubs = shifted(m.bytes, part.bytes), shifted(m.lbs, part.lbs), shifted(m.ubs, part.ubs)
		m.lbMarks, m.ubMarks = shifted(m.lbMarks, part.lbMarks), shifted(m.ubMarks, part.ubMarks)
		m.kinds, m.align = append(m.kinds, part.kinds...), max(m.align, part.align)
	}
}

func (m model) resized(lb, extent int) model {
	m.lbMarks, m.ubMarks = []int{lb}, []int{lb + extent}
	return m
}

var (
	smallCount = rapid.SampledFrom([]int{2, 1, 3, 2, 1, 6, 0})
	smallDispl = rapid.IntRange(-9, 24)
)

func drawType(t *rapid.T, depth int) (*Type, model) {
	if depth == 0 {
		k := rapid.SampledFrom([]kernel.Kind{kernel.Uint8, kernel.Int16, kernel.Int32, kernel.Float64, kernel.Complex128}).Draw(t, "kind")
		m := model{kinds: []kernel.Kind{k}, align: min(k.Size(), 8), lbs: []int{0}, ubs: []int{k.Size()}}
		for i := range k.Size() {
			m.bytes = append(m.bytes, i)
		}
		return Basic(k), m
	}
	old, part := drawType(t, depth-1)
	_, unit := part.bounds()
	count, blockLen, stride := smallCount.Draw(t, "count"), smallCount.Draw(t, "blockLen"), smallDispl.Draw(t, "stride")
	lens := rapid.SliceOfN(smallCount, count, count).Draw(t, "lens")
	displs := rapid.SliceOfN(smallDispl, count, count).Draw(t, "displs")
	var m model
	placeAll := func(at func(i int) (n, displ int)) model {
		for i := range count {
			n, displ := at(i)
			m.place(part, n, displ)
		}
		return m
	}
	switch rapid.IntRange(0, 8).Draw(t, "constructor") {
	case 0:
		return must(old.Vector(count, blockLen, stride)), placeAll(func(i int) (int, int) { return blockLen, i * stride * unit })
	case 1:
		return must(old.Hvector(count, blockLen, stride)), placeAll(func(i int) (int, int) { return blockLen, i * stride })
	case 2:
		return must(old.Indexed(lens, displs)), placeAll(func(i int) (int, int) { return lens[i], displs[i] * unit })
	case 3:
		return must(old.Hindexed(lens, displs)), placeAll(func(i int) (int, int) { return lens[i], displs[i] })
	case 4:
		return must(old.IndexedBlock(blockLen, displs)), placeAll(func(i int) (int, int) { return blockLen, displs[i] * unit })
	case 5:
		return must(old.Contiguous(count)), placeAll(func(i int) (int, int) { return 1, i * unit })
	case 6:
		return must(old.Resized(blockLen-2, stride)), part.resized(blockLen-2, stride)
	case 7:
		return drawSubarray(t, old, part)
	default:
		return drawStruct(t, lens, displs, old, part)
	}
}

func drawStruct(t *rapid.T, lens, displs []int, old *Type, oldPart model) (*Type, model) {
	var m model
	types := make([]*Type, len(lens))
	for i := range types {
		part := oldPart
		if types[i] = old; rapid.Bool().Draw(t, "another") {
			types[i], part = drawType(t, rapid.IntRange(0, 1).Draw(t, "depth"))
		}
		m.place(part, lens[i], displs[i])
	}
	if lb, extent := m.bounds(); len(m.lbMarks) == 0 && len(m.bytes) > 0 {
		m.ubs = append(m.ubs, lb+(extent+m.align-1)/m.align*m.align)
	}
	return must(Struct(lens, displs, types)), m
}

func drawSubarray(t *rapid.T, old *Type, part model) (*Type, model) {
	var sizes, subSizes, starts []int
	items := 1
	for d := range rapid.IntRange(1, 3).Draw(t, "dimensions") {
		sizes = append(sizes, rapid.IntRange(1, 4).Draw(t, "size"))
		starts = append(starts, rapid.IntRange(0, sizes[d]-1).Draw(t, "start"))
		subSizes = append(subSizes, sizes[d]-starts[d]-rapid.IntRange(0, 1).Draw(t, "short"))
		items *= sizes[d]
	}
	var m model
	_, unit := part.bounds()
	for item := range items {
		inside, rest := true, item
		for d, size := range sizes {
			inside = inside && rest%size >= starts[d] && rest%size < starts[d]+subSizes[d]
			rest /= size
		}
		if inside {
			m.place(part, 1, item*unit)
		}
	}
	order := OrderFortran
	if rapid.Bool().Draw(t, "C") {
		order = OrderC
		slices.Reverse(sizes)
		slices.Reverse(subSizes)
		slices.Reverse(starts)
	}
	return must(old.Subarray(sizes, subSizes, starts, order)), m.resized(0, items*unit)
}

// sample is Data over memory of exactly its bounds, with the offset there of each packed byte.
type sample struct {
	Data
	mem     []byte
	offsets []int
}

// drawSample checks a random type against its model, before or after a trip through Parse.
func drawSample(t *rapid.T) sample {
	made, m := drawType(t, rapid.IntRange(0, 3).Draw(t, "depth"))
	require.LessOrEqual(t, len(made.Description()), made.weight+maxHeaderBytes)
	if rapid.Bool().Draw(t, "parsed") {
		made = must(Parse(made.Description()))
	}
	wantLB, wantExtent := m.bounds()
	requireSame(t, geometry{len(m.bytes), wantLB, wantExtent}, geometryOf(made))
	if kinds := slices.Compact(slices.Clone(m.kinds)); len(kinds) == 1 {
		require.Equal(t, kinds[0], made.Kind())
	} else if len(kinds) > 1 {
		require.Equal(t, kernel.Mixed, made.Kind())
	}
	dense := len(m.bytes) > 0 && len(m.bytes) == wantExtent
	for i, off := range m.bytes {
		dense = dense && i == off
	}
	require.Equal(t, dense, made.Dense())

	shape := Shape{made, smallCount.Draw(t, "items")}
	var all model
	all.place(m, shape.Count, 0)
	lo, hi, err := shape.Bounds()
	require.NoError(t, err)
	if len(all.bytes) > 0 {
		require.Equal(t, []int{slices.Min(all.bytes), slices.Max(all.bytes) + 1}, []int{lo, hi})
	} else {
		require.Equal(t, []int{0, 0}, []int{lo, hi})
	}
	if hi-lo > 1<<20 {
		t.Skip("too large to fill quickly")
	}
	for i := range all.bytes {
		all.bytes[i] -= lo
	}
	mem := noise(hi-lo, 7)
	return sample{Data{BytesData(mem).Ptr, shape}, mem, all.bytes}
}

func noise(n, seed int) []byte {
	b := make([]byte, n)
	for i := range b {
		b[i] = byte((i*seed + i/251) & 0xff)
	}
	return b
}

func (s sample) packed() []byte {
	packed := make([]byte, len(s.offsets))
	for i, off := range s.offsets {
		packed[i] = s.mem[off]
	}
	return packed
}

func (s sample) unpacked(packed []byte, skip int) []byte {
	mem := slices.Clone(s.mem)
	for i, b := range packed {
		mem[s.offsets[skip+i]] = b
	}
	return mem
}

func TestTypesMatchModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := drawSample(t)
		skip := rapid.IntRange(0, s.Bytes()).Draw(t, "skip")
		n := s.Bytes() - skip - rapid.IntRange(0, s.Bytes()-skip).Draw(t, "left out")

		var offsets []int
		s.Runs(skip, n, func(off, length int) bool {
			for i := range length {
				offsets = append(offsets, off+i)
			}
			return true
		})
		if want := s.offsets[skip : skip+n]; !slices.Equal(want, offsets) { // a diff of long slices is slow
			requireSame(t, want, offsets, "Runs")
		}
		calls := 0
		s.Runs(skip, n, func(int, int) bool { calls++; return false })
		require.Equal(t, min(n, 1), calls)

		got := make([]byte, n)
		s.Pack(got, skip)
		require.Equal(t, s.packed()[skip:skip+n], got)

		src := noise(n, 13)
		want := s.unpacked(src, skip)
		s.Unpack(src, skip)
		require.True(t, bytes.Equal(want, s.mem), "Unpack")
	})
}

// An element that a type lists twice gets both operands, in order.
func TestApplyMatchesModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := drawSample(t)
		k, op := s.Type.Kind(), rapid.SampledFrom([]kernel.Op{kernel.Sum, kernel.Max, kernel.Bxor, kernel.Replace}).Draw(t, "op")
		if !kernel.Supports(op, k) || !k.IsInteger() { // Which NaN a sum of floats yields is not defined.
			return
		}
		size := k.Size()
		first := rapid.IntRange(0, s.Bytes()/size).Draw(t, "first")
		count := rapid.IntRange(0, s.Bytes()/size-first).Draw(t, "count")
		src, want := noise(count*size, 13), slices.Clone(s.mem)
		for i := 0; i < len(src); i += size {
			kernel.Apply(op, k, want[s.offsets[first*size+i]:][:size], src[i:][:size])
		}
		s.Apply(op, src, first*size)
		require.True(t, bytes.Equal(want, s.mem))
	})
}

func TestCopyMatchesModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		dst, src := drawSample(t), drawSample(t)
		copy(src.mem, noise(len(src.mem), 29))
		n := min(dst.Bytes(), src.Bytes())
		n -= rapid.IntRange(0, n).Draw(t, "left out")
		want := dst.unpacked(src.packed()[:n], 0)
		Copy(dst.Data, src.Data, n)
		require.True(t, bytes.Equal(want, dst.mem))
	})
}
