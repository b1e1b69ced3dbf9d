package wait

import (
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/oriel-rma/oriel/internal/caller"
)

// blockedSet holds the waits that have gone to sleep, so that a hang can explain itself.
type blockedSet struct {
	mu      sync.Mutex
	records []*blockedRecord // the first n are in use
	n       int
}

type blockedRecord struct {
	index int
	text  string
	peer  atomic.Int32
	stack [24]uintptr
	depth int
}

func (s *blockedSet) add(text string) *blockedRecord {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.n == len(s.records) {
		s.records = append(s.records, &blockedRecord{index: s.n})
	}
	r := s.records[s.n]
	s.n++
	r.text, r.depth = text, runtime.Callers(3, r.stack[:])
	r.peer.Store(Nobody)
	return r
}

func (s *blockedSet) remove(r *blockedRecord) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.n--
	last := s.records[s.n]
	s.records[r.index], s.records[s.n] = last, r
	last.index, r.index = r.index, s.n
}

// Blocked has a line for each call that is blocked: its name, its place in the
// program, and what and whom it waits for.
func (w *Waiter) Blocked() []string {
	s := &w.blocked
	s.mu.Lock()
	defer s.mu.Unlock()
	var lines []string
	for _, r := range s.records[:s.n] {
		site := caller.Of(r.stack[:r.depth])
		line := fmt.Sprintf("blocked in %s at %s: waits for %s", site.Call, site.Place, r.text)
		if peer := r.peer.Load(); peer != Nobody {
			line += fmt.Sprintf(", from rank %d", peer)
		}
		lines = append(lines, line)
	}
	slices.Sort(lines)
	return slices.Compact(lines)
}
