//go:build amd64 || arm64

package caller

// callersFrame returns its caller's frame pointer.
func callersFrame() *frame
