package wait

import (
	"fmt"
	"runtime"
	"slices"
	"sync"

	"github.com/oriel-rma/oriel/internal/caller"
)

// blockedSet holds the waits that have gone to sleep, so that a hang can explain itself.
type blockedSet struct {
	mu      sync.Mutex
	records pool[blockedRecord]
}

type blockedRecord struct {
	text  string
	peer  int
	stack [24]uintptr
	depth int
}

func (s *blockedSet) add(text string) *pooled[blockedRecord] {
	s.mu.Lock()
	defer s.mu.Unlock()
	entry := s.records.take(func() blockedRecord { return blockedRecord{} })
	r := &entry.value
	r.text, r.peer, r.depth = text, Nobody, runtime.Callers(3, r.stack[:])
	return entry
}

func (s *blockedSet) setPeer(entry *pooled[blockedRecord], peer int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	entry.value.peer = peer
}

func (s *blockedSet) remove(entry *pooled[blockedRecord]) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.records.give(entry)
}

// Blocked has a line for each call that is blocked: its name, its place in the
// program, and what and whom it waits for.
func (w *Waiter) Blocked() []string {
	s := &w.blocked
	s.mu.Lock()
	defer s.mu.Unlock()
	var lines []string
	for _, entry := range s.records.taken() {
		r := &entry.value
		if r.text == "" {
			continue
		}
		site := caller.Of(r.stack[:r.depth])
		line := fmt.Sprintf("blocked in %s at %s: waits for %s", site.Call, site.Place, r.text)
		if r.peer != Nobody {
			line += fmt.Sprintf(", from rank %d", r.peer)
		}
		lines = append(lines, line)
	}
	slices.Sort(lines)
	return slices.Compact(lines)
}
