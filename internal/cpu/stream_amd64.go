package cpu

// CanStream reports whether Stream differs from copy.
const CanStream = true

// Stream is copy, with stores that go to memory and not to this core's cache. They
// are ordered before later stores. Dst starts on a cache line, and is at least as long as src.
func Stream(dst, src []byte) {
	lines := len(src) &^ 63
	if lines > 0 {
		streamLines(&dst[:lines][0], &src[0], lines)
	}
	copy(dst[lines:], src[lines:])
}

//go:noescape
func streamLines(dst, src *byte, size int)
