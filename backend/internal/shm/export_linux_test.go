package shm

// NewUnder is New for a rank whose /proc and /sys are under root.
func NewUnder(root string, space *Space, owner int) *Heap {
	return newHeap(space, owner, 0, readLimits(root), func() []limit { return readLimits(root) })
}

// Covers is covers.
var Covers = covers
