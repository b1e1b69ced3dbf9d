package layout

import (
	"unsafe"

	"github.com/oriel-rma/oriel/internal/kernel"
)

// Data is memory that is known to hold its Shape. The zero Data is empty.
//
// It may span Go objects that touch, as in a dynamic window. That is why its
// code is exempt from checkptr; the race detector still sees each access.
type Data struct {
	// Ptr is the lowest byte touched, not the origin, which may lie outside the memory.
	Ptr unsafe.Pointer
	Shape
}

// BytesData is b as Data.
func BytesData(b []byte) Data {
	return Data{unsafe.Pointer(unsafe.SliceData(b)), Shape{byteType, len(b)}}
}

// BytesAt is size bytes at p as Data.
func BytesAt(p unsafe.Pointer, size int) Data { return Data{p, Shape{byteType, size}} }

// Contiguous returns d's memory, if that is its packed form.
//
//go:nocheckptr
func (d Data) Contiguous() ([]byte, bool) {
	if d.Type == nil {
		return nil, true
	}
	if d.Count > d.Type.oneRunUpTo {
		return nil, false
	}
	return unsafe.Slice((*byte)(d.Ptr), d.Count*d.Type.size), true
}

// Pack fills dst with packed bytes skip..skip+len(dst).
func (d Data) Pack(dst []byte, skip int) {
	if mem, ok := d.Contiguous(); ok {
		copy(dst, mem[skip:][:len(dst)])
		return
	}
	packed, done := unsafe.Pointer(unsafe.SliceData(dst)), 0
	d.walk(skip, len(dst), func(s strip) bool {
		if s.isOneRun() {
			kernel.Move(at(packed, done), at(d.Ptr, s.off), s.length)
		} else {
			move(s.packedAt(at(packed, done)), s.in(d.Ptr), s.length, s.count)
		}
		done += s.length * s.count
		return true
	})
}

// Unpack stores src as packed bytes skip..skip+len(src).
func (d Data) Unpack(src []byte, skip int) {
	if mem, ok := d.Contiguous(); ok {
		copy(mem[skip:][:len(src)], src)
		return
	}
	packed, done := unsafe.Pointer(unsafe.SliceData(src)), 0
	d.walk(skip, len(src), func(s strip) bool {
		if s.isOneRun() {
			kernel.Move(at(d.Ptr, s.off), at(packed, done), s.length)
		} else {
			move(s.in(d.Ptr), s.packedAt(at(packed, done)), s.length, s.count)
		}
		done += s.length * s.count
		return true
	})
}

// Apply is Unpack that combines, as kernel.Apply does. Both skip and src are whole elements.
func (d Data) Apply(op kernel.Op, src []byte, skip int) {
	k := d.Type.Kind()
	switch mem, ok := d.Contiguous(); {
	case op == kernel.NoOp:
	case ok:
		kernel.Apply(op, k, mem[skip:][:len(src)], src)
	case op == kernel.Replace:
		d.Unpack(src, skip)
	default:
		packed, done := unsafe.Pointer(unsafe.SliceData(src)), 0
		d.walk(skip, len(src), func(s strip) bool {
			if s.isOneRun() {
				kernel.Apply(op, k, bytesAt(at(d.Ptr, s.off), s.length), src[done:])
			} else {
				s.apply(op, k, d.Ptr, at(packed, done))
			}
			done += s.length * s.count
			return true
		})
	}
}

// Copy copies the first n packed bytes of src to dst. The two may overlap only
// if both are contiguous.
func Copy(dst, src Data, n int) {
	if from, ok := src.Contiguous(); ok {
		dst.Unpack(from[:n], 0)
	} else if to, ok := dst.Contiguous(); ok {
		src.Pack(to[:n], 0)
	} else if !copyLikeStrips(dst, src, n) {
		copyScattered(dst, src, n)
	}
}

// copyLikeStrips copies, and reports true, if both sides are strips with runs of one length.
func copyLikeStrips(dst, src Data, n int) bool {
	to, toOK := dst.asStrip()
	from, fromOK := src.asStrip()
	if !toOK || !fromOK || to.length != from.length || n <= 0 || n%to.length != 0 || n > min(dst.Bytes(), src.Bytes()) {
		return false
	}
	move(to.in(dst.Ptr), from.in(src.Ptr), to.length, n/to.length)
	return true
}

// copyScattered seeks in dst once for each run of src, if those runs are long.
// Short runs go faster through a buffer that stays in the cache.
func copyScattered(dst, src Data, n int) {
	const longRun = 256
	done := 0
	if src.Type.size/src.Type.runs() >= longRun {
		src.Runs(0, n, func(off, length int) bool {
			dst.Unpack(bytesAt(at(src.Ptr, off), length), done)
			done += length
			return true
		})
		return
	}
	var buffer [2048]byte
	for ; done < n; done += len(buffer) {
		part := buffer[:min(n-done, len(buffer))]
		src.Pack(part, done)
		dst.Unpack(part, done)
	}
}
