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
	blamed        time.Duration // its waits elsewhere that others' work has accounted for, and can't account for again
}

// inquiry is the search for late ranks.
type inquiry struct {
	*analysis
	explained map[*rank]time.Duration // work for which another finding gives the reason
	blamed    map[*rank]time.Duration // waits in collective calls that have been blamed on another rank's work
}

func (a *analysis) lateRanks(explained map[*rank]time.Duration) (findings []finding) {
	q := inquiry{a, explained, map[*rank]time.Duration{}}
	var unexplained [][]arrival
	for _, group := range a.collectiveCalls() {
		f := q.blame(group, longestWait(group).site)
		if f.Problem == "" {
			unexplained = append(unexplained, group)
			continue
		}
		findings = append(findings, a.orMovingLoad(f, group))
		for _, r := range group {
			q.blamed[r.rank] += min(r.waiting, group[0].work-r.work)
		}
	}
	for _, group := range unexplained {
		// A rank that is late for a broadcast may hold up only the call after that, so the whole run counts too.
		f := q.blame(q.overWholeRun(group), longestWait(group).site)
		findings = append(findings, a.orMovingLoad(f, group))
	}
	for _, s := range a.sites {
		if !s.isLock() && s.waiting >= leastWait && !slices.ContainsFunc(s.uses, func(u use) bool { return u.Collectives != nil }) {
			findings = append(findings, q.judgeWaits(s))
		}
	}
	return slices.DeleteFunc(findings, func(f finding) bool { return f.cost < leastWait })
}

func longestWait(group []arrival) arrival {
	return slices.MaxFunc(group, func(a, b arrival) int { return cmp.Compare(a.waiting, b.waiting) })
}

// collectiveCalls has the ranks of each call in which any waited for long.
func (a *analysis) collectiveCalls() (groups [][]arrival) {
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
				groups[index[call]] = append(groups[index[call]], arrival{u.rank, s, c.Calls, c.Work, u.rank.scaled(waiting), spread, 0})
			}
		}
	}
	return slices.DeleteFunc(groups, func(group []arrival) bool { return longestWait(group).waiting < leastWait })
}

// orMovingLoad is f, unless a load that moves accounts for far more of the waits. One rank may have had a little more to do besides.
func (a *analysis) orMovingLoad(f finding, group []arrival) finding {
	if moving := a.movingLoad(group); f.Problem == "" || f.cost > 0 && moving.cost > 2*f.cost {
		return moving
	}
	return f
}

// movingLoad is for ranks that have as much to do in all, but not before each call.
func (a *analysis) movingLoad(group []arrival) finding {
	longest := longestWait(group)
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
		"Even out the work of each step, or synchronise less often, or only with neighbours." + crowding(longest.rank), cost, "",
	}
}

// overWholeRun has every rank, with the waits of some and all the work of each.
func (q inquiry) overWholeRun(some []arrival) []arrival {
	waiting := map[*rank]time.Duration{}
	for _, r := range some {
		waiting[r.rank] += r.waiting
	}
	all := make([]arrival, len(q.ranks))
	for i, r := range q.ranks {
		all[i] = arrival{rank: r, work: r.work(), waiting: waiting[r], blamed: q.blamed[r]}
	}
	return all
}

// blame sorts the group, the busiest first, and returns the zero finding unless that one accounts for waits that matter.
// If an earlier finding says why that rank is busy, this one has no cost.
func (q inquiry) blame(group []arrival, s *site) finding {
	slices.SortStableFunc(group, func(a, b arrival) int { return cmp.Compare(b.work, a.work) })
	busiest, idlest := group[0], group[len(group)-1]
	var delays []delay
	for _, r := range group[1:] {
		delays = append(delays, delay{r.rank, min(r.waiting, max(busiest.work-r.work-r.blamed, 0))})
	}
	cost, who := typical(delays)
	gap := busiest.work - idlest.work
	// On a crowded host the same work takes one rank longer than another.
	if cost < leastWait || !q.matters(cost) || busiest.rank.Crowded && 3*gap < busiest.work {
		return finding{}
	}
	f := finding{
		fmt.Sprintf("%s waited %s for rank %d in %v", who, duration(cost), busiest.rank.Rank, s),
		fmt.Sprintf("Rank %d worked for %s, and no other for more than %s. Give some of its work to the others, or find its slow code with oriel run --cpuprofile.",
			busiest.rank.Rank, duration(busiest.work), duration(group[1].work)),
		cost, fmt.Sprint(busiest.rank.Rank, busiest.work),
	}
	if 2*(busiest.work-group[1].work) < gap {
		f.Problem = fmt.Sprintf("an uneven load: rank %d worked for %s and rank %d for %s, so %s waited %s in %v",
			busiest.rank.Rank, duration(busiest.work), idlest.rank.Rank, duration(idlest.work), who, duration(cost), s)
		f.Advice = "Divide the work more evenly, or hand it out as ranks become free, with a win.Counter." + crowding(busiest.rank)
	}
	if 4*(q.explained[busiest.rank]-q.explained[idlest.rank]) >= gap {
		f.cost = 0
	}
	return f
}

// judgeWaits is for a site that waits for messages, signals or another rank's Post or Complete.
func (q inquiry) judgeWaits(s *site) finding {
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
	if f := q.blame(q.overWholeRun(all), s); f.Problem != "" {
		return f
	}
	cost, who := typical(long)
	if !q.matters(cost / 2) {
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
		"The ranks work in turns. Send the data sooner or in smaller pieces, or do other work until it has come.", cost, "",
	}
}

func crowding(r *rank) string {
	if !r.Crowded {
		return ""
	}
	return " There were more ranks than cores, which may be the cause."
}
