package report

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/oriel-rma/oriel/internal/profile"
)

// clock turns a rank's times into those of rank 0's host.
type clock struct {
	start int64
	first *profile.Record // of its host, which has compared the clocks; or nil
}

// at allows for a steady drift between the host's first comparison and its last.
func (c clock) at(t time.Duration) int64 {
	local := c.start + int64(t)
	if c.first == nil || len(c.first.Offsets) == 0 {
		return local
	}
	from, to := c.first.Offsets[0], c.first.Offsets[len(c.first.Offsets)-1]
	along := float64(local-c.first.Start-int64(from.At)) / float64(max(to.At-from.At, 1))
	return local + int64(from.Ahead) + int64(float64(to.Ahead-from.Ahead)*min(max(along, 0), 1))
}

func (a *analysis) clocks() (clocks []clock, origin int64) {
	firsts := map[int]*profile.Record{}
	origin = math.MaxInt64
	for _, r := range a.ranks {
		if r.Rank == r.Host {
			firsts[r.Host] = r.Record
		}
		c := clock{r.Start, firsts[r.Host]}
		clocks, origin = append(clocks, c), min(origin, c.at(0))
	}
	return clocks, origin
}

var eventNames = [...]string{
	profile.FenceEpoch: `"fence epoch","cat":"epoch"`, profile.AccessEpoch: `"access epoch","cat":"epoch"`,
	profile.ExposureEpoch: `"exposure epoch","cat":"epoch"`, profile.SharedEpoch: `"shared lock","cat":"epoch"`,
	profile.ExclusiveEpoch: `"exclusive lock","cat":"epoch"`, profile.WaitEvent: `"wait","cat":"wait"`,
}

func quoted(text string) string {
	encoded, _ := json.Marshal(text) // any string can be
	return string(encoded)
}

// writeTrace writes the Trace Event format, with a process for each rank. Its events are
// put together by hand, because encoding/json would take longer over them than a short job runs.
func (a *analysis) writeTrace(w *bufio.Writer) {
	fmt.Fprintf(w, `{"otherData":{"job":%s,"notes":%s},"displayTimeUnit":"ns","traceEvents":[`, quoted(a.id), quoted(strings.Join(a.notes(), " ")))
	clocks, origin := a.clocks()
	type words struct{ call, where string }
	sites, separator := map[*site]words{}, "\n"
	for i, r := range a.ranks {
		// Perfetto takes a process or a thread numbered 0 for the kernel's idle task.
		fmt.Fprintf(w, `%s{"ph":"M","pid":%d,"name":"process_name","args":{"name":"rank %d"}}`, separator, r.Rank+1, r.Rank)
		separator = ",\n"
		var tracks tracks
		for _, e := range sortedEvents(r.Record) {
			start, end := clocks[i].at(e.Start)-origin, clocks[i].at(e.Start+e.Duration)-origin
			track, isNew := tracks.place(start, end)
			thread := int64(r.Rank + 1 + track*a.Size)
			if isNew {
				fmt.Fprintf(w, `,`+"\n"+`{"ph":"M","pid":%d,"tid":%d,"name":"thread_name","args":{"name":"rank %d"}}`, r.Rank+1, thread, r.Rank)
			}
			s := r.sites[e.Site]
			if _, known := sites[s]; !known {
				sites[s] = words{quoted(s.name()) + `,"cat":"call"`, quoted(s.String())}
			}
			b := append(append(w.AvailableBuffer(), ",\n"+`{"ph":"X","name":`...), cmp.Or(eventNames[e.Kind], sites[s].call)...)
			b = strconv.AppendInt(append(b, `,"pid":`...), int64(r.Rank+1), 10)
			b = strconv.AppendInt(append(b, `,"tid":`...), thread, 10)
			b = appendMicroseconds(append(b, `,"ts":`...), start)
			b = appendMicroseconds(append(b, `,"dur":`...), max(end-start, 0))
			if b = append(append(b, `,"args":{"site":`...), sites[s].where...); e.Peer != profile.Nobody {
				b = strconv.AppendInt(append(b, `,"peer":`...), int64(e.Peer), 10)
			}
			_, _ = w.Write(append(b, "}}"...)) // Flush returns the error
		}
	}
	fmt.Fprint(w, "\n]}\n")
}

func appendMicroseconds(b []byte, nanoseconds int64) []byte {
	n := max(nanoseconds, 0)
	return append(strconv.AppendInt(b, n/1000, 10), '.', byte('0'+n/100%10), byte('0'+n/10%10), byte('0'+n%10))
}

// sortedEvents has each event before those that it holds.
func sortedEvents(r *profile.Record) []profile.Event {
	events := slices.Clone(r.Trace)
	slices.SortFunc(events, func(a, b profile.Event) int {
		if a.Start != b.Start {
			return cmp.Compare(a.Start, b.Start)
		}
		return cmp.Or(cmp.Compare(b.Duration, a.Duration), cmp.Compare(a.Kind, b.Kind))
	})
	return events
}

// tracks holds, for each of a rank's tracks, the ends of the events that are open. The format wants the events of a
// track to nest, so those that overlap otherwise, as the epochs of two windows or the waits of two goroutines do, go on further ones.
type tracks [][]int64

func (all *tracks) place(start, end int64) (track int, isNew bool) {
	for i, open := range *all {
		for len(open) > 0 && open[len(open)-1] <= start {
			open = open[:len(open)-1]
		}
		if len(open) == 0 || end <= open[len(open)-1] {
			(*all)[i] = append(open, end)
			return i, false
		}
	}
	*all = append(*all, []int64{end})
	return len(*all) - 1, true
}
