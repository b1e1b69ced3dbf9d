package profile

import (
	"slices"
	"sync"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/internal/caller"
)

func TestCallsHaveTheirPublicNames(t *testing.T) {
	for function, want := range map[string]string{
		"win.(*Win).Fence": "win.Fence", "win.(*Of[...]).Put": "win.Put", "win.Load[...]": "win.Load", "win.(*Win).Fence-fm": "win.Fence",
		"win.(*Mutex).Lock": "win.Mutex.Lock", "win.(*Win).put": "", "mpi.(*Comm).Bcast.func1": "", "mpi.Main": "", "backend.(*Team).Send": "",
	} {
		if name, ok := publicName(function); assert.Equal(t, want != "", ok, function) && ok {
			assert.Equal(t, want, name)
		}
	}
}

func TestUnwindingAgreesWithFramePointers(t *testing.T) {
	var found []position
	for _, hasPointers := range []bool{true, false} {
		fp, _ := caller.ThisFrame()
		if !hasPointers {
			fp = nil
		}
		p, _ := locate(fp, 0)
		found = append(found, p)
	}
	assert.Contains(t, found[0].program.file, "testing.go") // a frame pointer leads to the caller
	assert.Contains(t, found[1].program.file, "recorder_unsafe_test.go")
}

func TestCountsStayExactWhenGoroutinesShareACounter(t *testing.T) {
	r := New(Identity{Size: 2})
	for i := range ownCounters {
		r.counters[counterKey{class: -i}] = &counter{counterKey: counterKey{link: r.local.link}, site: r.siteAt(position{program: new(code)})}
	}
	var m Meter
	m.Connect(r, Window{}, Route{Peer: 1, Engine: "tcp"})
	var running sync.WaitGroup
	for range 4 {
		running.Go(func() {
			for range 10_000 {
				m.Begin(Put, 3).End()
			}
		})
	}
	running.Wait()
	assert.Len(t, r.counters, ownCounters+1)
	record := r.Record()
	assert.Equal(t, []Peer{{Rank: 1, Engine: "tcp", Sent: 120_000}}, record.Peers)
	assert.Equal(t, []int64{0, 0, 40_000}, record.Sizes)
}

// The assembly must agree with its plain twin.
func TestFastPathTakesOnlyStepsThatAreAlike(t *testing.T) { compareFastPaths(t) }

// compareFastPaths has a frame of its own, so that the stack has room for a depth that is too small.
//
//go:noinline
func compareFastPaths(t *testing.T) {
	fp, goroutine := caller.ThisFrame()
	if fp == nil {
		t.Skip("Go keeps no frame pointers here")
	}
	alike := counter{left: 1, size: 8, depth: 2, owner: goroutine, pc: returnAddress(fp, 2)}
	for name, change := range map[string]func(*counter){
		"": func(*counter) {}, "due": func(c *counter) { c.left-- }, "size": func(c *counter) { c.size++ }, "owner": func(c *counter) { c.owner++ },
		"site": func(c *counter) { c.pc++ }, "depth": func(c *counter) { c.depth-- }, "too deep": func(c *counter) { c.depth = 100 },
	} {
		fast, plain := alike, alike
		change(&fast)
		change(&plain)
		_, counted := count(unsafe.Pointer(new(&fast)), 8)
		fp, _ = caller.ThisFrame()
		assert.Equal(t, name == "", counted, name)
		assert.Equal(t, counted, countPortable(&plain, 8, fp, goroutine), name)
		assert.Equal(t, plain, fast, name)
	}
}

// The sizes are of one class, so one counter takes them all, on either path.
func TestBytesStayExactWhenTheSizeChanges(t *testing.T) {
	r := New(Identity{Size: 2})
	var m Meter
	m.Connect(r, Window{}, Route{Peer: 1})
	put := func(size int) Span { return m.Begin(Put, size) }
	var steps, bytes int64
	for i := range 100_000 {
		size := 65 + i/3000
		if i%7 == 0 {
			size = 128
		}
		if step := put(size); i%11 == 0 {
			step.Undo(size)
		} else {
			step.End()
			steps, bytes = steps+1, bytes+int64(size)
		}
	}
	sites := r.Record().Sites
	require.Len(t, sites, 1)
	assert.Equal(t, []int64{steps, bytes}, []int64{sites[0].Calls, sites[0].Bytes})
}

func TestCountingAllocatesNothing(t *testing.T) {
	var m Meter
	m.Connect(New(Identity{Size: 1}), Window{}, Route{})
	assert.Zero(t, testing.AllocsPerRun(10, func() {
		for size := range 1000 {
			m.Begin(Put, size).End()
		}
	}))
}

func TestTraceKeepsItsLongestEventsInBoundedRoom(t *testing.T) {
	trace := newTrace(2)
	var all []time.Duration
	for i := range 200_000 {
		all = append(all, time.Duration(i*7919%100_003))
		trace.add(Event{Duration: all[i]})
		require.LessOrEqual(t, len(trace.events), mostEvents)
	}
	kept := slices.DeleteFunc(all, func(d time.Duration) bool { return d < trace.shortest })
	assert.Len(t, trace.events, len(kept))
	assert.Greater(t, len(kept), mostEvents/3)
}

func TestAlignFindsTheOffsetByTheQuickestTrip(t *testing.T) {
	const behind = time.Hour
	first, other := New(Identity{Size: 2}), New(Identity{Size: 2})
	trips, quickest := 0, time.Hour
	require.NoError(t, other.Align(func() (int64, error) {
		began := time.Now()
		now := first.Time() + int64(behind)
		if trips++; trips != 3 {
			time.Sleep(4 * time.Millisecond) // the answer is slow to come back
		}
		quickest = min(quickest, time.Since(began))
		return now, nil
	}))
	assert.InDelta(t, behind, other.Record().Offsets[0].Ahead, float64(quickest+time.Millisecond))
}
