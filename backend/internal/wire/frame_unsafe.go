package wire

import (
	"unsafe"

	"github.com/oriel-rma/oriel/internal/kernel"
)

var _ [frameSize]byte = [unsafe.Sizeof(frame{})]byte{}

// as views f as one of its families.
func as[F family](f *frame) *F { return (*F)(unsafe.Pointer(f)) }

// frameAt is the frame that p begins with. It may be misaligned, which the CPUs that we run on allow.
func frameAt(p []byte) *frame { return (*frame)(unsafe.Pointer((*[frameSize]byte)(p))) }

// emit appends f to c's batch, and then its payload.
func emit[F family](c *conn, f F, payload ...byte) {
	added, room := c.addFrame(len(payload))
	*as[F](added) = f
	added.length = uint32(copy(room, payload))
}

func wordBytes(w *kernel.Word) []byte { return (*[16]byte)(unsafe.Pointer(w))[:] }

// move is copy, without its call for an empty payload or a word.
func move(dst, src []byte) {
	if len(src) == 8 {
		*(*[8]byte)(dst) = [8]byte(src)
	} else if len(src) > 0 {
		copy(dst, src)
	}
}
