package layout

import (
	"unsafe"

	"github.com/oriel-rma/oriel/internal/errs"
)

// A buffer in a GPU's memory has a poisoned type, which hides the true one. So every
// call refuses it, at no cost to any fast path, unless the call asks [Buffer.OnDevice].

// device is what such a type hides.
type device struct {
	owner any
	items *Type
}

var errOnDevice = errs.New(errs.Buffer, "the buffer is device memory, and this call needs host memory; copy it to a Go slice first")

// DeviceType is the type of a DeviceBuffer that holds items of t. Owner is the allocation that it lies in.
func DeviceType(owner any, t *Type) *Type {
	hidden := poisoned(t.String(), errOnDevice)
	hidden.device = &device{owner, t}
	return hidden
}

// DeviceBuffer is size bytes of device memory, as count items of a type from DeviceType.
func DeviceBuffer(address uintptr, size, count int, t *Type) Buffer {
	return Buffer{unsafe.Add(nil, address), -size, count, t}
}

// DeviceBytes is size bytes of device memory, for a port that can tell it from host memory.
func DeviceBytes(address uintptr, size int) Data {
	return BytesAt(unsafe.Add(nil, address), size)
}

// OnDevice returns the owner of a DeviceBuffer, and the buffer with its true
// type, whose memory the CPU must not touch. For any other it returns nil and b.
func (b Buffer) OnDevice() (owner any, _ Buffer) {
	if b.t == nil || b.t.device == nil {
		return nil, b
	}
	return b.t.device.owner, Buffer{ptr: b.ptr, room: b.room}.As(b.count, b.t.device.items)
}

// Address is that of d's lowest byte.
func (d Data) Address() uintptr { return uintptr(d.Ptr) }
