package layout

import (
	"unsafe"

	"github.com/oriel-rma/oriel/internal/kernel"
)

// ToWord is a pointer-free value of at most 16 bytes as a word. Any larger one gives zero.
func ToWord[T any](value T) (w kernel.Word) {
	switch p := unsafe.Pointer(&value); unsafe.Sizeof(value) {
	case 8:
		w.Lo = *(*uint64)(p)
	case 4:
		w.Lo = uint64(*(*uint32)(p))
	default:
		if unsafe.Sizeof(value) <= unsafe.Sizeof(w) {
			return smallToWord(p, int(unsafe.Sizeof(value)))
		}
	}
	return w
}

func smallToWord(p unsafe.Pointer, size int) (w kernel.Word) {
	copy((*[16]byte)(unsafe.Pointer(&w))[:], bytesAt(p, size))
	return w
}

// FromWord undoes ToWord. For a T that holds pointers, w must be zero.
func FromWord[T any](w kernel.Word) (value T) {
	if unsafe.Sizeof(value) <= unsafe.Sizeof(w) {
		value = *(*T)(unsafe.Pointer(&w))
	}
	return value
}
