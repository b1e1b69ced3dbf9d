package ranktest

import (
	"os"
	"regexp"
	"runtime"
	"slices"

	"github.com/oriel-rma/oriel/backend"
)

// Mode is a way to run a job.
type Mode struct {
	Engine    backend.Engine // the one forced, or Auto
	Processes bool
	Hosts     int // with 2, the lower half of the ranks is on one and the rest on the other
}

// String is the name of the mode's subtest.
func (m Mode) String() string {
	switch {
	case m.Hosts > 1:
		return "hosts-" + m.Engine.String()
	case m.Processes:
		return "processes-" + m.Engine.String()
	}
	return "goroutines-" + m.Engine.String()
}

// Modes is all that this build has, or those whose names match the regular expression in ORIEL_TEST_MODES.
func Modes() []Mode {
	var modes []Mode
	for _, a := range backend.Survey() {
		if a.Engine == backend.Direct {
			a.Engine = backend.Auto
		}
		if a.Usable {
			modes = append(modes, Mode{a.Engine, false, 1}, Mode{a.Engine, true, 1})
		}
	}
	if runtime.GOOS == "linux" {
		modes = append(modes, Mode{backend.Auto, true, 2})
	}
	wanted := regexp.MustCompile(os.Getenv("ORIEL_TEST_MODES"))
	return slices.DeleteFunc(modes, func(m Mode) bool { return !wanted.MatchString(m.String()) })
}

// Processes is for Only: signals and limits need them.
func Processes(m Mode) bool { return m.Processes }

// Goroutines is for Only.
func Goroutines(m Mode) bool { return !m.Processes }
