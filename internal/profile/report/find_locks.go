package report

import (
	"fmt"
	"slices"
	"time"

	"github.com/oriel-rma/oriel/internal/profile"
)

// queueLocks wait for nothing but the lock's holder.
var queueLocks = []string{"win.Mutex.Lock", "shmembridge.SetLock"}

func (s *site) isLock() bool {
	return slices.Contains(queueLocks, s.Call) || slices.ContainsFunc(s.uses, func(u use) bool { return u.Steps[profile.Lock] > 0 })
}

// lock is the same on every rank, even if they make its window on different lines.
type lock struct {
	window collectiveCall
	target int
}

// anyTarget stands for the locks of all single ranks of a window.
const anyTarget = profile.EveryRank - 1

// holding is how long locks were held, in all and exclusively.
type holding map[lock]struct{ all, exclusive time.Duration }

func (r *rank) lockOf(use profile.LockUse) lock {
	l := lock{target: use.Target}
	for _, made := range r.Sites[use.Window].Collectives {
		if l.window.number == 0 || made.Number < l.window.number {
			l.window = collectiveCall{made.Members, made.Number}
		}
	}
	return l
}

func (h holding) add(r *rank) {
	for _, use := range r.Locks {
		keys := []lock{r.lockOf(use)}
		if use.Target != profile.EveryRank {
			keys = append(keys, lock{keys[0].window, anyTarget})
		}
		for _, key := range keys {
			held := h[key]
			if held.all += use.Holding; use.Exclusive {
				held.exclusive += use.Holding
			}
			h[key] = held
		}
	}
}

// against is the time of the holds that keep out one of l.
func (h holding) against(l lock, exclusive bool) time.Duration {
	switch {
	case l.target == profile.EveryRank:
		return h[lock{l.window, anyTarget}].exclusive
	case exclusive:
		return h[l].all + h[lock{l.window, profile.EveryRank}].all
	}
	return h[l].exclusive
}

// contendedLocks counts a wait only as far as other ranks held the lock: between hosts, even a free one takes a round trip.
func (a *analysis) contendedLocks() (findings []finding) {
	everyone := holding{}
	for _, r := range a.ranks {
		everyone.add(r)
	}
	delays, byTarget := map[*site][]delay{}, map[*site]map[int]time.Duration{}
	for _, r := range a.ranks {
		own, lost := holding{}, map[*site]time.Duration{}
		own.add(r)
		for _, use := range r.Locks {
			l, s := r.lockOf(use), r.sites[use.Site]
			waited := min(use.Blocked, everyone.against(l, use.Exclusive)-own.against(l, use.Exclusive))
			if byTarget[s] == nil {
				byTarget[s] = map[int]time.Duration{}
			}
			lost[s] += waited
			byTarget[s][use.Target] += waited
		}
		for s, waited := range lost {
			delays[s] = append(delays[s], delay{r, min(waited, r.Elapsed)})
		}
	}
	for _, s := range a.sites {
		advice := "Hold it for less time, take it shared where you only read, spread the data over more ranks, or use atomics such as Accumulate under LockAll."
		if slices.Contains(queueLocks, s.Call) {
			advice = "Hold it for less time, give each part of the data a lock of its own, or use atomics."
			for _, u := range s.uses {
				delays[s] = append(delays[s], delay{u.rank, u.rank.scaled(u.Waiting)})
			}
		}
		if cost, who := typical(delays[s]); cost >= leastWait/4 && a.matters(cost) {
			problem := fmt.Sprintf("a contended lock: %s waited %s%s in %v", who, duration(cost), hottest(byTarget[s]), s)
			findings = append(findings, finding{problem, advice, cost, ""})
		}
	}
	return findings
}

// hottest names the lock that most of the waiting was for, if there is one.
func hottest(byTarget map[int]time.Duration) string {
	var total time.Duration
	for _, waited := range byTarget {
		total += waited
	}
	for target, waited := range byTarget {
		if 2*waited > total && target != profile.EveryRank {
			return fmt.Sprintf(" for the lock on rank %d", target)
		}
	}
	return ""
}
