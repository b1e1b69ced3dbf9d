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
	// The least that a narrow loop and a wide one take.
	minNarrowBytes = 32
	minWideBytes   = 64
	// pieceBytes bounds one call of a loop, as assembly cannot be preempted.
	pieceBytes = 256 << 10
)

// A loop is the assembly for one operation on one kind. It sets dst = a op b
// over n bytes, a whole number of elements.
type loop func(dst, a, b *byte, n int)

// In a loopTable, the wide loops are those of AVX-512.
type loopTable [NumOps][NumKinds]struct{ narrow, wide loop }

func (t *loopTable) add(op Op, narrow, wide loop, kinds ...Kind) {
	for _, k := range kinds {
		t[op][k].narrow, t[op][k].wide = narrow, wide
	}
}

// combineAt sets dst = a op b over n bytes with the instructions of level l,
// or in plain Go where l has no loop for op, k and n.
func combineAt(l level, op Op, k Kind, dst, a, b *byte, n int) {
	entry := &loops[op][k]
	if n < minNarrowBytes || l == none || entry.narrow == nil {
		combineScalars(op, k, dst, a, b, n)
		return
	}
	run := entry.narrow
	if l == avx512 && n >= minWideBytes {
		run = entry.wide
	}
	run(noEscape(dst), noEscape(a), noEscape(b), n&-k.Size())
}
