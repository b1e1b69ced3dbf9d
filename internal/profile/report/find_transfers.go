package report

// The problems here make a rank slow to move its data.

import (
	"fmt"
	"slices"
	"time"

	"github.com/oriel-rma/oriel/internal/profile"
)

const (
	manySteps = 32 // of one rank; fewer make no habit
	manyBytes = 1 << 20
	smallPut  = 1024
)

// explain notes the delays that are worth a finding.
func (a *analysis) explain(explained map[*rank]time.Duration, delays []delay) {
	for _, d := range delays {
		if a.costly(d.time) {
			explained[d.rank] = max(explained[d.rank], d.time)
		}
	}
}

// ordinaryMemory finds windows that ranks of one host reach by the Copy engine, because their memory is not in the heap.
func (a *analysis) ordinaryMemory(explained map[*rank]time.Duration) (findings []finding) {
	delays := map[*site][]delay{} // by the site that made the window
	for _, r := range a.ranks {
		type sums struct {
			steps, ordinary, bytes int64
			moving                 time.Duration
		}
		windows := make([]sums, len(r.Sites))
		for _, s := range r.Sites {
			if s.Window != profile.NoSite {
				w := &windows[s.Window]
				*w = sums{w.steps + s.Indirect, w.ordinary + s.Ordinary, w.bytes + s.Bytes, w.moving + s.Moving}
			}
		}
		for i, w := range windows {
			if 2*w.ordinary > w.steps && (w.ordinary >= manySteps || w.bytes >= manyBytes) {
				delays[r.sites[i]] = append(delays[r.sites[i]], delay{r, min(w.moving, r.moving)})
			}
		}
	}
	for _, s := range a.sites {
		cost, who := typical(delays[s])
		if !a.costly(cost) {
			continue
		}
		a.explain(explained, delays[s])
		advice := "Take its memory from mpi.AllocMem, or make it with win.Allocate."
		if s.Call == "win.CreateDynamic" {
			advice = "Attach memory from mpi.AllocMem."
		}
		findings = append(findings, finding{
			fmt.Sprintf("the window from %v is over ordinary memory, so %s spent %s reaching it by the copy engine", s, who, duration(cost)),
			advice + " Ranks on one host then reach it directly, with loads and stores.", cost, "",
		})
	}
	return findings
}

// atStake is the part of the run that some calls account for. The samples of very short ones hardly ever include
// a wait for a core, so on a busy host their time is far less than their share of the run.
func (r *rank) atStake(took time.Duration, calls int64) time.Duration {
	if took < time.Duration(calls)*time.Microsecond {
		return min(r.Slowed(took), r.moving+r.computing)
	}
	return min(took, r.moving)
}

// flushedPuts finds small puts and accumulates that are completed one by one.
func (a *analysis) flushedPuts(explained map[*rank]time.Duration) (findings []finding) {
	for _, s := range a.sites {
		var flush *site
		var delays, stakes []delay
		var calls, bytes int64
		for _, put := range s.uses {
			if at := put.flushedAt(); at != profile.NoSite {
				took := put.Moving
				if flush = put.rank.sites[at]; flush != s {
					took += put.rank.Sites[at].Moving
				}
				delays, calls, bytes = append(delays, delay{put.rank, min(took, put.rank.moving)}), calls+put.Calls, bytes+put.Bytes
				stakes = append(stakes, delay{put.rank, put.rank.atStake(took, put.Calls)})
			}
		}
		cost, who := typical(delays)
		stake, _ := typical(stakes)
		if !a.costly(stake) {
			continue
		}
		a.explain(explained, stakes)
		f := finding{
			fmt.Sprintf("a flush after every small put: %v follows each %v", flush, s),
			"Issue many and flush once, or join them into one larger put.", stake, "",
		}
		if flush == s {
			f.Problem = fmt.Sprintf("a round trip for every small put: each %v waits until it is complete", s)
			f.Advice = "Start many with PutNBI and complete them with one Quiet, or join them into one larger put."
		}
		f.Problem += fmt.Sprintf(" (%s of %s), and %s spent %s there", plural(calls, "call"), size(bytes/calls), who, duration(cost))
		findings = append(findings, f)
	}
	return findings
}

// blockingPuts are complete on return.
var blockingPuts = []string{"shmembridge.P", "shmembridge.IntP", "shmembridge.Put", "shmembridge.Putmem"}

// flushedAt is the rank's site that completes each of u's small puts, or NoSite. It goes by the counts, so that no put has to keep any state.
func (u use) flushedAt() int {
	sites := u.rank.Sites
	if !writes(u.Site) || u.Calls < manySteps || u.Bytes > u.Calls*smallPut {
		return profile.NoSite
	}
	flush := profile.NoSite
	for i := range sites {
		switch s := &sites[i]; {
		case s == u.Site:
			if slices.Contains(blockingPuts, s.Call) && 2*s.Indirect > s.Calls {
				flush = i
			}
		case 10*s.Calls < 9*u.Calls || 9*s.Calls > 10*u.Calls, s.Call == "":
		case s.Steps[profile.Flush] == s.Calls && s.Bytes == 0 && (s.Window == u.Window || s.Window == profile.NoSite):
			flush = i
		case !writes(s):
			return profile.NoSite // the same loop reads, locks or tells another rank, and so needs its flush
		case s.Window == u.Window && s.File == u.File && s.Steps[profile.Flush] == 0:
			return profile.NoSite // the flush is for several puts
		}
	}
	return flush
}

// writes reports whether each of a site's calls is one put or one accumulate.
func writes(s *profile.Site) bool {
	return s.Steps[profile.Put]+s.Steps[profile.Update] == s.Calls && s.Steps[profile.Fetch] == 0
}
