package profile

import (
	"fmt"
	"os"
	"path/filepath"
	"time"
)

// shortestSlowed is the shortest run for which AddSlowdown reads anything. A shorter one would notice that.
const shortestSlowed = 50 * time.Millisecond

// AddSlowdown notes, in the records of this process, how long its threads have run and how long they have waited for a core. Only Linux says.
func AddSlowdown(records ...*Record) {
	if len(records) == 0 || records[0].Elapsed < shortestSlowed {
		return
	}
	threads, _ := filepath.Glob("/proc/self/task/*/schedstat")
	for _, name := range threads {
		text, _ := os.ReadFile(name) // a thread may have ended
		var running, queued time.Duration
		_, _ = fmt.Sscan(string(text), &running, &queued)
		for _, r := range records {
			r.Running, r.Queued = r.Running+running, r.Queued+queued
		}
	}
}

// Slowed is how long some work took, with its share of the waits for a core.
func (r *Record) Slowed(work time.Duration) time.Duration {
	if r.Running <= 0 {
		return work
	}
	return work + time.Duration(float64(work)*float64(r.Queued)/float64(r.Running))
}
