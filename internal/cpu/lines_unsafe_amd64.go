package cpu

import "unsafe"

// WillReadLines starts to fetch the cache lines of size bytes at p. Size is positive.
//
//go:noescape
func WillReadLines(p unsafe.Pointer, size int)

// WillWriteLines is WillReadLines for bytes that are about to be written.
//
//go:noescape
func WillWriteLines(p unsafe.Pointer, size int)
