//go:build !amd64 && !arm64

package caller

// ThisFrame has nothing to give where Go keeps no frame pointers.
func ThisFrame() (f *Frame, goroutine uintptr) { return nil, 0 }
