package shmembridge

import "unsafe"

// Symmetric memory is never on a stack, so its address is stable. Any other address is only ever refused.

func addressOf[T any](p *T) uintptr { return uintptr(unsafe.Pointer(p)) }

func addressOfSlice[T any](s []T) uintptr { return addressOf(unsafe.SliceData(s)) }

func pointerTo(mem []byte) unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(mem)) }

func sizeOf[T any]() int {
	var element *T
	return int(unsafe.Sizeof(*element))
}

func alignOf[T any]() int {
	var element *T
	return int(unsafe.Alignof(*element))
}

// bytesOfValue is the memory at p, which must hold no pointers.
func bytesOfValue[T any](p *T) []byte { return unsafe.Slice((*byte)(unsafe.Pointer(p)), sizeOf[T]()) }

// peek reads the element of 1, 2, 4 or 8 bytes at offset with one load, while others may be writing it.
//
//go:norace
func peek(mem []byte, offset, size int) uint64 {
	switch p := unsafe.Pointer(&mem[offset]); size {
	case 8:
		return *(*uint64)(p)
	case 4:
		return uint64(*(*uint32)(p))
	case 2:
		return uint64(*(*uint16)(p))
	default:
		return uint64(*(*uint8)(p))
	}
}
