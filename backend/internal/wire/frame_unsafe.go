package wire

import (
	"unsafe"

	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/layout"
)

var _ [headerSize]byte = [unsafe.Sizeof(header{})]byte{}

func (h *header) bytes() *[headerSize]byte { return (*[headerSize]byte)(unsafe.Pointer(h)) }

// headerAt is the header that p begins with. It may be misaligned, which the CPUs that we run on allow.
func headerAt(p []byte) *header { return (*header)(unsafe.Pointer((*[headerSize]byte)(p))) }

func wordBytes(w *kernel.Word) []byte { return (*[16]byte)(unsafe.Pointer(w))[:] }

func elementAt(p unsafe.Pointer, k kernel.Kind) layout.Data {
	return layout.Data{Ptr: p, Shape: layout.Shape{Type: layout.Basic(k), Count: 1}}
}
