package layout

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/internal/kernel"
)

// The model's types are too small to reach every loop, or to be fetched ahead.
func TestLongStrips(t *testing.T) {
	const count = 150
	random := rand.New(rand.NewPCG(1, 2))
	for _, length := range []int{1, 2, 3, 4, 5, 6, 8, 9, 20, 40, 300} {
		strided, listed, lens := make([]int, count), random.Perm(count), slices.Repeat([]int{length}, count)
		uneven := slices.Clone(lens)
		for i := range count {
			strided[i], listed[i], uneven[i] = i*(length+1), listed[i]*length, 1+random.IntN(length)
		}
		element := Basic(kernel.Int32)
		for _, c := range []struct {
			t            *Type
			lens, displs []int
		}{
			{must(element.Vector(count, length, length+1)), lens, strided},
			{must(element.IndexedBlock(length, listed)), lens, listed},
			{must(element.Indexed(uneven, listed)), uneven, listed},
		} {
			mem := View[int32](noise(4*count*(length+1), 7))
			var places []int
			for i, displ := range c.displs {
				for j := range c.lens[i] {
					places = append(places, displ+j)
				}
			}
			skip := random.IntN(2 * length)
			places = places[skip : len(places)-random.IntN(2*length)]
			d, want, packed := dataOf(t, SliceOf(mem).As(1, c.t)), slices.Clone(mem), make([]int32, len(places))
			d.Pack(BytesOf(packed), 4*skip)
			d.Apply(kernel.Sum, BytesOf(packed), 4*skip)
			doubled := slices.Clone(want)
			for _, place := range places {
				doubled[place] *= 2
			}
			require.True(t, slices.Equal(doubled, mem), "%v of %d, added to itself", c.t, length)
			d.Unpack(BytesOf(packed), 4*skip)
			require.True(t, slices.Equal(want, mem), "%v of %d, put back", c.t, length)
		}
	}
}

func TestRunsJoinsWhatWasCutEvenly(t *testing.T) {
	var runs [][2]int
	Shape{must(byteType.IndexedBlock(2, []int{0, 2, 4, 10})), 1}.Runs(0, 8, func(off, length int) bool {
		runs = append(runs, [2]int{off, length})
		return true
	})
	require.Equal(t, [][2]int{{0, 6}, {10, 2}}, runs)
}

// BenchmarkDerived times each kind of type beside the loop that a program would have, over 4,096 float64s.
// They lie at one place in a matrix of 128 MiB (hot), or at another each time (cold).
func BenchmarkDerived(b *testing.B) {
	const n, side = 4096, 4096
	random, matrix, packed := rand.New(rand.NewPCG(1, 2)), slices.Repeat([]float64{1}, side*side), make([]float64, n)
	type layout struct {
		name         string
		t            *Type
		lens, displs []int
	}
	strided := func(name string, length, stride int) layout {
		l := layout{name: name, t: must(doubleType.Vector(n/length, length, stride))}
		for i := range n / length {
			l.lens, l.displs = append(l.lens, length), append(l.displs, i*stride)
		}
		return l
	}
	listed := func(name string, longest int) layout {
		l := layout{name: name}
		for left, displ := n, 0; left > 0; {
			length := min(1+random.IntN(longest), left)
			l.lens, l.displs = append(l.lens, length), append(l.displs, displ)
			left, displ = left-length, displ+length+random.IntN(200)
		}
		l.t = must(doubleType.Indexed(l.lens, l.displs))
		return l
	}
	for _, l := range []layout{
		strided("tile", 64, side), strided("narrow", 10, side/2), strided("triples", 3, 40), strided("column", 1, 16),
		listed("elements", 1), listed("short", 4), listed("ragged", 40),
	} {
		data, size := func(mem []float64) Data { return Data{BytesData(BytesOf(mem)).Ptr, Shape{l.t, 1}} }, l.t.Size()
		for _, m := range []struct {
			name string
			move func(mem []float64)
		}{
			{"get", func(mem []float64) { data(mem).Pack(BytesOf(packed)[:size], 0) }},
			{"get-loop", func(mem []float64) { getByHand(packed, mem, l.lens, l.displs) }},
			{"sum", func(mem []float64) { data(mem).Apply(kernel.Sum, BytesOf(packed)[:size], 0) }},
			{"sum-loop", func(mem []float64) { sumByHand(mem, packed, l.lens, l.displs) }},
		} {
			for i, places := range []int{1, len(matrix) - l.t.span()/8} {
				b.Run(l.name+"/"+m.name+"/"+[]string{"hot", "cold"}[i], func(b *testing.B) {
					for b.Loop() {
						m.move(matrix[random.IntN(places):])
					}
				})
			}
		}
	}
}

func getByHand(packed, mem []float64, lens, displs []int) {
	if len(displs) == len(packed) {
		for i, displ := range displs {
			packed[i] = mem[displ]
		}
		return
	}
	for i, displ := range displs {
		packed = packed[copy(packed, mem[displ:][:lens[i]]):]
	}
}

func sumByHand(mem, packed []float64, lens, displs []int) {
	if len(displs) == len(packed) {
		for i, displ := range displs {
			mem[displ] += packed[i]
		}
		return
	}
	for i, displ := range displs {
		run := mem[displ:][:lens[i]]
		for j, operand := range packed[:len(run)] {
			run[j] += operand
		}
		packed = packed[len(run):]
	}
}
