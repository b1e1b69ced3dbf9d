package kernel

// A level is a family of SIMD instructions.
type level uint8

const (
	none level = iota
	neon
	avx2
	avx512
)

func (l level) String() string { return [...]string{"none", "neon", "avx2", "avx512"}[l] }

var best = detectLevel()

// Level names the SIMD instructions that this CPU offers the kernels:
// "avx512", "avx2", "neon" or "none". GODEBUG=cpu.avx512f=off, cpu.avx2=off
// and cpu.asimd=off lower it. Race builds run plain Go at any level.
func Level() string { return best.String() }

const (
	// minVectorBytes is the least that a loop takes.
	minVectorBytes = 32
	// pieceBytes bounds one call of a loop, as assembly cannot be preempted.
	pieceBytes = 256 << 10
)

// A loop is the assembly for one operation on one kind. It sets dst = a op b
// over n bytes, a whole number of elements and at least minVectorBytes.
type loop func(dst, a, b *byte, n int, useAVX512 bool)

// combineVectors is Combine at level l. If there is no loop for op and k, it
// does nothing and reports false.
func combineVectors(l level, op Op, k Kind, dst, a, b []byte) bool {
	run := loops[op][k]
	if run == nil || l == none {
		return false
	}
	for done, end := 0, len(dst)&-k.Size(); done < end; {
		n := end - done
		if n >= pieceBytes+minVectorBytes {
			n = pieceBytes
		}
		run(noEscape(&dst[done]), noEscape(&a[done]), noEscape(&b[done]), n, l == avx512)
		done += n
	}
	return true
}
