package host

import (
	"crypto/rand"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/internal/errs"
)

const testTimeout = 20 * time.Second

func each[T any](items []T, f func(i int, item T)) {
	var running sync.WaitGroup
	for i, item := range items {
		running.Go(func() { f(i, item) })
	}
	running.Wait()
}

// meetAll has those ranks of a new job arrive at once.
func meetAll(t *testing.T, ranks ...int) []*Meeting {
	secret, meetings, failures := []byte(rand.Text()), make([]*Meeting, len(ranks)), make([]error, len(ranks))
	each(ranks, func(i, rank int) { meetings[i], failures[i] = Meet(rank, secret, testTimeout) })
	for i, m := range meetings {
		require.NoError(t, failures[i])
		t.Cleanup(m.Close)
	}
	return meetings
}

func TestOneRankComputesForTheHost(t *testing.T) {
	meetings, otherJob := meetAll(t, 3, 5, 8, 13, 21), meetAll(t, 0)
	assert.Zero(t, otherJob[0].Convener)
	var computed atomic.Int32
	each(meetings, func(_ int, m *Meeting) {
		assert.Equal(t, meetings[0].Convener, m.Convener)
		for _, want := range []string{"places", "addresses"} {
			table, err := m.Share(func() ([]byte, error) { computed.Add(1); return []byte(want), nil })
			assert.NoError(t, err)
			assert.Equal(t, want, string(table))
		}
		_, err := m.Share(func() ([]byte, error) { return nil, errs.New(errs.Arg, "the ranks disagree") })
		assert.ErrorIs(t, err, errs.Arg)
		assert.ErrorContains(t, err, "the ranks disagree")
	})
	assert.EqualValues(t, 2, computed.Load())
}

func TestSharedMemoryNeedsTheSecret(t *testing.T) {
	m := meetAll(t, 0)[0]
	conn, err := net.DialUnix("unix", nil, m.address())
	require.NoError(t, err)
	defer conn.Close()
	require.NoError(t, conn.SetDeadline(time.Now().Add(testTimeout)))
	_, err = conn.Write((&Meeting{secret: []byte("another")}).pass(1))
	require.NoError(t, err)
	heard, err := io.ReadAll(conn)
	require.NoError(t, err)
	assert.Empty(t, heard)

	rank, err := Meet(1, m.secret, testTimeout)
	require.NoError(t, err)
	defer rank.Close()
	assert.Zero(t, rank.Convener)

	m.Close()
	_, err = rank.Share(nil)
	assert.ErrorContains(t, err, "rank 0 left the job during start-up")
}
