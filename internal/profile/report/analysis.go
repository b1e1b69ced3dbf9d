package report

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/oriel-rma/oriel/internal/profile"
)

// analysis is a job's records, put together.
type analysis struct {
	Job
	ranks    []*rank // those that have a record, in order
	sites    []*site // the most time first
	elapsed  time.Duration
	hosts    int
	findings []finding
}

// rank is a record, and how its time divides.
type rank struct {
	*profile.Record
	sites             []*site // the job's, for each of the record's
	computing, moving time.Duration
	// share turns the time of its sites' waits, which overlap if it has many goroutines, into their part of its Waiting.
	share float64
}

// site is a place on all ranks.
type site struct {
	profile.Place
	where           string // the line, with as little of the file's path as tells it from the others
	calls, bytes    int64
	moving, waiting time.Duration
	uses            []use
}

// use is a site on one rank.
type use struct {
	rank *rank
	*profile.Site
}

func (r *rank) scaled(waiting time.Duration) time.Duration {
	return time.Duration(float64(waiting) * r.share)
}

// work is all of a rank's time but its waits.
func (r *rank) work() time.Duration { return r.Elapsed - r.Waiting }

func (s *site) time() time.Duration { return s.moving + s.waiting }

func analyse(j Job) *analysis {
	a := &analysis{Job: j}
	byPlace, hosts := map[profile.Place]*site{}, map[int]bool{}
	for _, record := range slices.SortedFunc(slices.Values(j.Records), func(a, b *profile.Record) int { return a.Rank - b.Rank }) {
		if isSound(record, j.Size) {
			a.add(record, byPlace)
			hosts[record.Host] = true
		}
	}
	a.hosts = len(hosts)
	a.shortenPaths()
	a.sites = slices.DeleteFunc(a.sites, func(s *site) bool { return s.calls == 0 && s.time() == 0 || s.Call == "" && s.bytes == 0 })
	slices.SortStableFunc(a.sites, func(a, b *site) int { return cmp.Compare(b.time(), a.time()) })
	a.findings = a.find()
	return a
}

// isSound refuses a record that names a rank or a site which does not exist.
func isSound(r *profile.Record, size int) bool {
	isRank := func(rank int) bool { return uint(rank) < uint(size) }
	isSite := func(site int) bool { return uint(site) < uint(len(r.Sites)) }
	return isRank(r.Rank) &&
		!slices.ContainsFunc(r.Trace, func(e profile.Event) bool { return !isSite(e.Site) || uint(e.Kind) > uint(profile.WaitEvent) }) &&
		!slices.ContainsFunc(r.Peers, func(p profile.Peer) bool { return !isRank(p.Rank) }) &&
		!slices.ContainsFunc(r.Sites, func(s profile.Site) bool { return s.Window != profile.NoSite && !isSite(s.Window) }) &&
		!slices.ContainsFunc(r.Locks, func(l profile.LockUse) bool { return !isSite(l.Site) || !isSite(l.Window) })
}

func (a *analysis) add(record *profile.Record, byPlace map[profile.Place]*site) {
	r := &rank{Record: record}
	var waiting time.Duration
	for i := range record.Sites {
		own := &record.Sites[i]
		s := byPlace[own.Place]
		if s == nil {
			s = &site{Place: own.Place}
			a.sites, byPlace[own.Place] = append(a.sites, s), s
		}
		s.calls, s.bytes, s.moving, s.waiting = s.calls+own.Calls, s.bytes+own.Bytes, s.moving+own.Moving, s.waiting+own.Waiting
		s.uses, r.sites = append(s.uses, use{r, own}), append(r.sites, s)
		if waiting += own.Waiting; own.Call != "" {
			r.moving += own.Moving
		}
	}
	r.share = min(float64(r.Waiting)/float64(max(waiting, 1)), 1)
	r.moving = min(r.moving, r.work())
	r.computing = r.work() - r.moving
	a.ranks, a.elapsed, a.Failure = append(a.ranks, r), max(a.elapsed, r.Elapsed), cmp.Or(a.Failure, r.Failure)
}

func (a *analysis) shortenPaths() {
	byBase := map[string][]string{}
	for _, s := range a.sites {
		if base := path.Base(s.File); !slices.Contains(byBase[base], s.File) {
			byBase[base] = append(byBase[base], s.File)
		}
	}
	for _, s := range a.sites {
		if s.File == "" {
			continue
		}
		parts, short := strings.Split(s.File, "/"), ""
		for first := len(parts) - 1; first >= 0; first-- {
			short = strings.Join(parts[first:], "/")
			if !slices.ContainsFunc(byBase[path.Base(s.File)], func(other string) bool { return other != s.File && strings.HasSuffix("/"+other, "/"+short) }) {
				break
			}
		}
		s.where = fmt.Sprintf("%s:%d", short, s.Line)
	}
}

// name is the call's. The library's own goroutines run the collective calls that don't wait.
func (s *site) name() string { return cmp.Or(s.Call, "(in the background)") }

// String is as in "Fence at main.go:23".
func (s *site) String() string {
	_, call, _ := strings.Cut(s.Call, ".")
	if s.where == "" {
		return call
	}
	return call + " at " + s.where
}

func (a *analysis) program() string {
	if len(a.ranks) == 0 {
		return "a job"
	}
	return a.ranks[0].Program
}

// outline is as in "4 ranks on 2 hosts, for 1.2 s".
func (a *analysis) outline() string {
	if len(a.ranks) == 0 {
		return plural(int64(a.Size), "rank")
	}
	return fmt.Sprintf("%s on %s, for %s", plural(int64(a.Size), "rank"), plural(int64(a.hosts), "host"), duration(a.elapsed))
}

// split is the time of all ranks.
func (a *analysis) split() (computing, moving, waiting time.Duration) {
	for _, r := range a.ranks {
		computing, moving, waiting = computing+r.computing, moving+r.moving, waiting+r.Waiting
	}
	return computing, moving, waiting
}

// notes say what the report lacks.
func (a *analysis) notes() (notes []string) {
	if a.Failure != "" {
		first, _, _ := strings.Cut(a.Failure, "\n")
		notes = append(notes, "The job did not finish: "+first+". Each rank is shown up to its last record.")
	}
	if missing := a.missing(); len(missing) > 0 {
		notes = append(notes, "There is no record of "+rankList(missing)+".")
	}
	var shortest time.Duration
	for _, r := range a.ranks {
		shortest = max(shortest, r.Shortest)
	}
	if shortest > 0 {
		notes = append(notes, "The trace is thinned: it has every epoch and wait of "+duration(shortest)+" or more, and lacks shorter ones. The counts are whole.")
	}
	return notes
}

func (a *analysis) missing() (ranks []int) {
	present := make([]bool, a.Size)
	for _, r := range a.ranks {
		present[r.Rank] = true
	}
	for rank, has := range present {
		if !has {
			ranks = append(ranks, rank)
		}
	}
	return ranks
}
