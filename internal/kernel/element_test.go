package kernel

import (
	"bytes"
	"slices"
	"sync"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLoadAndStore(t *testing.T) {
	data := []byte("0123456789abcdef")
	for _, size := range []int{1, 2, 4, 8, 16} {
		for offset := range 16 {
			element, intact := placed(make([]byte, size), offset)
			Store(unsafe.Pointer(&element[0]), size, wordOf(data))
			assert.Equal(t, data[:size], element)
			assert.True(t, intact())
			assert.Equal(t, wordOf(data[:size]), Load(unsafe.Pointer(&element[0]), size))
		}
	}
}

func TestCanAtomic(t *testing.T) {
	line, _ := placed(make([]byte, 17), 0)
	for k := range NumKinds + 1 {
		for offset := range line {
			want := (k.Size() == 4 || k.Size() == 8) && offset%k.Size() == 0
			assert.Equal(t, want, CanAtomic(k, unsafe.Pointer(&line[offset])), "%v at %d", k, offset)
		}
	}
}

func TestSingleElementsMatchBulk(t *testing.T) {
	forEachOpAndKind(t, CompareSwap, func(t *testing.T, op Op, k Kind) {
		r := newRand()
		for i := range 100 {
			a, b := randomElements(r, op, k, 1), randomElements(r, op, k, 1)
			want, compare := slices.Clone(a), randomElements(r, op, k, 1)
			if i%3 == 0 {
				compare = a
			}
			if op != CompareSwap {
				Apply(op, k, want, b)
			} else if bytes.Equal(a, compare) {
				want = b
			}
			check := func(update func(Op, Kind, unsafe.Pointer, Word, uint64) Word, offset int) {
				got, intact := placed(a, offset)
				require.Equal(t, wordOf(a), update(op, k, unsafe.Pointer(&got[0]), wordOf(b), bitsOf(compare)))
				require.True(t, intact())
				if op <= Prod {
					want, got = sameNaNs(k, want), sameNaNs(k, got)
				}
				require.Equal(t, want, got, "%x and %x", a, b)
			}
			check(Update, i%16)
			if k.Size() == 4 || k.Size() == 8 {
				check(Atomic, k.Size())
			}
		}
	})
}

// Counting from many goroutines must hand out each number exactly once.
func TestContendedAtomics(t *testing.T) {
	const workers, rounds = 4, 5000
	for _, k := range []Kind{Int32, Uint64, Float32, Float64, Complex64} {
		encode := func(n int) Word {
			if k.IsInteger() {
				return Word{Lo: uint64(n)}
			}
			return wordOf(encodeFloat(partOf(k), float64(n)))
		}
		want := make([]uint64, workers*rounds+1)
		for n := range want {
			want[n] = encode(n).Lo
		}
		one := encode(1)
		for name, increment := range map[string]func(unsafe.Pointer) Word{
			"Sum": func(p unsafe.Pointer) Word { return Atomic(Sum, k, p, one, 0) },
			"CompareSwap": func(p unsafe.Pointer) Word {
				for {
					next := Atomic(NoOp, k, p, Word{}, 0)
					old := Update(Sum, k, unsafe.Pointer(&next), one, 0)
					if Atomic(CompareSwap, k, p, next, old.Lo) == old {
						return old
					}
				}
			},
		} {
			t.Run(name+"/"+k.String(), func(t *testing.T) {
				var counter uint64
				var wg sync.WaitGroup
				seen := make([]uint64, workers*rounds)
				for share := range slices.Chunk(seen, rounds) {
					wg.Go(func() {
						for i := range share {
							share[i] = increment(unsafe.Pointer(&counter)).Lo
						}
					})
				}
				wg.Wait()
				slices.Sort(seen)
				assert.True(t, slices.Equal(want, append(seen, counter)), "an update was lost")
			})
		}
	}
}

func BenchmarkAtomic(b *testing.B) {
	for _, k := range []Kind{Int64, Int32, Float64} {
		for _, op := range []Op{Sum, CompareSwap, Max} {
			b.Run(op.String()+"/"+k.String(), func(b *testing.B) {
				var word uint64
				for b.Loop() {
					Atomic(op, k, unsafe.Pointer(&word), Word{}, 0)
				}
			})
		}
	}
}

func TestKindOfSize(t *testing.T) {
	for size := 1; size <= 16; size *= 2 {
		assert.Equal(t, size, KindOfSize(size).Size())
	}
}
