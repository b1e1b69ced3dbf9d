package tcp

import (
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/oriel-rma/oriel/backend/internal/transport/transporttest"
	"github.com/oriel-rma/oriel/internal/errs"
)

func descriptors(t *testing.T) int {
	entries, err := os.ReadDir("/proc/self/fd")
	require.NoError(t, err)
	return len(entries)
}

func TestCloseLeavesNoDescriptor(t *testing.T) {
	onBoth(t, func(t *testing.T, g *rig) {
		before := descriptors(t)
		t.Run("job", func(t *testing.T) {
			transporttest.Each(g.job(t, 2), func(rank int, r *transporttest.Rank) {
				message := map[int][]byte{1 - rank: []byte("at once")}
				r.Exchange(message, message)
			})
		})
		assert.Equal(t, before, descriptors(t))
	})
}

// silentPeer returns rank 0 of a pair whose rank 1 drops every packet, as a dead host does.
func silentPeer(t *testing.T, timeout time.Duration) *transporttest.Rank {
	g := rig{newStreams: newNativeStreams, configure: func(c *Config) {
		if c.Rank == 0 {
			c.Timeout = timeout
		}
	}}
	ranks := g.job(t, 2)
	transporttest.Transfer(ranks, 0, 1, []byte("open"))
	fd := g.transports[1].streams.(*sockets).peers[0].fd()
	dropAll := unix.SockFprog{Len: 1, Filter: &unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K}}
	err := unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &dropAll)
	if errors.Is(err, unix.EPERM) && os.Geteuid() != 0 {
		t.Skip("this kernel lets only root put a filter on a TCP socket")
	}
	require.NoError(t, err)
	return ranks[0]
}

func TestSilentHost(t *testing.T) {
	unanswered := map[int][]byte{1: []byte("anyone there?")}
	for name, send := range map[string]map[int][]byte{"idle": nil, "sending": unanswered} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := silentPeer(t, time.Second)
			r.Exchange(send, nil)
			_, err := failure(t, r, 1)
			assert.ErrorContains(t, err, "timed out")
		})
	}
	t.Run("closing", func(t *testing.T) {
		t.Parallel()
		r := silentPeer(t, time.Minute)
		r.Exchange(unanswered, nil)
		start := time.Now()
		require.NoError(t, r.Close())
		assert.Less(t, time.Since(start), testTimeout, "Close waited for the timeout")
	})
}

// lending is a transport whose every Write is a Lend. Exchange cuts head and body from one slice.
type lending struct{ *Transport }

func (c lending) Write(peer int, head, body []byte, _ bool) (int, error) {
	return c.Lend(peer, nil, head[:len(head)+len(body)])
}

// Each rank's pipe serves several peers, whose sockets fill up and leave bytes in it.
func TestLentBodiesArrive(t *testing.T) {
	for _, refused := range []bool{false, true} {
		g, before := rig{newStreams: newNativeStreams}, descriptors(t)
		t.Run(fmt.Sprint("refused=", refused), func(t *testing.T) {
			ranks := g.job(t, 3)
			ranks[0].Transport = lending{g.transports[0]}
			conduit := &g.transports[0].streams.(*sockets).conduit
			conduit.refused = refused
			bodies := map[int][]byte{1: transporttest.Bytes(1, 9<<20+1), 2: transporttest.Bytes(2, 9<<20+2)}
			transporttest.Each(ranks, func(rank int, r *transporttest.Rank) {
				if rank == 0 {
					r.Exchange(bodies, nil)
				} else {
					r.Exchange(nil, map[int][]byte{0: bodies[rank]})
				}
			})
			assert.Zero(t, conduit.held)

			require.NoError(t, ranks[1].Close())
			assert.Eventually(t, func() bool {
				_, err := g.transports[0].Lend(1, nil, bodies[1])
				return errors.Is(err, errs.ProcFailed)
			}, testTimeout, time.Millisecond)
			transporttest.Transfer(ranks, 0, 2, bodies[2][:1<<20])
		})
		assert.Equal(t, before, descriptors(t))
	}
}
