package wire

import (
	"unsafe"

	"github.com/oriel-rma/oriel/backend/internal/memory"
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

// update applies an atomic frame that has been checked to the element at p.
func (c *conn) update(h *header, guards memory.Guards, p unsafe.Pointer) error {
	k, operand := kernel.Kind(h.shape), kernel.Word{Lo: uint64(h.skip)}
	if h.op != kernel.CompareSwap {
		operand.Hi = uint64(h.count)
	}
	old, err := c.e.config.AtomicContext.Update(guards, p, h.op, k, operand, uint64(h.count))
	if err == nil && h.flags&wantsReply != 0 {
		copySmall(c.frame(&header{kind: replyFrame, id: h.id, length: uint32(k.Size())}), wordBytes(&old)[:k.Size()])
	}
	return err
}
