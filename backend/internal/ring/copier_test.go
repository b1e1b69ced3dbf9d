package ring

import (
	"bytes"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestCopierFollowsTheCores(t *testing.T) {
	var c copier
	note := func(times int, cached, streamed time.Duration) {
		for range times {
			c.cached.note(cached)
			c.streamed.note(streamed)
		}
	}
	assert.False(t, c.streams(), "before any timing")
	note(5, 600, 400)
	assert.False(t, c.streams(), "where streaming is only a little faster")
	note(1, time.Millisecond, 400)
	assert.False(t, c.streams(), "after one interrupted copy")
	note(4, 2000, 400)
	assert.True(t, c.streams(), "once the cores are far apart")
	note(1, 600, 400)
	assert.False(t, c.streams(), "once they are near again")
}

func TestCopierCopiesInBothWays(t *testing.T) {
	src := make([]byte, pieceSize+1)
	_, _ = rand.NewChaCha8([32]byte{}).Read(src)
	for _, cached := range []cost{1, cost(time.Hour)} {
		for _, size := range []int{sample - 1, sample, sample + 1, pieceSize} {
			for pieces := range uint(2 * piecesPerSample) {
				c, dst := copier{cached: cached, streamed: 1000, pieces: pieces}, make([]byte, 2*pieceSize)
				c.copy(dst, src[1:][:size])
				require.True(t, bytes.Equal(src[1:][:size], dst[:size]), "%d bytes", size)
				require.Empty(t, bytes.Trim(dst[size:], "\x00"), "past %d bytes", size)
			}
		}
	}
}
