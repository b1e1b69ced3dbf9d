package layout

import (
	"math/bits"
	"unsafe"

	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/kernel"
)

// Buffer is a program's memory with a shape. Making one never fails: Data
// reports what is wrong with it. The zero Buffer is empty.
//
// It has four one-word fields because the compiler keeps no more in registers.
type Buffer struct {
	ptr unsafe.Pointer
	// room is the memory's length if the type is dense and count items fit, and
	// otherwise that length negated. So a positive room needs no more checks.
	room  int
	count int
	t     *Type
}

var (
	byteType    = Basic(kernel.Uint8)
	inPlaceType = poisoned("InPlace", errs.New(errs.Buffer, "InPlace is not allowed here; give a buffer with memory"))
)

// SliceOf is the elements of s.
func SliceOf[T any](s []T) Buffer {
	t := lookUp((*T)(nil), recall)
	return Buffer{unsafe.Pointer(unsafe.SliceData(s)), len(s) * t.room, len(s), t.to}
}

// ValueOf is the one element at p.
func ValueOf[T any](p *T) Buffer {
	t := lookUp((*T)(nil), recall)
	return Buffer{unsafe.Pointer(p), t.room, 1, t.to}
}

// InPlace is MPI_IN_PLACE.
func InPlace() Buffer { return Buffer{t: inPlaceType} }

// IsInPlace reports whether b came from InPlace.
func (b Buffer) IsInPlace() bool { return b.t == inPlaceType }

// length is the bytes of b's memory.
func (b Buffer) length() int { return max(b.room, -b.room) }

// As is the same memory as count items of t. A poisoned buffer stays poisoned.
func (b Buffer) As(count int, t *Type) Buffer {
	if t == nil {
		t = noType
	}
	if b.t != nil && b.t.err != nil {
		if b.t.device != nil {
			b.count, b.t = count, DeviceType(b.t.device.owner, t)
		}
		return b
	}
	room := b.length()
	over, bytes := bits.Mul(uint(count), uint(t.size))             // A negative count is tested below.
	if !t.dense || count <= 0 || over != 0 || bytes > uint(room) { // A length is not negative.
		room = -room
	}
	return Buffer{b.ptr, room, count, t}
}

// Items is count of b's items, from item first on. Data checks them against
// b's memory, not against b's count.
func (b Buffer) Items(first, count int) Buffer {
	t := b.Shape().Type
	if count <= 0 || t.size == 0 || b.ptr == nil {
		return b.As(count, t)
	}
	var c checked
	off := c.mul(first, t.extent)
	lo, hi, err := Shape{t, count}.Bounds()
	if rest := b.length() - off; err == nil && !c.overflow && off >= 0 && lo >= 0 && hi <= rest {
		return Buffer{ptr: at(b.ptr, off), room: rest}.As(count, t)
	}
	// The items reach before their own origin, or outside the memory. Moving the
	// type instead of the pointer keeps all of the memory for Data to check against.
	moved, err := t.shift(&c, off).seal(&c, t.name)
	if err != nil {
		moved = poisoned(t.name, errs.New(errs.Count, "the offset of item %d of %v overflows; it must fit an int", first, t))
	}
	return b.As(count, moved)
}

// Shape is b's type and count, unchecked. That of the zero Buffer is 0 bytes.
func (b Buffer) Shape() Shape {
	if b.t == nil {
		return Shape{Type: byteType}
	}
	return Shape{b.t, b.count}
}

// Dense is the fast path of Data: ok only if b is valid, not empty and of a dense type.
func (b Buffer) Dense() (d Data, ok bool) {
	return Data{b.ptr, Shape{b.t, b.count}}, b.room > 0 && b.ptr != nil
}

// Element is where b's one element is, and its kind, if b is Dense and one item of a basic type; or else Mixed.
func (b Buffer) Element() (unsafe.Pointer, kernel.Kind) {
	if b.room <= 0 || b.ptr == nil || b.count != 1 || !b.t.basic {
		return nil, kernel.Mixed
	}
	return b.ptr, b.t.kind
}

// Data checks b's type and count, and that its layout lies within its memory.
func (b Buffer) Data() (Data, error) {
	if d, ok := b.Dense(); ok || b.t == nil {
		return d, nil
	}
	if err := b.checkMemory(); err != nil {
		return Data{}, err
	}
	shape := Shape{b.t, b.count}
	lo, hi, err := shape.Bounds()
	if err != nil {
		return Data{}, err
	}
	if lo < 0 || hi > b.length() {
		return Data{}, errs.New(errs.Buffer, "%d items of %v touch bytes %d..%d, outside their buffer of %d bytes",
			b.count, b.t, lo, hi, b.length())
	}
	return Data{at(b.ptr, lo), shape}, nil
}

// Memory is all of the memory that b was made from, whatever its shape.
func (b Buffer) Memory() ([]byte, error) {
	if err := b.checkMemory(); err != nil {
		return nil, err
	}
	return bytesAt(b.ptr, b.length()), nil
}

func (b Buffer) checkMemory() error {
	if b.t != nil && b.t.err != nil {
		return b.t.err
	}
	if b.ptr == nil && b.length() > 0 {
		return errs.New(errs.Buffer, "the buffer was made from a nil pointer; it must point to a variable")
	}
	return nil
}

// escape is never written: the compiler only has to believe that it may be.
var escape struct {
	wanted bool
	sink   unsafe.Pointer
}

// Address is where b's memory starts. It forces that memory to the heap, since a stack may move.
func (b Buffer) Address() int {
	if escape.wanted {
		escape.sink = b.ptr
	}
	return int(uintptr(b.ptr)) // User addresses are below 1<<63.
}
