package report

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/internal/profile"
)

// hostile would run, or move a terminal's cursor, if it were not kept as text.
const hostile = "<img src=x onerror=alert(1)>\x1b[2J<!--<script>"

// ring is the records of a job on hosts of two ranks. Each rank puts to the next, and all wait for rank 1.
func ring(size int) Job {
	j := Job{Size: size}
	for rank := range size {
		work, engine := 100*time.Millisecond, []string{"direct", "tcp"}[rank%2]
		if rank == 1 {
			work = time.Second
		}
		fence := profile.Site{
			Place: profile.Place{Call: "win.Fence", File: "/src/" + hostile + ".go", Line: 23}, Calls: 10, Waiting: time.Second - work, Window: profile.NoSite,
			Collectives: []profile.CollectiveUse{{Members: profile.Members{Size: size}, Number: 1, Calls: 10, Work: work}},
		}
		put := profile.Site{Place: profile.Place{Call: "win.Put", File: "/src/main.go", Line: 22}, Calls: 20, Bytes: 2048, Moving: time.Millisecond, Window: profile.NoSite}
		j.Records = append(j.Records, &profile.Record{
			Identity: profile.Identity{Program: "</script>" + hostile, Rank: rank, Size: size, Host: rank &^ 1},
			Elapsed:  time.Second, Waiting: fence.Waiting, Sites: []profile.Site{fence, put}, Sizes: []int64{7: 20},
			Peers: []profile.Peer{{Rank: (rank + 1) % size, Engine: engine, Sent: put.Bytes}},
		})
	}
	return j
}

func written(t *testing.T, j Job, name string) string {
	dir := t.TempDir()
	require.NoError(t, j.Write(dir))
	text, err := os.ReadFile(filepath.Join(dir, name))
	require.NoError(t, err)
	return string(text)
}

func TestSummaryFitsAScreenAndStaysText(t *testing.T) {
	j := ring(4)
	for line := range 100 {
		j.Records[0].Sites = append(j.Records[0].Sites, profile.Site{Place: profile.Place{Call: "win.Get", File: "/lib/main.go", Line: line}, Calls: 1, Window: profile.NoSite})
	}
	summary := written(t, j, summaryFile)
	assert.NotContains(t, summary, "\x1b")
	assert.Contains(t, summary, "src/main.go:22\n")
	assert.Contains(t, summary, "the other 86 sites")
	lines := strings.Split(summary, "\n")
	assert.Less(t, len(lines), 40)
	for _, line := range lines {
		assert.True(t, utf8.RuneCountInString(line) <= columns || strings.Contains(line, "onerror"), line)
	}
}

func TestFlushesAreFoundInARankThatSeldomHasACore(t *testing.T) {
	const calls = 100_000
	put := profile.Site{Place: profile.Place{Call: "win.Put", File: "main.go", Line: 1}, Calls: calls, Bytes: 8 * calls, Moving: 10 * time.Millisecond, Window: profile.NoSite}
	flush := profile.Site{Place: profile.Place{Call: "win.Flush", File: "main.go", Line: 2}, Calls: calls, Moving: put.Moving, Window: profile.NoSite}
	put.Steps[profile.Put], flush.Steps[profile.Flush] = calls, calls
	r := &profile.Record{Identity: profile.Identity{Size: 1}, Elapsed: time.Second, Running: 50 * time.Millisecond, Sites: []profile.Site{put, flush}}
	j := Job{Size: 1, Records: []*profile.Record{r}}
	assert.Contains(t, written(t, j, summaryFile), "No findings", "it has slept for most of the run")
	r.Queued = r.Elapsed - r.Running
	assert.Contains(t, written(t, j, summaryFile), "1. a flush after every small put")
}

func TestRecordsThatAreMissingOrUnsoundAreNamed(t *testing.T) {
	j := ring(4)
	j.Records[2].Peers[0].Rank = 4
	j.Records = j.Records[:3]
	assert.Contains(t, written(t, j, summaryFile), "There is no record of ranks 2 and 3.")
	assert.Contains(t, written(t, Job{Size: 9, Failure: "it was killed"}, summaryFile), "no record of ranks 0, 1, 2, 3 and 5 more")
}

func TestFlushIsNoFindingWhereTheLoopNeedsIt(t *testing.T) {
	step := func(call string, kind profile.Kind, calls, bytes int64) profile.Site {
		s := profile.Site{Place: profile.Place{Call: call, Line: int(bytes)}, Calls: calls, Bytes: calls * bytes, Moving: 100 * time.Millisecond}
		s.Steps[kind] = calls
		return s
	}
	put, flush := step("win.Put", profile.Put, 1000, 8), step("win.Flush", profile.Flush, 1000, 0)
	for name, c := range map[string]struct {
		sites    []profile.Site
		findings int
	}{
		"each put":     {[]profile.Site{put, flush}, 1},
		"many puts":    {[]profile.Site{step("win.Put", profile.Put, 64_000, 8), flush}, 0},
		"large puts":   {[]profile.Site{step("win.Put", profile.Put, 1000, 1<<20), flush}, 0},
		"two puts":     {[]profile.Site{put, step("win.Put", profile.Put, 1000, 16), flush}, 0},
		"a read":       {[]profile.Site{put, step("win.Get", profile.Get, 1000, 8), flush}, 0},
		"then a send":  {[]profile.Site{put, flush, step("mpi.Send", profile.Send, 1000, 1)}, 0},
		"under a lock": {[]profile.Site{put, flush, step("win.Lock", profile.Lock, 1000, 0)}, 0},
	} {
		record := &profile.Record{Elapsed: time.Second, Sites: c.sites}
		assert.Len(t, analyse(Job{Size: 1, Records: []*profile.Record{record}}).findings, c.findings, name)
	}
}

func TestWaitForARankIsNoFindingIfItsReasonIsOne(t *testing.T) {
	j := ring(2)
	put := &j.Records[1].Sites[1]
	put.Calls, put.Steps[profile.Put], put.Moving = 1000, 1000, 300*time.Millisecond
	flush := profile.Site{Place: profile.Place{Call: "win.Flush"}, Calls: 1000, Window: profile.NoSite}
	flush.Steps[profile.Flush] = 1000
	j.Records[1].Sites = append(j.Records[1].Sites, flush)
	findings := analyse(j).findings
	require.Len(t, findings, 1)
	assert.Contains(t, findings[0].Problem, "a flush after every small put")

	j.Records[1].Sites[1].Moving = 100 * time.Millisecond // most of that rank's time has another reason
	findings = analyse(j).findings
	require.Len(t, findings, 2)
	assert.Contains(t, findings[0].Problem, "for rank 1 in Fence")
}

func TestWorkIsBlamedOnlyForTheCallThatItHoldsUp(t *testing.T) {
	j := ring(4)
	for _, r := range j.Records { // all wait alike in a second fence, as they do on a crowded host
		again := r.Sites[0]
		again.Line, again.Waiting = 24, time.Second
		again.Collectives = []profile.CollectiveUse{{Members: profile.Members{Size: 4}, Number: 2, Calls: 10}}
		r.Sites, r.Elapsed, r.Waiting = append(r.Sites, again), r.Elapsed+time.Second, r.Waiting+time.Second
	}
	findings := analyse(j).findings
	require.Len(t, findings, 1)
	assert.Contains(t, findings[0].Problem, ".go:23")
}

func TestTraceAlignsClocksThatDifferAndDrift(t *testing.T) {
	const ms = time.Millisecond
	j := ring(4)
	// The second host's clock starts an hour behind, and has gained 2 ms after a second.
	j.Records[2].Start, j.Records[3].Start = -int64(time.Hour), -int64(time.Hour)
	j.Records[2].Offsets = []profile.Offset{{At: 0, Ahead: time.Hour}, {At: time.Second, Ahead: time.Hour - 2*ms}}
	add := func(rank int, kind profile.EventKind, start, end time.Duration) {
		j.Records[rank].Trace = append(j.Records[rank].Trace, profile.Event{Kind: kind, Peer: profile.Nobody, Start: start, Duration: end - start})
	}
	add(0, profile.WaitEvent, 200*ms, 300*ms)
	add(0, profile.FenceEpoch, 100*ms, 300*ms)
	add(0, profile.SharedEpoch, 250*ms, 400*ms)
	add(3, profile.WaitEvent, 500*ms, 1000*ms)
	type event struct {
		Ph, Name string
		Pid, Tid int
		Ts, Dur  float64
	}
	var trace struct{ TraceEvents []event }
	require.NoError(t, json.Unmarshal([]byte(written(t, j, traceFile)), &trace))
	assert.Subset(t, trace.TraceEvents, []event{
		{"X", "fence epoch", 1, 1, 100e3, 200e3}, {"X", "wait", 1, 1, 200e3, 100e3},
		{"X", "shared lock", 1, 5, 250e3, 150e3}, // it does not nest, so it has another track
		{"X", "wait", 4, 4, 499e3, 499e3},
	})
}

func TestPoolWritesOnceAndLeavesNothingElse(t *testing.T) {
	dir, j := t.TempDir(), ring(4)
	var running sync.WaitGroup
	for _, record := range j.Records[:3] {
		running.Go(func() { assert.NoError(t, Pool(dir, "0123abcd", record)) })
	}
	running.Wait()
	require.NoError(t, Pool(dir, "0123abcd", j.Records[3])) // too late to count, and it must not undo the others' work
	summary, err := os.ReadFile(filepath.Join(dir, summaryFile))
	require.NoError(t, err)
	assert.Contains(t, string(summary), "There is no record of rank 3.")
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Len(t, entries, 3)
}

// Each rank works in one step of three, and rank 2 has a little more to do after the last.
func TestLoadThatMovesIsNotHiddenByASmallerCause(t *testing.T) {
	const step, extra = 160 * time.Millisecond, 90 * time.Millisecond
	j := ring(3)
	for rank, r := range j.Records {
		fence := &r.Sites[0]
		fence.Calls, fence.Waiting = 3, 2*step
		fence.Collectives[0] = profile.CollectiveUse{Members: profile.Members{Size: 3}, Number: 1, Calls: 3, Work: step, Squares: float64(step) * float64(step)}
		if r.Elapsed, r.Waiting = 3*step+extra, 2*step+extra; rank == 2 {
			r.Waiting = 2 * step
		}
	}
	findings := analyse(j).findings
	require.NotEmpty(t, findings)
	assert.Contains(t, findings[0].Problem, "for a different rank from call to call")
}
