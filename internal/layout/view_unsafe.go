package layout

import (
	"unsafe"

	"github.com/oriel-rma/oriel/internal/errs"
)

// View is mem as whole elements of T, without a copy. It panics with an error
// of mpi.View if T holds pointers or mem is misaligned for T.
//
//go:nocheckptr
func View[T any](mem []byte) []T {
	var element *T
	size, align := unsafe.Sizeof(*element), unsafe.Alignof(*element)
	first := unsafe.Pointer(unsafe.SliceData(mem))
	t := Of[T]()
	if t.err != nil || len(mem) > 0 && uintptr(first)%align != 0 {
		panic(viewError(t, uintptr(first), align))
	}
	if size == 0 || uintptr(len(mem)) < size {
		return nil
	}
	return unsafe.Slice((*T)(first), uintptr(len(mem))/size)
}

func viewError(t *Type, address, align uintptr) error {
	err := t.err
	if err == nil {
		err = errs.New(errs.Buffer, "the memory at %#x is misaligned for %v; its address must be a multiple of %d",
			address, t, align)
	}
	return errs.In("mpi.View", errs.NoRank, nil, err)
}

// BytesOf is the memory of s, padding included. T must hold no pointers.
func BytesOf[T any](s []T) []byte {
	return bytesAt(unsafe.Pointer(unsafe.SliceData(s)), len(s)*int(unsafe.Sizeof(s[0])))
}
