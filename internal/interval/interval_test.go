package interval

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// The tests of the attachment table and of the checker's accesses hold its answers against models.

func depth[T any](t *Tree[T]) int {
	if t == nil {
		return 0
	}
	return 1 + max(depth(t.left), depth(t.right))
}

func TestEntriesInOrderMakeAShallowTree(t *testing.T) {
	var apart, together *Tree[bool]
	for i := range 1 << 12 {
		apart = apart.With(Entry[bool]{Start: 64 * i, End: 64*i + 8})
		together = together.With(Entry[bool]{End: 8, ID: uint64(i)})
	}
	assert.Less(t, max(depth(apart), depth(together)), 4*12)
}

func TestAnOlderTreeStaysAsItWas(t *testing.T) {
	old := (*Tree[string])(nil).With(Entry[string]{0, 8, 0, "a"}).With(Entry[string]{8, 16, 0, "b"})
	changed := old.Without(0, 0).With(Entry[string]{16, 24, 0, "c"})
	assert.Equal(t, "a", old.Overlapping(7, 8).Value)
	assert.Nil(t, old.Overlapping(16, 17))
	assert.Nil(t, changed.Overlapping(7, 8))
	assert.Equal(t, "c", changed.Overlapping(16, 17).Value)
}
