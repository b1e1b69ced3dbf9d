package coll

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestScratchGivesUpOnlyLargeBlocks(t *testing.T) {
	var s scratch
	call := func(size int) *byte {
		defer s.reset()
		return &s.take(size)[0]
	}
	small := call(keptScratch)
	runtime.GC()
	assert.Same(t, small, call(8))

	func() {
		large := call(2 * keptScratch)
		block := s.large.Value()
		if block != nil { // or else a collection has just taken it
			assert.Same(t, large, call(2*keptScratch))
		}
		runtime.KeepAlive(block)
	}()
	runtime.GC()
	assert.Nil(t, s.large.Value())
	assert.Nil(t, s.block)
}
