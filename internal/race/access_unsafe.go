package race

import "unsafe"

// Token is where the detector keeps a goroutine's clock, for another to take up. It has a size, so that each has an address.
type Token struct{ _ uint64 }

// Access is one that Replay shows the detector.
type Access struct {
	At             unsafe.Pointer
	Size           int
	Writes, Atomic bool
	After          []*Token

	Raced bool
}

// Copy copies size bytes that don't overlap, unseen by the detector. It stores each aligned element of dst in one piece.
//
//go:norace
//go:nocheckptr
func Copy(dst, src unsafe.Pointer, size int) {
	for done := 0; done < size; {
		to, from := unsafe.Add(dst, done), unsafe.Add(src, done)
		switch left := size - done; {
		case left >= 8 && uintptr(to)%8 == 0:
			*(*uint64)(to), done = *(*uint64)(from), done+8
		case left >= 4 && uintptr(to)%4 == 0:
			*(*uint32)(to), done = *(*uint32)(from), done+4
		case left >= 2 && uintptr(to)%2 == 0:
			*(*uint16)(to), done = *(*uint16)(from), done+2
		default:
			*(*byte)(to), done = *(*byte)(from), done+1
		}
	}
}
