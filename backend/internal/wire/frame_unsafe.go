package wire

import "unsafe"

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

// addressOf is where p begins, for kernel.Move, which copies a word without a call.
func addressOf(p []byte) unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(p)) }
