package shm

import "unsafe"

// Address is where mem starts. Only for memory that is not on a stack is it stable.
func Address(mem []byte) int { return int(uintptr(unsafe.Pointer(unsafe.SliceData(mem)))) }

// SizeOf is the bytes of n values of T.
func SizeOf[T any](n int) int {
	var zero T
	return n * int(unsafe.Sizeof(zero))
}

// Carve returns n values of the pointer-free type T at the start of mem, and the rest of mem.
func Carve[T any](mem []byte, n int) ([]T, []byte) {
	rest := mem[SizeOf[T](n):]
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(mem))), n), rest
}

// Cut is mem[offset:offset+size], except that an empty result too starts at offset, which must be within mem.
func Cut(mem []byte, offset, size int) []byte {
	return unsafe.Slice(&mem[offset:][:max(size, 1)][0], size)
}
