package ring_test

import (
	"bytes"
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/backend/internal/host"
	"github.com/oriel-rma/oriel/backend/internal/ring"
	"github.com/oriel-rma/oriel/backend/internal/shm"
	"github.com/oriel-rma/oriel/backend/internal/transport"
	"github.com/oriel-rma/oriel/backend/internal/transport/transporttest"
	"github.com/oriel-rma/oriel/internal/wait"
	"github.com/oriel-rma/oriel/internal/wait/waittest"
)

func newHost(t *testing.T, size int) (*host.Host, []*ring.Transport) {
	h, err := host.NewPrivate(size)
	require.NoError(t, err)
	ranks, transports := make([]int, size), make([]*ring.Transport, size)
	for rank := range ranks {
		ranks[rank] = rank
	}
	for rank := range ranks {
		transports[rank] = ring.New(h, rank, ranks)
	}
	return h, transports
}

// belled turns the wake-ups of a rank's door into the Wakes that the suite expects.
// It never looks by itself, so a wake-up that is dropped is a Wake that never comes.
type belled struct {
	*ring.Transport
	door    *wait.Door
	changed chan struct{}
	running sync.WaitGroup

	armed, closed atomic.Bool
	wakeUps       atomic.Int64
	shortAt       []atomic.Int64 // by peer: wake-ups before the last Write, if that was short
}

func (b *belled) signal() {
	select {
	case b.changed <- struct{}{}:
	default:
	}
}

func (b *belled) listen(w *wait.Waiter) {
	_ = w.Until(wait.Reason{}, nil, func() bool { // its job never fails
		closed := b.closed.Load()
		b.wakeUps.Add(1)
		b.signal()
		return closed
	})
}

func (b *belled) relay(wake transport.Wake) {
	for range b.changed {
		if b.closed.Load() {
			return
		}
		due := !b.Idle()
		for peer := range b.shortAt {
			due = due || b.wakeUps.Load() > b.shortAt[peer].Load()
		}
		if due && b.armed.Swap(false) {
			wake()
		}
	}
}

func (b *belled) Write(peer int, head, body []byte, urgent bool) (int, error) {
	wakeUps := b.wakeUps.Load()
	n, err := b.Transport.Write(peer, head, body, urgent)
	if n == len(head)+len(body) {
		wakeUps = math.MaxInt64
	}
	b.shortAt[peer].Store(wakeUps)
	return n, err
}

func (b *belled) Arm() {
	b.armed.Store(true)
	b.signal()
}

func (b *belled) Close() error {
	b.closed.Store(true)
	b.door.WakeWaiters()
	b.running.Wait()
	return b.Transport.Close()
}

func TestTransportContract(t *testing.T) {
	t.Run("rings", func(t *testing.T) { transporttest.Run(t, connect(func(*ring.Transport) {})) })
	t.Run("cells", func(t *testing.T) { transporttest.Run(t, connect((*ring.Transport).IgnoreOffers)) })
}

func connect(prepare func(*ring.Transport)) transporttest.Connect {
	return func(t *testing.T, wakes []transport.Wake) (transports []transport.Transport) {
		h, rings := newHost(t, len(wakes))
		for rank, c := range rings {
			prepare(c)
			b := &belled{Transport: c, door: h.Door(rank), changed: make(chan struct{}, 1), shortAt: make([]atomic.Int64, len(wakes))}
			for peer := range b.shortAt {
				b.shortAt[peer].Store(math.MaxInt64)
			}
			w := waittest.Start(t, wait.Config{Door: b.door, Sleepy: true}, waittest.Silence{})
			b.running.Go(func() { b.listen(w) })
			b.running.Go(func() { b.relay(wakes[rank]) })
			transports = append(transports, b)
		}
		return transports
	}
}

// Writes and reads of all sizes meet the end of the ring, and a full ring, at all positions,
// before and after the moves from cells to a ring and on to a wide area.
func TestBytesSurviveWrapping(t *testing.T) {
	for _, hostSize := range []int{2, 17} { // a crowded host has smaller rings
		_, transports := newHost(t, hostSize)
		random, want := rand.New(rand.NewPCG(5, 6)), transporttest.Bytes(0, 12<<20)
		got, written, read, short := make([]byte, len(want)), 0, 0, 0
		size := func(left int) int { return min(left, 1+random.IntN(1<<(4+random.IntN(13)))) }
		for read < len(want) {
			for range random.IntN(200) {
				p := want[written:][:size(len(want)-written)]
				n, err := transports[0].Write(1, p[:len(p)/3], p[len(p)/3:], false)
				require.NoError(t, err)
				if written += n; n < len(p) {
					short++
					break
				}
			}
			for range random.IntN(30) {
				require.Equal(t, read < written, len(transports[1].Ready(nil)) == 1)
				n, err := transports[1].Read(0, got[read:][:size(len(want)-read)])
				require.NoError(t, err)
				read += n
			}
		}
		assert.True(t, bytes.Equal(want, got))
		assert.Greater(t, short, 10)
	}
}

// fill writes until there is no room, and returns what was taken.
func fill(t *testing.T, from *ring.Transport, to int, p []byte) []byte {
	n, err := from.Write(to, nil, p, false)
	require.NoError(t, err)
	return p[:n]
}

func TestMemoryIsLinearInTheRanks(t *testing.T) {
	assert.Equal(t, []int{5, 8}, []int{ring.RingsEach(256<<20, 48), ring.RingsEach(1<<40, 48)})
	assert.Equal(t, []int{2, 16, 512}, []int{ring.WideAreas(256<<20, 4), ring.WideAreas(1<<40, 4), ring.WideAreas(1<<40, 4096)})
	const most = 120
	assert.Less(t, most*(host.MailSize+ring.RingsEach(1<<40, most)*ring.RingSize(most))+ring.WideAreas(1<<40, most)*ring.WideSize, 128<<20)

	const size, busy = 24, 2
	h, transports := newHost(t, size)
	end := func() int {
		id, _, err := h.Space.Grow(0, 0)
		require.NoError(t, err)
		return id.Start
	}
	before, want, got := end(), transporttest.Bytes(0, 256<<10), make([]byte, 256<<10)
	for to := range size {
		for from := range size {
			enough := 200 << 10 // for a ring
			if to <= busy {
				enough = 1500 << 10 // for a wide area
			}
			for sent := 0; sent < enough; {
				taken := fill(t, transports[from], to, want)
				require.Equal(t, []int{from}, transports[to].Ready(nil))
				n, err := transports[to].Read(from, got)
				require.NoError(t, err)
				require.True(t, bytes.Equal(taken, got[:n]))
				sent += n
			}
		}
	}
	memory := shm.TotalMemory()
	assert.Equal(t, size*ring.RingsEach(memory, size)*ring.RingSize(size)+ring.WideAreas(memory, size)*ring.WideSize, end()-before)
}

func TestReadersThatDoNotReadLeaveCellsForTheRest(t *testing.T) {
	const stopped = 8
	_, transports := newHost(t, 2+stopped)
	for to := range stopped {
		assert.NotEmpty(t, fill(t, transports[0], 2+to, make([]byte, 1<<20)))
		assert.Empty(t, fill(t, transports[0], 2+to, []byte("more")))
	}
	assert.Equal(t, "news", string(fill(t, transports[0], 1, []byte("news"))))
}

type pollCounter struct {
	waittest.Silence
	polls atomic.Int64
}

func (c *pollCounter) Poll(bool) wait.Activity {
	c.polls.Add(1)
	return 0
}

func TestIdleServiceIsWokenOnlyWhenNeeded(t *testing.T) {
	t.Run("rings", func(t *testing.T) { testWakeUps(t, true) })
	t.Run("cells", func(t *testing.T) { testWakeUps(t, false) })
}

func testWakeUps(t *testing.T, rings bool) {
	h, transports := newHost(t, 2)
	for rank, c := range transports {
		if !rings {
			c.IgnoreOffers()
		}
		_, err := transports[1-rank].Read(rank, fill(t, c, 1-rank, []byte("first")))
		require.NoError(t, err)
	}
	self, peer, progress := transports[0], transports[1], new(pollCounter)
	waittest.Start(t, wait.Config{Door: h.Door(0)}, progress)
	waittest.Settle(t, &progress.polls)
	expect := func(woken bool, cause string, act func()) {
		before := progress.polls.Load()
		if act(); woken {
			waittest.Eventually(t, "a poll after "+cause, func() bool { return progress.polls.Load() > before })
		}
		waittest.Settle(t, &progress.polls)
		assert.Equal(t, woken, progress.polls.Load() > before, cause)
	}
	write := func(from *ring.Transport, to, n int, urgent bool) {
		_, err := from.Write(to, make([]byte, n), nil, urgent)
		require.NoError(t, err)
	}
	drain := func(c *ring.Transport) {
		_, err := c.Read(c.Ready(nil)[0], make([]byte, 1<<20))
		require.NoError(t, err)
	}
	expect(false, "bytes that can wait", func() { write(peer, 0, 8, false) })
	expect(true, "WakeReaders", func() { peer.WakeReaders(false) })
	expect(true, "urgent bytes", func() { write(peer, 0, 8, true) })
	expect(false, "WakeReaders when all is read", func() { drain(self); peer.WakeReaders(false) })
	expect(true, "room after a short write", func() { write(self, 1, 1<<20, false); drain(peer) })
}
