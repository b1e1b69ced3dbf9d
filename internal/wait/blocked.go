package wait

import (
	"fmt"
	"slices"

	"github.com/oriel-rma/oriel/internal/caller"
)

// Blocked has a line for each call that is blocked: its name, its place in the
// program, and what and whom it waits for.
func (w *Waiter) Blocked() []string {
	w.sleepers.mu.Lock()
	defer w.sleepers.mu.Unlock()
	var lines []string
	for _, p := range w.sleepers.taken() {
		s := &p.value
		if s.Text == "" {
			continue
		}
		site := caller.Of(s.stack[:s.depth])
		line := fmt.Sprintf("blocked in %s at %s: waits for %s", site.Call, site.Place, s.Text)
		if s.peer != Nobody {
			line += fmt.Sprintf(", from rank %d", s.peer)
		}
		lines = append(lines, line)
	}
	slices.Sort(lines)
	return slices.Compact(lines)
}
