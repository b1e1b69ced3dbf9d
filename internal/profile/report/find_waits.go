package report

// Ranks wait for one another for many reasons that a program can't help: a message takes time, and a crowded host runs them
// in turns. So a wait is blamed on a rank only as far as that one had more to do than those that waited. That needs no common
// clock, and it finds the cause where the waiting is passed on from rank to rank, as it is in a barrier between hosts.

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/oriel-rma/oriel/internal/profile"
)

// collectiveCall names one call on all its ranks.
type collectiveCall struct {
	profile.Members
	number int64
}

// arrival is one rank's part in the calls of a site.
type arrival struct {
	rank          *rank
	site          *site
	calls         int64
	work, waiting time.Duration
	spread        time.Duration // the standard deviation of the work before one call
}

func (a *analysis) lateRanks(explained map[*rank]time.Duration) (findings []finding) {
	var groups [][]arrival
	index := map[collectiveCall]int{}
	for _, s := range a.sites {
		for _, u := range s.uses {
			for _, c := range u.Collectives {
				call := collectiveCall{c.Members, c.Number}
				if _, known := index[call]; !known {
					index[call], groups = len(groups), append(groups, nil)
				}
				mean := float64(c.Work) / float64(c.Calls)
				spread := time.Duration(math.Sqrt(max(c.Squares/float64(c.Calls)-mean*mean, 0)))
				waiting := c.Waiting
				if len(u.Collectives) == 1 {
					waiting = u.Waiting // with a wait that has yet to end
				}
				groups[index[call]] = append(groups[index[call]], arrival{u.rank, s, c.Calls, c.Work, u.rank.scaled(waiting), spread})
			}
		}
	}
	for _, group := range groups {
		findings = append(findings, a.judgeCollective(group, explained))
	}
	for _, s := range a.sites {
		if !s.isLock() && s.waiting >= leastWait && !slices.ContainsFunc(s.uses, func(u use) bool { return u.Collectives != nil }) {
			findings = append(findings, a.judgeWaits(s, explained))
		}
	}
	return slices.DeleteFunc(findings, func(f finding) bool { return f.cost < leastWait })
}

func (a *analysis) judgeCollective(group []arrival, explained map[*rank]time.Duration) finding {
	longest := slices.MaxFunc(group, func(a, b arrival) int { return cmp.Compare(a.waiting, b.waiting) })
	if longest.waiting < leastWait {
		return finding{}
	}
	// A rank that is late for a broadcast may hold up only the call after that, so the whole run counts too.
	f := cmp.Or(a.blame(group, longest.site, explained), a.blame(a.overWholeRun(group), longest.site, explained))
	if f.Problem != "" {
		return f
	}
	// The largest of n values lies no more than √(n-1) standard deviations above their mean.
	var delays []delay
	for _, r := range group {
		if r.waiting >= time.Duration(r.calls)*time.Millisecond {
			delays = append(delays, delay{r.rank, min(r.waiting, time.Duration(float64(r.calls)*float64(r.spread)*math.Sqrt(float64(len(group)-1))))})
		}
	}
	cost, who := typical(delays)
	if !a.matters(cost / 2) {
		return finding{}
	}
	return finding{
		fmt.Sprintf("an uneven load: %s waited %s in %v, for a different rank from call to call", who, duration(cost), longest.site),
		"Even out the work of each step, or synchronise less often, or only with neighbours." + crowding(longest.rank), cost,
	}
}

// overWholeRun has every rank, with the waits of some and all the work of each.
func (a *analysis) overWholeRun(some []arrival) []arrival {
	waiting := map[*rank]time.Duration{}
	for _, r := range some {
		waiting[r.rank] += r.waiting
	}
	all := make([]arrival, len(a.ranks))
	for i, r := range a.ranks {
		all[i] = arrival{rank: r, work: r.work(), waiting: waiting[r]}
	}
	return all
}

// blame returns the zero finding unless the busiest rank accounts for waits that matter. If an earlier finding says why that rank is busy, this one has no cost.
func (a *analysis) blame(group []arrival, s *site, explained map[*rank]time.Duration) finding {
	slices.SortStableFunc(group, func(a, b arrival) int { return cmp.Compare(b.work, a.work) })
	busiest, idlest := group[0], group[len(group)-1]
	var delays []delay
	for _, r := range group[1:] {
		delays = append(delays, delay{r.rank, min(r.waiting, busiest.work-r.work)})
	}
	cost, who := typical(delays)
	if cost < leastWait || !a.matters(cost) {
		return finding{}
	}
	gap := busiest.work - idlest.work
	f := finding{
		fmt.Sprintf("%s waited %s for rank %d in %v", who, duration(cost), busiest.rank.Rank, s),
		fmt.Sprintf("Rank %d worked for %s, and no other for more than %s. Give some of its work to the others, or find its slow code with oriel run --cpuprofile.",
			busiest.rank.Rank, duration(busiest.work), duration(group[1].work)), cost,
	}
	if 2*(busiest.work-group[1].work) < gap {
		f.Problem = fmt.Sprintf("an uneven load: rank %d worked for %s and rank %d for %s, so %s waited %s in %v",
			busiest.rank.Rank, duration(busiest.work), idlest.rank.Rank, duration(idlest.work), who, duration(cost), s)
		f.Advice = "Divide the work more evenly, or hand it out as ranks become free, with a win.Counter." + crowding(busiest.rank)
	}
	if 3*explained[busiest.rank] >= gap {
		f.cost = 0
	}
	return f
}

// judgeWaits is for a site that waits for messages, signals or another rank's Post or Complete.
func (a *analysis) judgeWaits(s *site, explained map[*rank]time.Duration) finding {
	var all []arrival
	var long []delay
	awaited := map[int]time.Duration{}
	for _, u := range s.uses {
		all = append(all, arrival{rank: u.rank, waiting: u.rank.scaled(u.Waiting)})
		awaited[u.Awaited] += u.LongWaiting
		// On a crowded host a wait may last for some time slices, whatever the program does.
		if !u.rank.Crowded || u.LongWaiting >= time.Duration(u.LongWaits)*leastWait {
			long = append(long, delay{u.rank, u.rank.scaled(u.LongWaiting)})
		}
	}
	if f := a.blame(a.overWholeRun(all), s, explained); f.Problem != "" {
		return f
	}
	cost, who := typical(long)
	if !a.matters(cost / 2) {
		return finding{}
	}
	var whom string
	for peer, waited := range awaited {
		if peer != profile.Nobody && 2*waited > s.waiting {
			whom = fmt.Sprintf(" for rank %d", peer)
		}
	}
	return finding{
		fmt.Sprintf("%s waited %s%s in %v", who, duration(cost), whom, s),
		"The ranks work in turns. Send the data sooner or in smaller pieces, or do other work until it has come.", cost,
	}
}

func crowding(r *rank) string {
	if !r.Crowded {
		return ""
	}
	return " There were more ranks than cores, which may be the cause."
}
