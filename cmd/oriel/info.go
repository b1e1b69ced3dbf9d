package main

import (
	"cmp"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"text/tabwriter"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/internal/config"
	"github.com/oriel-rma/oriel/internal/kernel"
)

func version() string {
	release := "(devel)"
	if build, ok := debug.ReadBuildInfo(); ok {
		release = cmp.Or(build.Main.Version, release)
	}
	return fmt.Sprintf("oriel %s %s %s/%s", release, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

// info prints what this build can do and what the environment asks of it. It
// fails if a variable has a bad value.
func info() (status int, err error) {
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "\nSIMD: %s\n\nEngines:\n", kernel.Level())
	for _, a := range backend.Survey() {
		state := "unavailable"
		if a.Usable {
			state = "available"
		}
		fmt.Fprintf(w, "  %v\t%s\t%s\n", a.Engine, state, a.Detail)
	}
	fmt.Fprintln(w, "\nVariables:")
	for _, s := range config.Settings() {
		value := s.Value
		switch {
		case value == "":
			value = "(not set)"
		case !s.IsSet:
			value += " (default)"
		}
		fmt.Fprintf(w, "  %s\t%s\t%s\n", s.Name, value, s.Meaning)
	}
	for _, name := range config.Unknown(os.Environ()) {
		fmt.Fprintf(w, "  %s\t(ignored)\tnot a variable of Oriel's: those are listed above\n", name)
	}
	if err := w.Flush(); err != nil {
		return statusFailed, err
	}
	if _, err := config.Load(); err != nil {
		return statusUsage, err
	}
	return 0, nil
}
