package epoch

import (
	"fmt"
	"strings"
)

// LockType says whom a lock keeps out.
type LockType int

// An Exclusive lock keeps out every other; a Shared one only exclusive locks.
const (
	Exclusive LockType = iota + 1
	Shared
)

// Assert is a set of MPI_MODE_* promises.
type Assert int

// The promises. A program that makes none is always correct.
const (
	NoCheck   Assert = 1 << iota // Lock, LockAll: no conflicting lock is held or wanted. Post, Start: the Post comes first
	NoStore                      // Fence, Post: this rank has not stored to its window since it last synchronised
	NoPut                        // Fence, Post: nobody puts or accumulates to this rank in the coming epoch
	NoPrecede                    // Fence: it completes no operation; all ranks or none say so
	NoSucceed                    // Fence: no operation follows it; all ranks or none say so
)

// String is the names of the promises, joined by "|".
func (a Assert) String() string {
	var names []string
	for i, name := range []string{"NoCheck", "NoStore", "NoPut", "NoPrecede", "NoSucceed"} {
		if a&(1<<i) != 0 {
			names = append(names, name)
			a &^= 1 << i
		}
	}
	if a != 0 || names == nil {
		names = append(names, fmt.Sprintf("%#x", int(a)))
	}
	return strings.Join(names, "|")
}
