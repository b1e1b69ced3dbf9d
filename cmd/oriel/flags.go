package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/oriel-rma/oriel/internal/config"
	"github.com/oriel-rma/oriel/internal/launch"
)

// runFlags are the flags of oriel run.
type runFlags struct {
	*pflag.FlagSet
	ranks, timeout string
	exports        []string
	tag            bool
}

func newRunFlags() *runFlags {
	f := &runFlags{FlagSet: pflag.NewFlagSet("run", pflag.ContinueOnError)}
	f.SetInterspersed(false)
	f.SetOutput(io.Discard)
	f.SortFlags = false
	f.StringVarP(&f.ranks, "np", "n", "", "run `N` ranks (default: ORIEL_NP, or else one for each CPU)")
	f.StringArrayVarP(&f.exports, "export", "x", nil, "give every rank the variable `NAME[=VALUE]`; may be repeated")
	f.BoolVar(&f.tag, "tag-output", false, "start each line of output with its rank")
	f.StringVar(&f.timeout, "timeout", "", "after `TIME` (90, 90s, 2m) show where each rank is blocked, and end the job")
	f.Bool("oversubscribe", false, "accepted and ignored: more ranks than CPUs are always allowed")
	f.Bool("allow-run-as-root", false, "accepted and ignored: root may always run a job")
	return f
}

func (f *runFlags) usage() string {
	return `Usage: oriel run [flags] PROGRAM [ARGS...]

PROGRAM is an executable, or a Go package or file, which is built first. Standard
input goes to rank 0. The exit status is that of the first rank to fail.

Flags (a long one may have a single dash, as in -np 4):
` + f.FlagUsages()
}

// parse returns the job that args describe, with PROGRAM as its Path.
func (f *runFlags) parse(args []string) (s launch.Spec, err error) {
	if err := f.Parse(f.withDoubleDashes(args)); err != nil {
		return s, fmt.Errorf("%w\n\n%s", err, strings.TrimSpace(f.usage()))
	}
	if f.NArg() == 0 {
		return s, errors.New("run needs a program, as in: oriel run -n 4 ./myprogram")
	}
	s = launch.Spec{Path: f.Arg(0), Args: f.Args()[1:], TagOutput: f.tag}
	if f.Changed("timeout") {
		var ok bool
		if s.Timeout, ok = config.ParseDuration(f.timeout); !ok && f.timeout != "0" {
			return s, fmt.Errorf("--timeout %q is not valid: it takes a time, such as 90, 90s or 2m, or 0 for none", f.timeout)
		}
	}
	if s.Env, err = f.environment(); err != nil {
		return s, err
	}
	// Check the ranks' variables here, so that a bad one is reported once.
	cfg, err := config.LoadFrom(s.Env)
	if err != nil {
		return s, err
	}
	s.Ranks = defaultRanks(cfg)
	if f.Changed("np") {
		if s.Ranks, err = strconv.Atoi(f.ranks); err != nil {
			return s, fmt.Errorf("-n %q is not valid: it takes a whole number from 1 to %d", f.ranks, config.MaxLocalRanks)
		}
	}
	return s, launch.CheckRanks(s.Ranks)
}

func (f *runFlags) environment() ([]string, error) {
	env := os.Environ()
	for _, export := range f.exports {
		name, _, hasValue := strings.Cut(export, "=")
		_, isSet := os.LookupEnv(name)
		switch {
		case name == "":
			return nil, fmt.Errorf("-x %q is not valid: it takes NAME or NAME=VALUE", export)
		case hasValue:
			env = append(env, export)
		case !isSet:
			fmt.Fprintf(os.Stderr, "oriel: warning: -x %s: that variable is not set\n", name)
		}
	}
	return env, nil
}

// withDoubleDashes respells mpiexec's -np and the like for pflag, up to PROGRAM.
func (f *runFlags) withDoubleDashes(args []string) []string {
	args = slices.Clone(args)
	for i := 0; i < len(args) && strings.HasPrefix(args[i], "-") && args[i] != "--"; i++ {
		name, _, hasValue := strings.Cut(strings.TrimLeft(args[i], "-"), "=")
		flag := f.Lookup(name)
		if len(name) == 1 {
			flag = f.ShorthandLookup(name)
		}
		switch {
		case flag != nil:
			args[i] = "--" + flag.Name + strings.TrimLeft(args[i], "-")[len(name):]
			if flag.NoOptDefVal == "" && !hasValue {
				i++
			}
		case len(name) > 1 && args[i][1] != '-' && !hasJoinedValue(name):
			args[i] = "-" + args[i] // so that a mistyped flag is reported whole
		}
	}
	return args
}

// hasJoinedValue reports whether a flag has the form of -n4 or -xNAME.
func hasJoinedValue(name string) bool {
	return name[0] == 'x' || name[0] == 'n' && strings.Trim(name[1:], "0123456789") == ""
}
