package win

import (
	"maps"
	"slices"
	"strings"

	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/mpi"
)

const (
	noLocks       = "no_locks"
	noncontiguous = "alloc_shared_noncontig"
	ordering      = "accumulate_ordering"
	accumulateOps = "accumulate_ops"
)

var defaultHints = mpi.Info{
	noLocks: "false", noncontiguous: "false", "same_size": "false", "same_disp_unit": "false",
	ordering: "rar,raw,war,waw", accumulateOps: "same_op_no_op",
}

// withHints returns hints with the known keys of info. It changes neither, and returns hints itself if info is empty.
func withHints(hints, info mpi.Info) (mpi.Info, error) {
	if len(info) == 0 {
		return hints, nil
	}
	hints = maps.Clone(hints)
	for _, key := range slices.Sorted(maps.Keys(info)) {
		if _, known := hints[key]; !known {
			continue
		}
		value, allowed := parseHint(key, info[key])
		if allowed != "" {
			return hints, errs.New(errs.InfoValue, "the info key %s has the value %q; it takes %s", key, info[key], allowed)
		}
		hints[key] = value
	}
	return hints, nil
}

// parseHint returns a value's plain spelling, or else what the key takes.
func parseHint(key, given string) (value, allowed string) {
	value = strings.ToLower(strings.TrimSpace(given))
	choices := []string{"true", "false"}
	switch {
	case key == accumulateOps:
		choices = []string{"same_op", "same_op_no_op"}
	case key == ordering && value == "none":
		return value, ""
	case key == ordering:
		items := strings.Split(value, ",")
		for i, item := range items {
			if items[i] = strings.TrimSpace(item); !slices.Contains([]string{"rar", "raw", "war", "waw"}, items[i]) {
				return "", "none, or a list of rar, raw, war and waw"
			}
		}
		return strings.Join(items, ","), ""
	}
	if !slices.Contains(choices, value) {
		return "", strings.Join(choices, " or ")
	}
	return value, ""
}

func (w *Win) setHints(hints mpi.Info) {
	w.hints = hints
	w.rules.SetNoLocks(hints[noLocks] == "true")
}

// Info is the hints in force, defaults included: no_locks, accumulate_ordering,
// accumulate_ops, same_size, same_disp_unit and alloc_shared_noncontig. Only the
// first and the last change anything: accumulates are always ordered and atomic.
func (w *Win) Info() mpi.Info {
	if w == nil {
		return nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return maps.Clone(w.hints)
}

// SetInfo changes the hints that info names, on this rank. It is too late for alloc_shared_noncontig.
func (w *Win) SetInfo(info mpi.Info) error { return w.fail("SetInfo", w.setInfo(info)) }

func (w *Win) setInfo(info mpi.Info) error {
	if err := w.check(); err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	hints, err := withHints(w.hints, info)
	if err == nil && len(info) > 0 {
		hints[noncontiguous] = w.hints[noncontiguous]
		w.setHints(hints)
	}
	return err
}
