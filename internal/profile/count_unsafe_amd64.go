package profile

import "unsafe"

// count is countPortable for its caller's frame, in half of the instructions. It loads the counter from recent, which lets Count be inlined.
//
//go:noescape
func count(recent unsafe.Pointer, size int) (at Frame, counted bool)
