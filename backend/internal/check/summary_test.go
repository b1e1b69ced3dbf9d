package check

import (
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/oriel-rma/oriel/internal/kernel"
)

// races is the rule itself, byte by byte.
func races(earlier, later *record) bool {
	if earlier.done <= later.issued.at(earlier.issued.Rank) || !earlier.Mode.writes() && !later.Mode.writes() {
		return false
	}
	for a, b := range overlaps(earlier.Runs, later.Runs) {
		if !earlier.Mode.atomic() || !later.Mode.atomic() || earlier.kind != later.kind || (a.Start-b.Start)%later.kind.Size() != 0 {
			return true
		}
	}
	return false
}

func drawRecord(t *rapid.T, by *timeline) record {
	r := record{kind: rapid.SampledFrom([]kernel.Kind{kernel.Int16, kernel.Int32}).Draw(t, "kind"), issued: by.release()}
	r.Mode = mode(rapid.IntRange(0, int(modes)-1).Draw(t, "mode"))
	r.done, r.releases = by.release().Tick, r.Mode.writes()
	end := 0
	for range rapid.IntRange(1, 2).Draw(t, "runs") {
		start := end + rapid.IntRange(1, 12).Draw(t, "gap")
		end = start + r.kind.Size()*rapid.IntRange(1, 2).Draw(t, "elements")
		r.Runs = append(r.Runs, run{start, end})
	}
	return r
}

func TestSummariesMissNoRaceAndTeachWhatTheRecordsDo(t *testing.T) {
	const ranks, base = 3, 1 << 20
	rapid.Check(t, func(t *rapid.T) {
		s := newSharedLedger(make([]byte, sharedSize), ranks)
		var timelines [ranks]timeline
		for rank := range timelines {
			timelines[rank].start(rank)
		}
		var records [2][]record // by window
		anyRank := func(t *rapid.T) *timeline { return &timelines[rapid.IntRange(0, ranks-1).Draw(t, "rank")] }
		t.Repeat(map[string]func(*rapid.T){
			"synchronise": func(t *rapid.T) { anyRank(t).learn(anyRank(t).release().clock()) },
			"free": func(*rapid.T) {
				s.drop(1)
				records[1] = nil
			},
			"operate": func(t *rapid.T) {
				window, r := rapid.IntRange(0, 1).Draw(t, "window"), drawRecord(t, anyRank(t))
				summary := summaryOf(uint64(window), base, &r)
				for _, earlier := range append(records[0], records[1]...) {
					require.True(t, s.mayRace(&summary, r.issued) || !races(&earlier, &r), "%+v", earlier)
				}
				require.True(t, s.add(summary, r.issued))
				records[window] = append(records[window], r)
			},
			"read": func(t *rapid.T) {
				start, now := rapid.IntRange(0, 30).Draw(t, "start"), anyRank(t).current()
				want := now.clock()
				for _, r := range append(records[0], records[1]...) {
					if r.releases && overlap(r.Runs, []run{{start, start + 2}}) {
						want = want.join(r.issued.clock())
					}
				}
				if learnt, ok := s.read(run{base + start, base + start + 2}, now, nil); ok {
					got := now.clock().join(learnt)
					require.True(t, got.covers(want) && want.covers(got), "%v is not %v", got, want)
				}
			},
		})
	})
}
