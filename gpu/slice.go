package gpu

import (
	"fmt"

	"github.com/oriel-rma/oriel/gpu/internal/symmetric"
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/mpi"
)

// Slice is elements of a symmetric object in device memory. It is a handle: Go code can't
// load or store them, and copies them with CopyFrom and CopyTo. The zero Slice is empty.
type Slice[T any] struct{ span }

// span is a Slice of any type.
type span struct {
	*object
	offset, size int // in bytes
	count        int
}

// object is what the slices of one Malloc share.
type object struct {
	memory  *symmetric.Object
	owner   *PE
	element *layout.Type
	hidden  *layout.Type // the element's type in a Buffer
	count   int
}

// Malloc is collective. It returns a symmetric object of n zeroed elements, aligned to 256 bytes. T may be any
// type without pointers. Sizes that differ between PEs give ErrSize, and a GPU that has no room gives ErrNoMem.
func Malloc[T any](p *PE, n int) (s Slice[T], err error) {
	err = p.collective("Malloc", func() error {
		size, localErr := layout.SizeOf[T](n)
		memory, err := p.heap.Malloc(size, localErr)
		if err == nil && memory != nil {
			element := layout.Of[T]()
			s.span = span{&object{memory, p, element, layout.DeviceType(memory, element), n}, 0, size, n}
		}
		return err
	})
	return s, err
}

// Free is collective. It gives back an object, which must be whole, as Malloc returned it, and which no goroutine may still be using.
func Free[T any](p *PE, s Slice[T]) error {
	return p.collective("Free", func() error {
		switch {
		case s.object == nil:
			return p.heap.Free(nil, nil)
		case s.count != s.object.count:
			return p.heap.Free(nil, errs.New(errs.Buffer, "the slice is %d of an object's %d elements; give Free what Malloc returned", s.count, s.object.count))
		}
		return p.heap.Free(s.memory, nil)
	})
}

// Len is the number of elements.
func (s Slice[T]) Len() int { return s.count }

// Slice is the elements from low up to high. Like s[low:high], it panics if they are not in s.
func (s Slice[T]) Slice(low, high int) Slice[T] {
	if low < 0 || high < low || high > s.count {
		panic(fmt.Sprintf("gpu: slice bounds [%d:%d] are out of range for a length of %d", low, high, s.count))
	}
	each := s.size / max(s.count, 1)
	return Slice[T]{span{s.object, s.offset + low*each, (high - low) * each, high - low}}
}

// At is element i alone, as atomics and signals take it.
func (s Slice[T]) At(i int) Slice[T] { return s.Slice(i, i+1) }

// Buf is s for win.Create, and for the puts, gets and accumulates of a window made so. Every other call refuses it with ErrBuffer.
func (s Slice[T]) Buf() mpi.Buffer {
	if s.object == nil {
		return mpi.Buffer{}
	}
	return mpi.Buffer(layout.DeviceBuffer(s.address(), s.size, s.count, s.hidden))
}

// CopyFrom copies all of host to the start of this PE's copy of s.
func (s Slice[T]) CopyFrom(host []T) error { return s.copy("CopyFrom", layout.BytesOf(host), put) }

// CopyTo fills host from the start of this PE's copy of s.
func (s Slice[T]) CopyTo(host []T) error { return s.copy("CopyTo", layout.BytesOf(host), get) }

func (s span) copy(call string, host []byte, way direction) error {
	if s.object == nil {
		return (*PE)(nil).fail(call, s.checkRoom(len(host)))
	}
	return s.owner.fail(call, s.owner.transfer(s, layout.BytesData(host), s.owner.MyPE(), way))
}

func (s span) address() uintptr { return s.memory.Address() + uintptr(s.offset) }

// check says why p can't use s, if it can't.
func (s span) check(p *PE) error {
	if s.object == nil {
		return nil
	}
	return s.memory.Check(p.heap)
}

func (s span) checkRoom(size int) error {
	if size > s.size {
		return errs.New(errs.RMARange, "the transfer spans %d bytes, but the symmetric slice has only %d", size, s.size)
	}
	return nil
}
