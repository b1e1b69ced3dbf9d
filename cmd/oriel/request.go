package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/oriel-rma/oriel/internal/config"
	"github.com/oriel-rma/oriel/internal/launch"
	"github.com/oriel-rma/oriel/internal/launch/remote"
	"github.com/oriel-rma/oriel/internal/profile/report"
)

// request is the job that a command line asks for.
type request struct {
	spec     launch.Spec // without its programs
	programs []launch.Program
	remote   *remote.Config // nil for a job on this host; without its programs
	noCopy   bool
}

func parseRequest(args []string) (*request, error) {
	f := newRunFlags()
	command, rest, err := f.parse(args)
	if err != nil {
		return nil, err
	}
	timeout, errTimeout := f.duration("timeout")
	_, errGrace := f.duration("grace")
	bind, errBind := f.binding()
	hosts, errHosts := f.hostList()
	exported, errExport := f.exported()
	profiles, errProfiles := f.profiles()
	if err := cmp.Or(errTimeout, errGrace, errBind, errHosts, errExport, errProfiles); err != nil {
		return nil, err
	}
	exported = append(exported, profiles...)
	if f.Changed("grace") {
		exported = append(exported, "ORIEL_GRACE="+f.grace)
	}
	// Check the ranks' variables here, so that a bad one is reported once.
	env := slices.Concat(os.Environ(), exported)
	cfg, err := config.LoadFrom(env)
	if err == nil {
		err = report.CheckDirs(cfg.Profile, cfg.CPUProfile)
	}
	if err != nil {
		return nil, err
	}
	warned := config.Warn(os.Stderr, env)
	if hosts != nil { // each has an environment of its own
		env = append(slices.DeleteFunc(os.Environ(), func(entry string) bool { return !strings.HasPrefix(entry, "ORIEL_") }), exported...)
	}
	r := &request{noCopy: f.noCopy, spec: launch.Spec{
		Env: append(env, warned), Bind: bind, TagOutput: f.tag, Timeout: timeout, Writable: []string{cfg.Profile, cfg.CPUProfile},
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, ForwardSignals: true,
	}}

	first := launch.Program{Path: command[0], Args: command[1:]}
	switch {
	case f.Changed("np"):
		first.Ranks, err = parseRanks(f.ranks, hosts != nil)
	case rest != nil:
		err = fmt.Errorf("%s needs its own -n, as in: oriel run -n 1 ./master : -n 4 ./worker", first.Path)
	default:
		first.Ranks = cmp.Or(cfg.NP, remote.Slots(hosts), usableCPUs())
	}
	if err != nil {
		return nil, err
	}
	others, err := parseOthers(rest, hosts != nil)
	if err != nil {
		return nil, err
	}
	r.programs = append([]launch.Program{first}, others...)

	ranks := 0
	for _, p := range r.programs {
		ranks += p.Ranks
	}
	if hosts == nil {
		return r, launch.CheckRanks(ranks)
	}
	r.remote = &remote.Config{
		Hosts: hosts, SSH: strings.Fields(f.ssh), Env: r.spec.Env, Bind: bind,
		StartTimeout: cfg.StartTimeout, PeerTimeout: cfg.PeerTimeout,
	}
	r.remote.Layout, err = remote.Place(hosts, ranks)
	return r, err
}

// parseOthers reads the programs that follow the first colon.
func parseOthers(args []string, onHosts bool) (programs []launch.Program, err error) {
	for args != nil {
		f := newRunFlags()
		var command []string
		if command, args, err = f.parse(args); err != nil {
			return nil, err
		}
		var misplaced, errRanks, errExport error
		f.Visit(func(flag *pflag.Flag) {
			if flag.Name != "np" && flag.Name != "export" {
				misplaced = errors.New("--" + flag.Name + " is for the whole job, so it goes before the first program")
			}
		})
		p := launch.Program{Path: command[0], Args: command[1:]}
		p.Ranks, errRanks = parseRanks(f.ranks, onHosts)
		p.Env, errExport = f.exported()
		if err := cmp.Or(misplaced, errRanks, errExport); err != nil {
			return nil, err
		}
		programs = append(programs, p)
	}
	return programs, nil
}

func parseRanks(text string, onHosts bool) (int, error) {
	most := config.MaxLocalRanks
	if onHosts {
		most = config.MaxRanks
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 || n > most {
		return 0, fmt.Errorf("-n %q is not valid: it takes a whole number from 1 to %d", text, most)
	}
	return n, nil
}
