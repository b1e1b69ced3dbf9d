//go:build ofi && cgo && linux

package fabric

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/backend/internal/transport/transporttest"
)

func TestInboxRestoresOrder(t *testing.T) {
	random, want := rand.New(rand.NewPCG(1, 2)), transporttest.Bytes(0, 5*window)
	var in inbox
	var got []byte
	for sent := 0; len(got) < len(want); {
		var packets [][2]int
		for limit := min(len(got)+window, len(want)); sent < limit; {
			end := min(sent+1+random.IntN(maxPacket), limit)
			packets, sent = append(packets, [2]int{sent, end}, [2]int{sent, end}), end
		}
		random.Shuffle(len(packets), func(i, j int) { packets[i], packets[j] = packets[j], packets[i] })
		for _, p := range packets {
			require.NoError(t, in.put(uint64(p[0]), want[p[0]:p[1]]))
		}
		require.Equal(t, sent-len(got), in.unread())
		p := make([]byte, random.IntN(window))
		got = append(got, p[:in.take(p)]...)
	}
	assert.Equal(t, want, got)
	assert.Empty(t, in.early)
}

func TestInboxRefusesOverrun(t *testing.T) {
	for _, offset := range []uint64{window - 1, window, 1<<64 - 1} {
		assert.ErrorIs(t, new(inbox).put(offset, []byte("ab")), errOverrun)
	}
}

func TestPiecesEndInAnyOrder(t *testing.T) {
	l := &link{c: new(Transport)}
	for _, step := range [][2]uint64{{3, 0}, {1, 1}, {5, 1}, {2, 3}, {4, 5}} {
		l.endPiece(step[0])
		assert.Equal(t, step[1], l.ended.Load(), "after piece %d", step[0])
	}
}
