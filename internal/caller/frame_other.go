//go:build !amd64 && !arm64

package caller

// callersFrame has nothing to give where Go keeps no frame pointers.
func callersFrame() *frame { return nil }
