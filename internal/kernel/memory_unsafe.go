package kernel

import (
	"unsafe"

	"github.com/oriel-rma/oriel/internal/cpu"
)

// The code here relies on a little-endian CPU that allows misaligned access: see internal/assumptions.

// Load reads size bytes (1, 2, 4, 8 or 16) at any alignment, not atomically.
func Load(p unsafe.Pointer, size int) Word {
	switch { //nolint:staticcheck // The common size comes first, where a switch on size would search.
	case size == 8:
		return Word{Lo: *(*uint64)(p)}
	case size == 4:
		return Word{Lo: uint64(*(*uint32)(p))}
	case size == 2:
		return Word{Lo: uint64(*(*uint16)(p))}
	case size == 1:
		return Word{Lo: uint64(*(*uint8)(p))}
	}
	return *(*Word)(p)
}

// Store writes size bytes (1, 2, 4, 8 or 16) at any alignment, not atomically.
func Store(p unsafe.Pointer, size int, w Word) {
	switch { //nolint:staticcheck // As in Load.
	case size == 8:
		*(*uint64)(p) = w.Lo
	case size == 4:
		*(*uint32)(p) = uint32(w.Lo)
	case size == 2:
		*(*uint16)(p) = uint16(w.Lo)
	case size == 1:
		*(*uint8)(p) = uint8(w.Lo)
	default:
		*(*Word)(p) = w
	}
}

// operands views the n bytes at each of dst, a and b as elements of type T. They may span objects that touch.
//
//go:nocheckptr
func operands[T any](dst, a, b *byte, n int) (_, _, _ []T) {
	count := uintptr(n) / unsafe.Sizeof(*new(T))
	return unsafe.Slice((*T)(unsafe.Pointer(dst)), count),
		unsafe.Slice((*T)(unsafe.Pointer(a)), count),
		unsafe.Slice((*T)(unsafe.Pointer(b)), count)
}

// view reads the first bytes of *p as a T.
func view[T, From any](p *From) T { return *(*T)(unsafe.Pointer(p)) }

// noEscape hides p from escape analysis, which assumes that a call through a
// func value keeps its arguments. The assembly loops keep nothing.
func noEscape(p *byte) *byte {
	address := uintptr(unsafe.Pointer(p))
	return *(**byte)(unsafe.Pointer(&address))
}

// Move copies n bytes, which may overlap, and may span objects that touch.
//
//go:nocheckptr
func Move(dst, src unsafe.Pointer, n int) {
	if n == 8 {
		*(*uint64)(dst) = *(*uint64)(src)
	} else {
		moveBytes(dst, src, n)
	}
}

//go:nocheckptr
func moveBytes(dst, src unsafe.Pointer, n int) {
	switch to, from := unsafe.Slice((*byte)(dst), n), unsafe.Slice((*byte)(src), n); {
	case n == 4:
		*(*uint32)(dst) = *(*uint32)(src)
	case n < cpu.Large:
		copy(to, from)
	default:
		cpu.CopyLarge(to, from)
	}
}
