package launch

import (
	"slices"
	"strings"

	"github.com/oriel-rma/oriel/internal/config"
)

// raceHistory has the race detector remember about a million accesses of each goroutine, for at most 16 MB each.
// The checker shows it an operation late, and by default it has often forgotten the other access by then.
const raceHistory = "history_size=128"

// withRaceHistory adds raceHistory to GORACE in the environment of a checked rank, unless the user has chosen a size.
// The detector reads the variable before any Go code runs, so a rank can't set it itself. Names in env are unique.
func withRaceHistory(env []string) []string {
	if cfg, _ := config.LoadFrom(env); !cfg.Check { // a bad value is for the rank to report
		return env
	}
	i := slices.IndexFunc(env, func(entry string) bool { return strings.HasPrefix(entry, "GORACE=") })
	if i < 0 {
		return append(env, "GORACE="+raceHistory)
	}
	if !strings.Contains(env[i], "history_size=") {
		env[i] += " " + raceHistory
	}
	return env
}
