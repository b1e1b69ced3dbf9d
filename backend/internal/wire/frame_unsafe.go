package wire

import (
	"unsafe"

	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/layout"
)

var _ [headerSize]byte = [unsafe.Sizeof(header{})]byte{}

func (h *header) bytes() *[headerSize]byte { return (*[headerSize]byte)(unsafe.Pointer(h)) }

func wordBytes(w *kernel.Word) []byte { return (*[16]byte)(unsafe.Pointer(w))[:] }

func elementAt(p unsafe.Pointer, k kernel.Kind) layout.Data {
	return layout.Data{Ptr: p, Shape: layout.Shape{Type: layout.Basic(k), Count: 1}}
}
