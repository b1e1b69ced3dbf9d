//go:build amd64 || arm64

package caller

// ThisFrame returns its caller's frame, and a number that no other live goroutine has.
func ThisFrame() (f *Frame, goroutine uintptr)
