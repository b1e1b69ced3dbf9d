//go:build !amd64

package cpu

// CanStream reports whether Stream differs from copy.
const CanStream = false

// Stream is copy.
func Stream(dst, src []byte) { copy(dst, src) }

// CopyLarge is copy.
func CopyLarge(dst, src []byte) { copy(dst, src) }
