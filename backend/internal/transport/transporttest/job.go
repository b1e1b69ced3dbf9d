package transporttest

import (
	"bytes"
	"math/rand/v2"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/backend/internal/transport"
)

// timeout is how long a test may take before it counts as hung.
const timeout = 30 * time.Second

// Rank owns a transport as an engine would: it polls, and when that brings nothing
// it arms and sleeps. So a lost wake-up fails whichever test meets it.
type Rank struct {
	transport.Transport

	t     testing.TB
	woken chan struct{}
}

// NewJob connects size ranks, and closes them all at once when the test ends.
func NewJob(t *testing.T, size int, connect Connect) []*Rank {
	t.Helper()
	ranks := make([]*Rank, size)
	wakes := make([]transport.Wake, size)
	for i := range ranks {
		r := &Rank{t: t, woken: make(chan struct{}, 1)}
		ranks[i], wakes[i] = r, r.wake
	}
	transports := connect(t, wakes)
	require.Len(t, transports, size)
	for i, c := range transports {
		ranks[i].Transport = &closeOnce{Transport: c, close: sync.OnceValue(c.Close)}
	}
	t.Cleanup(func() { Each(ranks, func(_ int, r *Rank) { assert.NoError(t, r.Close()) }) })
	return ranks
}

// closeOnce lets a test close a transport before the cleanup does.
type closeOnce struct {
	transport.Transport
	close func() error
}

func (c *closeOnce) Close() error { return c.close() }

// Each runs f for all ranks at once.
func Each(ranks []*Rank, f func(rank int, r *Rank)) {
	var running sync.WaitGroup
	for i, r := range ranks {
		running.Go(func() { f(i, r) })
	}
	running.Wait()
}

func (r *Rank) wake() {
	select {
	case r.woken <- struct{}{}:
	default:
	}
}

// Sleep arms the transport and waits for its Wake. It forgets earlier ones, as does
// an owner that was woken while it was polling anyway.
func (r *Rank) Sleep() {
	select {
	case <-r.woken:
	default:
	}
	r.Arm()
	select {
	case <-r.woken:
	case <-time.After(timeout):
		r.t.Errorf("no Wake within %v of Arm", timeout)
		runtime.Goexit()
	}
}

// Bytes is n bytes that depend on seed.
func Bytes(seed, n int) []byte {
	p := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8), byte(seed >> 16)}).Read(p)
	return p
}

// Exchange sends and expects bytes, by peer, all at once. It reads only from
// peers that Ready names. Nothing else may arrive meanwhile.
func (r *Rank) Exchange(send, expect map[int][]byte) {
	sent, received := map[int]int{}, map[int]int{}
	scratch := make([]byte, 100_003)
	deadline := time.Now().Add(timeout)
	for !complete(send, sent) || !complete(expect, received) {
		r.check(time.Now().Before(deadline), "out of time, having sent %v and received %v", sent, received)
		moved := 0
		for peer, p := range send {
			if rest := p[sent[peer]:]; len(rest) > 0 {
				head := min(len(rest)/2, 24)
				n, err := r.Write(peer, rest[:head], rest[head:], true)
				r.check(err == nil, "Write to %d: %v", peer, err)
				sent[peer] += n
				moved += n
			}
		}
		for _, peer := range r.Ready(nil) {
			rest := expect[peer][received[peer]:]
			if len(rest) == 0 {
				continue
			}
			n, err := r.Read(peer, scratch[:min(len(rest), len(scratch))])
			r.check(err == nil, "Read from %d at byte %d: %v", peer, received[peer], err)
			r.check(bytes.Equal(rest[:n], scratch[:n]), "wrong bytes from %d in the %d after %d", peer, n, received[peer])
			received[peer] += n
			moved += n
		}
		if moved == 0 {
			r.Sleep()
		}
	}
}

func complete(whole map[int][]byte, done map[int]int) bool {
	for peer, p := range whole {
		if done[peer] < len(p) {
			return false
		}
	}
	return true
}

// check is require for any goroutine.
func (r *Rank) check(ok bool, format string, args ...any) {
	if !ok {
		r.t.Helper()
		r.t.Errorf(format, args...)
		runtime.Goexit()
	}
}

// Transfer sends p from one rank to another, and checks that it arrives.
func Transfer(ranks []*Rank, from, to int, p []byte) {
	Each(ranks, func(rank int, r *Rank) {
		switch rank {
		case from:
			r.Exchange(map[int][]byte{to: p}, nil)
		case to:
			r.Exchange(nil, map[int][]byte{from: p})
		}
	})
}

// Fill writes to an open stream that nobody reads until Write takes nothing, and
// returns what it took.
func (r *Rank) Fill(peer int) []byte {
	const unbounded = 256 << 20
	block := Bytes(peer, 1<<20+1)
	var taken []byte
	for {
		rest := block[len(taken)%len(block):]
		n, err := r.Write(peer, nil, rest, true)
		r.check(err == nil, "Write to %d: %v", peer, err)
		if n == 0 {
			return taken
		}
		taken = append(taken, rest[:n]...)
		r.check(len(taken) < unbounded, "Write took %d bytes that nobody reads", len(taken))
	}
}
