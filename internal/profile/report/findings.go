package report

import (
	"cmp"
	"slices"
	"time"
)

// finding is a problem, in plain words.
type finding struct {
	Problem string `json:"problem"`
	Advice  string `json:"advice"`

	cost  time.Duration // the part of the run that is at stake
	cause string        // the same for findings that would say the same of different lines; or empty
}

const (
	mostFindings = 3
	// A wait is worth a finding if it takes a tenth of the run, and is longer than a busy machine can hold a rank up.
	leastShare = 10
	leastWait  = 20 * time.Millisecond
)

func (a *analysis) matters(cost time.Duration) bool { return cost*leastShare >= a.elapsed && cost > 0 }

// costly is matters for a slow way to move data. That is a certain sign, and its time is only that inside the calls, so half will do.
func (a *analysis) costly(moving time.Duration) bool { return a.matters(2 * moving) }

// find returns the worst problems. Ranks may wait for one that is slow for a known reason, and then only the reason is a finding.
func (a *analysis) find() []finding {
	explained := map[*rank]time.Duration{}
	all := slices.Concat(a.ordinaryMemory(explained), a.flushedPuts(explained), a.contendedLocks(), a.lateRanks(explained))
	slices.SortStableFunc(all, func(a, b finding) int { return cmp.Compare(b.cost, a.cost) })
	told := map[string]bool{}
	all = slices.DeleteFunc(all, func(f finding) bool {
		repeats := told[f.cause]
		told[f.cause] = f.cause != ""
		return repeats
	})
	return all[:min(len(all), mostFindings)]
}

// delay is the time that one rank has lost.
type delay struct {
	rank *rank
	time time.Duration
}

// typical is the mean of the delays that are at least half the longest, and the words for their ranks.
// It is not the mean of all, because a job is no faster than its slowest rank.
func typical(delays []delay) (mean time.Duration, who string) {
	var longest, sum time.Duration
	for _, d := range delays {
		longest = max(longest, d.time)
	}
	n := 0
	for _, d := range delays {
		if 2*d.time >= longest {
			n, sum, who = n+1, sum+d.time, rankList([]int{d.rank.Rank})
		}
	}
	if n > 1 {
		who = "ranks"
	}
	return sum / time.Duration(max(n, 1)), who
}
