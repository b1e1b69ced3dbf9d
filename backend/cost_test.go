package backend_test

import (
	"encoding/binary"
	"fmt"
	"math/bits"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/internal/cluster"
	"github.com/oriel-rma/oriel/internal/race"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
)

// cost is what a call puts on the network.
type cost struct {
	chain   int // the most frames of which each had to wait for the last, until every rank had returned
	frames  int // in all
	busiest int // the most frames that one host has sent or received
	bytes   int // in all
}

// TestCosts holds each call to its class, and with -v prints what it has counted. docs/scaling.md has the classes.
func TestCosts(t *testing.T) {
	// With one P, a rank that is preempted with a lock goes on before any other has to sleep for it.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	for _, s := range []shape{{4, 1}, {32, 1}, {256, 1}, {16, 4}} {
		t.Run(fmt.Sprintf("%d hosts of %d", s.hosts, s.perHost), func(t *testing.T) {
			if race.Enabled && s.hosts > 32 {
				s.hosts = 64 // the race detector is slow with many goroutines
			}
			synctest.Test(t, func(t *testing.T) {
				for i, got := range countCalls(t, s) {
					call, limit := calls[i], calls[i].class(s)
					t.Logf("%-22s chain %3d, frames %6d, busiest host %4d, bytes %9d", call.name, got.chain, got.frames, got.busiest, got.bytes)
					assert.Positive(t, got.frames, "%s: nothing was counted", call.name)
					assert.LessOrEqual(t, got.chain, limit.chain, "%s: the longest chain", call.name)
					assert.LessOrEqual(t, got.frames, limit.frames, "%s: the frames", call.name)
					assert.LessOrEqual(t, got.busiest, limit.busiest, "%s: the frames of the busiest host", call.name)
					assert.LessOrEqual(t, got.bytes, limit.bytes, "%s: the bytes", call.name)
				}
			})
		})
	}
}

// shape is a job's size.
type shape struct{ hosts, perHost int }

func (s shape) ranks() int { return s.hosts * s.perHost }

// rounds is ⌈log₂ hosts⌉.
func (s shape) rounds() int { return bits.Len(uint(s.hosts - 1)) }

// countCalls makes each call on every rank at once. The network moves only when no goroutine
// can, so the number of its rounds is the longest chain, whatever the scheduler does.
func countCalls(t *testing.T, s shape) []cost {
	network := cluster.New(ranktest.Blocks(s.hosts, s.perHost), true)
	var busy atomic.Int32 // ranks that have yet to finish the step
	starts := make([]chan struct{}, 2*len(calls)+1)
	for i := range starts {
		starts[i] = make(chan struct{})
	}
	busy.Store(int32(s.ranks()))
	outcome := ranktest.Simulate(t, network, s.ranks(), func(t *ranktest.T, world *mpi.Comm) {
		world.SetErrhandler(mpi.ErrorsAreFatal)
		next := starts
		pause := func() {
			busy.Add(-1)
			<-next[0]
			next = next[1:]
		}
		r := newCaller(world)
		for _, call := range calls {
			pause()
			run := call.prepare(r)
			pause()
			ranktest.OK(t, run())
		}
		pause()
	})
	var costs []cost
	for i, start := range starts {
		c := countStep(t, network, s, func() bool { return busy.Load() == 0 || len(outcome) > 0 })
		if len(outcome) > 0 {
			require.NoError(t, <-outcome)
		}
		if i > 0 && i%2 == 0 {
			costs = append(costs, c)
		}
		busy.Store(int32(s.ranks()))
		close(start)
	}
	countStep(t, network, s, func() bool { return len(outcome) > 0 })
	require.NoError(t, <-outcome)
	return costs
}

// countStep moves the network until the ranks are done and it is empty.
func countStep(t *testing.T, network *cluster.Cluster, s shape, done func() bool) (c cost) {
	sent, received := make([]int, s.hosts), make([]int, s.hosts)
	for round := 0; ; round++ {
		require.Less(t, round, 10*s.ranks()+1000, "the ranks hang")
		time.Sleep(time.Millisecond) // on the bubble's clock; it lets batches leave
		synctest.Wait()
		finished := done()
		packets := network.Deliver()
		if len(packets) == 0 && finished {
			c.busiest = max(slices.Max(sent), slices.Max(received))
			return c
		}
		if len(packets) > 0 && !finished {
			c.chain++
		}
		for _, p := range packets {
			frames := countFrames(t, p.Bytes)
			c.frames, c.bytes = c.frames+frames, c.bytes+len(p.Bytes)
			sent[p.From/s.perHost] += frames
			received[p.To/s.perHost] += frames
		}
	}
}

// countFrames knows that a frame is 40 bytes, of which bytes 4..8 give the length of its payload.
func countFrames(t *testing.T, packet []byte) (frames int) {
	const frameSize = 40
	at := 0
	for ; at+frameSize <= len(packet); frames++ {
		at += frameSize + int(binary.LittleEndian.Uint32(packet[at+4:]))
	}
	if at != len(packet) {
		require.FailNow(t, "a packet does not end with a frame")
	}
	return frames
}
