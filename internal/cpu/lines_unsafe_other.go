//go:build !amd64

package cpu

import "unsafe"

// WillReadLines starts to fetch the cache lines of size bytes at p, where we have measured a gain.
func WillReadLines(unsafe.Pointer, int) {}

// WillWriteLines is WillReadLines for bytes that are about to be written.
func WillWriteLines(unsafe.Pointer, int) {}
