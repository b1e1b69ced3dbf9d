package layout

import "unsafe"

// at is unsafe.Add, which checkptr would stop at the end of p's object. It is a
// function because closures don't inherit the directive.
//
//go:nocheckptr
func at(p unsafe.Pointer, off int) unsafe.Pointer { return unsafe.Add(p, off) }

//go:nocheckptr
func bytesAt(p unsafe.Pointer, n int) []byte { return unsafe.Slice((*byte)(p), n) }

// move copies count runs of length bytes, with a stride on each side.
func move(dst, src unsafe.Pointer, dstStride, srcStride, length, count int) {
	switch length {
	case 1:
		moveWords[uint8](dst, src, dstStride, srcStride, count)
	case 2:
		moveWords[uint16](dst, src, dstStride, srcStride, count)
	case 4:
		moveWords[uint32](dst, src, dstStride, srcStride, count)
	case 8:
		moveWords[uint64](dst, src, dstStride, srcStride, count)
	case 16:
		moveWords[[16]byte](dst, src, dstStride, srcStride, count)
	default:
		for i := range count {
			copy(bytesAt(at(dst, i*dstStride), length), bytesAt(at(src, i*srcStride), length))
		}
	}
}

// moveWords steps its pointers only while a word remains, so that the garbage
// collector never sees one outside its object. Count is positive.
//
//go:nocheckptr
func moveWords[W any](dst, src unsafe.Pointer, dstStride, srcStride, count int) {
	for ; count > 4; count -= 4 {
		*(*W)(dst) = *(*W)(src)
		*(*W)(at(dst, dstStride)) = *(*W)(at(src, srcStride))
		*(*W)(at(dst, 2*dstStride)) = *(*W)(at(src, 2*srcStride))
		*(*W)(at(dst, 3*dstStride)) = *(*W)(at(src, 3*srcStride))
		dst, src = at(dst, 4*dstStride), at(src, 4*srcStride)
	}
	for i := range count {
		*(*W)(at(dst, i*dstStride)) = *(*W)(at(src, i*srcStride))
	}
}
