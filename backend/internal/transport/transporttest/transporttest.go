// Package transporttest holds the tests that every transport.Transport must pass.
package transporttest

import (
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/backend/internal/transport"
)

// Connect makes a job with a started transport for each of wakes. The suite closes
// each transport once, before any cleanup that Connect has registered.
type Connect = func(t *testing.T, wakes []transport.Wake) []transport.Transport

// Run tests the transports that connect makes, in jobs of up to 6 ranks.
func Run(t *testing.T, connect Connect) {
	for _, test := range []struct {
		name string
		run  func(*testing.T, Connect)
	}{
		{"AllSizes", testAllSizes},
		{"HeadAndBody", testHeadAndBody},
		{"SimultaneousOpen", testSimultaneousOpen},
		{"FloodEachOther", testFloodEachOther},
		{"ManyPeers", testManyPeers},
		{"BackPressure", testBackPressure},
		{"WakeForEarlierBytes", testWakeForEarlierBytes},
		{"WakeOnce", testWakeOnce},
		{"CallsFromWake", testCallsFromWake},
		{"CloseDelivers", testCloseDelivers},
		{"CloseTogether", testCloseTogether},
		{"NoAllocation", testNoAllocation},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(t, connect) })
	}
}

// openPair is two ranks that have talked both ways.
func openPair(t *testing.T, connect Connect) []*Rank {
	ranks := NewJob(t, 2, connect)
	Transfer(ranks, 0, 1, []byte("ping"))
	Transfer(ranks, 1, 0, []byte("pong"))
	return ranks
}

// allToAll has each rank send each other its own n bytes.
func allToAll(ranks []*Rank, n int) {
	Each(ranks, func(rank int, r *Rank) {
		send, expect := map[int][]byte{}, map[int][]byte{}
		for peer := range ranks {
			if peer != rank {
				send[peer], expect[peer] = Bytes(rank<<8|peer, n), Bytes(peer<<8|rank, n)
			}
		}
		r.Exchange(send, expect)
	})
}

// poll calls done until it is true. It sleeps rather than yields in between, as
// only an idle processor looks at Go's network.
func poll(t *testing.T, done func() bool) {
	for deadline := time.Now().Add(timeout); !done(); time.Sleep(time.Microsecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still polling after %v", timeout)
		}
	}
}

func testAllSizes(t *testing.T, connect Connect) {
	ranks := NewJob(t, 2, connect)
	for shift := 1; shift <= 22 && !t.Failed(); shift++ {
		for n := 1<<shift - 1; n <= 1<<shift+1; n++ {
			Transfer(ranks, shift%2, 1-shift%2, Bytes(n, n))
		}
	}
}

func testHeadAndBody(t *testing.T, connect Connect) {
	ranks := openPair(t, connect)
	sizes := []int{0, 1, 7, 64, 1000}
	for _, head := range sizes {
		for _, body := range sizes {
			want := Bytes(head+body, head+body)
			lent := slices.Clone(want)
			n, err := ranks[0].Write(1, lent[:head], lent[head:], true)
			require.NoError(t, err)
			clear(lent[:n]) // Write keeps neither slice.
			ranks[0].Exchange(map[int][]byte{1: lent[n:]}, nil)
			ranks[1].Exchange(nil, map[int][]byte{0: want})
		}
	}
	n, err := ranks[1].Read(0, make([]byte, 8))
	require.NoError(t, err)
	assert.Zero(t, n, "more arrived than was sent")
}

func testSimultaneousOpen(t *testing.T, connect Connect) {
	for range 10 {
		t.Run("", func(t *testing.T) { allToAll(NewJob(t, 2, connect), 1000) })
	}
}

func testFloodEachOther(t *testing.T, connect Connect) { allToAll(NewJob(t, 2, connect), 12<<20) }

func testManyPeers(t *testing.T, connect Connect) {
	ranks := NewJob(t, 6, connect)
	allToAll(ranks, 1)
	allToAll(ranks, 300_000)
}

func testBackPressure(t *testing.T, connect Connect) {
	ranks := NewJob(t, 3, connect)
	allToAll(ranks, 1)
	taken := ranks[0].Fill(1)
	Transfer(ranks, 0, 2, []byte("one full stream holds up no other"))
	more := Bytes(1, 1<<20)
	Each(ranks[:2], func(rank int, r *Rank) {
		if rank == 0 {
			r.Sleep() // Only room can end this.
			r.Exchange(map[int][]byte{1: more}, nil)
		} else {
			r.Exchange(nil, map[int][]byte{0: append(taken, more...)})
		}
	})
}

func testWakeForEarlierBytes(t *testing.T, connect Connect) {
	ranks := openPair(t, connect)
	ranks[0].Exchange(map[int][]byte{1: []byte("ab")}, nil)
	ranks[1].Exchange(nil, map[int][]byte{0: []byte("a")})
	for range 3 {
		ranks[1].Sleep()
		assert.False(t, ranks[1].Idle())
		assert.Contains(t, ranks[1].Ready([]int{-1})[1:], 0)
	}
	ranks[1].Exchange(nil, map[int][]byte{0: []byte("b")})
}

// hooked is connect, with hook called before each of rank 1's Wakes.
func hooked(connect Connect, hook func()) Connect {
	return func(t *testing.T, wakes []transport.Wake) []transport.Transport {
		wake := wakes[1]
		wakes[1] = func() { hook(); wake() }
		return connect(t, wakes)
	}
}

func testWakeOnce(t *testing.T, connect Connect) {
	var wakes atomic.Int32
	ranks := openPair(t, hooked(connect, func() { wakes.Add(1) }))
	before := wakes.Load()
	for range 50 {
		ranks[1].Arm()
	}
	got := make([]byte, 1)
	for range 50 {
		ranks[0].Exchange(map[int][]byte{1: {1}}, nil)
		poll(t, func() bool { return wakes.Load() > before })
		poll(t, func() bool {
			n, err := ranks[1].Read(0, got)
			require.NoError(t, err)
			return n == 1
		})
	}
	// Two more may be late from opening: its own, and one for an earlier Arm.
	assert.LessOrEqual(t, wakes.Load()-before, int32(3))
}

// testCallsFromWake has rank 1 echo from within its Wake, with no goroutine of its own.
func testCallsFromWake(t *testing.T, connect Connect) {
	var (
		mu     sync.Mutex
		server transport.Transport
		held   []byte
	)
	serve := func(c transport.Transport) {
		mu.Lock()
		defer mu.Unlock()
		server = c
	}
	ranks := NewJob(t, 2, hooked(connect, func() {
		mu.Lock()
		defer mu.Unlock()
		if server == nil {
			return
		}
		for _, peer := range server.Ready(nil) {
			p := make([]byte, 64)
			n, err := server.Read(peer, p)
			assert.NoError(t, err)
			held = append(held, p[:n]...)
		}
		if len(held) > 0 {
			n, err := server.Write(0, held, nil, true)
			assert.NoError(t, err)
			held = held[n:]
		}
		server.Arm()
	}))
	serve(ranks[1])
	defer serve(nil)
	ranks[1].Arm()
	for i := range 100 {
		message := map[int][]byte{1: Bytes(i, 100)}
		ranks[0].Exchange(message, message)
	}
}

func testCloseDelivers(t *testing.T, connect Connect) {
	ranks := openPair(t, connect)
	ranks[1].Exchange(map[int][]byte{0: []byte("never read")}, nil)
	taken := ranks[0].Fill(1)
	Each(ranks, func(rank int, r *Rank) {
		if rank == 1 {
			r.Exchange(nil, map[int][]byte{0: taken})
		}
		assert.NoError(t, r.Close())
	})
}

func testCloseTogether(t *testing.T, connect Connect) {
	ranks := openPair(t, connect)
	Each(ranks, func(rank int, r *Rank) { r.Fill(1 - rank) })
	start := time.Now()
	Each(ranks, func(_ int, r *Rank) {
		r.Arm()
		assert.NoError(t, r.Close())
	})
	assert.Less(t, time.Since(start), timeout, "each waited for the other to read")
}

func testNoAllocation(t *testing.T, connect Connect) {
	ranks := openPair(t, connect)
	message, got, peers := Bytes(0, 64), make([]byte, 64), make([]int, 0, 2)
	assert.Zero(t, testing.AllocsPerRun(100, func() {
		sent, received := 0, 0
		poll(t, func() bool {
			if rest := message[sent:]; len(rest) > 0 {
				n, err := ranks[0].Write(1, rest[:1], rest[1:], true)
				if err != nil {
					t.Fatal(err)
				}
				sent += n
			}
			ranks[1].Arm()
			if !ranks[1].Idle() && len(ranks[1].Ready(peers)) > 0 {
				n, err := ranks[1].Read(0, got[received:])
				if err != nil {
					t.Fatal(err)
				}
				received += n
			}
			return received == len(message)
		})
	}))
}
