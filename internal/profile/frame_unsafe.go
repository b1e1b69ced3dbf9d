//go:build amd64 || arm64

package profile

import "unsafe"

// frame returns its caller's frame pointer, and a number that no other live goroutine has.
func frame() (fp unsafe.Pointer, goroutine uintptr)
