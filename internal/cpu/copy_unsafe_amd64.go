package cpu

import (
	"unsafe"

	"golang.org/x/sys/cpu"

	"github.com/oriel-rma/oriel/internal/race"
)

// CanStream reports whether Stream differs from copy.
const CanStream = true

// Stream is copy, with stores that go to memory and not to this core's cache. They
// are ordered before later stores. Dst starts on a cache line, and is at least as long as src.
func Stream(dst, src []byte) {
	lines := len(src) &^ 63
	if lines > 0 {
		streamLines(&dst[:lines][0], &src[0], lines)
	}
	copy(dst[lines:], src[lines:])
}

// CopyLarge is copy for slices of one length, which is at least Large. From there on Go's own takes
// a string instruction, which is slow to start on memory that misses the cache. From 1 MiB on it goes
// round the cache, and is a fifth slower while the data would fit.
// Where the data may or may not fit, half goes each way at once, which is as fast as the better of the two.
func CopyLarge(dst, src []byte) {
	const fitsCache, mayFitCache = 4 << 20, 32 << 20
	to, from, size := uintptr(unsafe.Pointer(&dst[0])), uintptr(unsafe.Pointer(&src[0])), uintptr(len(src))
	if race.Enabled || !cpu.X86.HasAVX || size > mayFitCache || to-from < size || from-to < size {
		copy(dst, src)
		return
	}
	head := copy(dst[:-to%64], src)
	lines := (len(src) - head) &^ 127
	switch d, s := &dst[head:][:lines][0], &src[head]; {
	case size > fitsCache:
		streamHalf(d, s, lines)
	case cpu.X86.HasAVX512F:
		cacheLinesAVX512(d, s, lines)
	default:
		cacheLines(d, s, lines)
	}
	if done := head + lines; done < len(src) {
		copy(dst[done:], src[done:])
	}
}

//go:noescape
func cacheLines(dst, src *byte, size int)

//go:noescape
func cacheLinesAVX512(dst, src *byte, size int)

//go:noescape
func streamHalf(dst, src *byte, size int)

//go:noescape
func streamLines(dst, src *byte, size int)
