package layout

import "unsafe"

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
			copy(bytesAt(unsafe.Add(dst, i*dstStride), length), bytesAt(unsafe.Add(src, i*srcStride), length))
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
		*(*W)(unsafe.Add(dst, dstStride)) = *(*W)(unsafe.Add(src, srcStride))
		*(*W)(unsafe.Add(dst, 2*dstStride)) = *(*W)(unsafe.Add(src, 2*srcStride))
		*(*W)(unsafe.Add(dst, 3*dstStride)) = *(*W)(unsafe.Add(src, 3*srcStride))
		dst, src = unsafe.Add(dst, 4*dstStride), unsafe.Add(src, 4*srcStride)
	}
	for i := range count {
		*(*W)(unsafe.Add(dst, i*dstStride)) = *(*W)(unsafe.Add(src, i*srcStride))
	}
}
