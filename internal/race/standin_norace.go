//go:build !race

package race

// Release leaves in t all that the calling goroutine has done, in place of what t held.
func (*Token) Release() {}

// Extend is Release, but keeps what t held.
func (*Token) Extend() {}

// Reports is how many races the detector has reported in this process.
func Reports() int { return 0 }

// HideAtomics calls f, whose atomics the detector does not see.
func HideAtomics(f func()) { f() }

// Replay shows the detector the accesses, in order, as those of a goroutine that follows nothing but their tokens.
func Replay([]Access, *Token) {}
