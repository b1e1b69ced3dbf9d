package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/oriel-rma/oriel/internal/config"
	"github.com/oriel-rma/oriel/internal/launch"
	"github.com/oriel-rma/oriel/internal/launch/remote"
)

// runFlags are the flags of oriel run.
type runFlags struct {
	*pflag.FlagSet
	ranks, timeout, grace, bind string
	profile, cpuProfile         string
	hostfile, ssh               string
	exports, hosts              []string
	tag, noCopy                 bool
}

func newRunFlags() *runFlags {
	f := &runFlags{FlagSet: pflag.NewFlagSet("run", pflag.ContinueOnError)}
	f.SetInterspersed(false)
	f.SetOutput(io.Discard)
	f.SortFlags = false
	synonyms := map[string]string{"host": "hosts", "machinefile": "hostfile", "bind-to": "bind"} // of other launchers
	f.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(cmp.Or(synonyms[name], name))
	})
	f.StringVarP(&f.ranks, "np", "n", "", "run `N` ranks (default: ORIEL_NP, or else one for each CPU, or for each slot of the hosts)")
	f.StringArrayVarP(&f.exports, "export", "x", nil, "give every rank the variable `NAME[=VALUE]`; may be repeated")
	f.StringVar(&f.bind, "bind", "none", "give each rank CPUs of its own: `WHAT` is core, numa or none")
	f.BoolVar(&f.tag, "tag-output", false, "start each line of output with its rank")
	f.StringVar(&f.timeout, "timeout", "", "after `TIME` (90, 90s, 2m) show where each rank is blocked, and end the job")
	f.StringVar(&f.grace, "grace", "", "when a rank fails, let the others go on for `TIME` (default: ORIEL_GRACE)")
	f.StringVar(&f.profile, "profile", "", "write a report of where the job's time goes into `DIR` (default: ORIEL_PROFILE)")
	f.StringVar(&f.cpuProfile, "cpuprofile", "", "write each rank's CPU profile into `DIR`, for go tool pprof (default: ORIEL_CPUPROFILE)")
	f.StringArrayVarP(&f.hosts, "hosts", "H", nil, "run over ssh on the hosts in `LIST`, such as a,b or a:4,b:4")
	f.StringVarP(&f.hostfile, "hostfile", "f", "", "run over ssh on the hosts in `FILE`, in Open MPI's or MPICH's form")
	f.BoolVar(&f.noCopy, "no-copy", false, "the program is on the hosts already")
	f.StringVar(&f.ssh, "ssh", "ssh", "reach the hosts with `COMMAND`, which is split at spaces")
	f.Bool("oversubscribe", false, "accepted and ignored: more ranks than CPUs are always allowed")
	f.Bool("allow-run-as-root", false, "accepted and ignored: root may always run a job")
	return f
}

func (f *runFlags) usage() string {
	return `Usage: oriel run [flags] PROGRAM [ARGS...] [: -n N [-x NAME=VALUE] PROGRAM [ARGS...]]...

PROGRAM is an executable, or a Go package or file, which is built first. Standard
input goes to rank 0. The exit status is that of the first rank to fail. After --,
a colon is an argument like any other.

Flags (a long one may have a single dash, as in -np 4):
` + f.FlagUsages()
}

// parse reads the flags that args start with. It returns the command that follows
// them, and the rest of args from the next program's -n on.
func (f *runFlags) parse(args []string) (command, rest []string, err error) {
	if err := f.Parse(f.withDoubleDashes(args)); err != nil {
		return nil, nil, fmt.Errorf("%w\n\n%s", err, strings.TrimSpace(f.usage()))
	}
	command = f.Args()
	for i := 0; f.ArgsLenAtDash() < 0 && i+1 < len(command) && command[i] != "--"; i++ {
		if command[i] == ":" && ranksFlag.MatchString(command[i+1]) {
			command, rest = command[:i], command[i+1:]
		}
	}
	if len(command) == 0 {
		return nil, nil, errors.New("run needs a program, as in: oriel run -n 4 ./myprogram")
	}
	return command, rest, nil
}

var ranksFlag = regexp.MustCompile(`^(-n=?\d*|--?np(=\d+)?)$`)

// exported is the variables that -x names.
func (f *runFlags) exported() (env []string, err error) {
	for _, export := range f.exports {
		name, _, hasValue := strings.Cut(export, "=")
		value, isSet := os.LookupEnv(name)
		switch {
		case name == "":
			return nil, fmt.Errorf("-x %q is not valid: it takes NAME or NAME=VALUE", export)
		case hasValue:
			env = append(env, export)
		case isSet:
			env = append(env, name+"="+value)
		default:
			fmt.Fprintf(os.Stderr, "oriel: warning: -x %s: that variable is not set\n", name)
		}
	}
	return env, nil
}

// profiles is the variables that stand for --profile and --cpuprofile.
func (f *runFlags) profiles() (env []string, err error) {
	for _, name := range []string{"profile", "cpuprofile"} {
		switch dir := f.Lookup(name).Value.String(); {
		case dir != "":
			env = append(env, "ORIEL_"+strings.ToUpper(name)+"="+dir)
		case f.Changed(name):
			return nil, fmt.Errorf("--%s needs a directory, as in --%[1]s ./profile", name)
		}
	}
	return env, nil
}

// duration reads the flag of that name, which is 0 if it was not given.
func (f *runFlags) duration(name string) (time.Duration, error) {
	text := f.Lookup(name).Value.String()
	d, ok := config.ParseDurationOrZero(text)
	if !ok && f.Changed(name) {
		return 0, fmt.Errorf("--%s %q is not valid: it takes a time, such as 90, 90s or 2m, or 0 for none", name, text)
	}
	return d, nil
}

func (f *runFlags) binding() (launch.Binding, error) {
	switch b := launch.Binding(strings.ToLower(strings.TrimSpace(f.bind))); b {
	case launch.BindCore, launch.BindNUMA:
		return b, nil
	case "none":
		return launch.Unbound, nil
	}
	return "", fmt.Errorf("--bind %q is not valid: it takes core, numa or none", f.bind)
}

// hostList is nil for a job on this host.
func (f *runFlags) hostList() (hosts []remote.Host, err error) {
	switch {
	case f.Changed("hosts") && f.Changed("hostfile"):
		return nil, errors.New("give --hosts or --hostfile, not both")
	case strings.TrimSpace(f.ssh) == "":
		return nil, errors.New("--ssh needs a command, as in --ssh 'ssh -p 2222'")
	case f.Changed("hosts"):
		if hosts, err = remote.ParseList(strings.Join(f.hosts, ",")); err != nil {
			return nil, fmt.Errorf("--hosts: %w", err)
		}
	case f.Changed("hostfile"):
		text, err := os.ReadFile(f.hostfile)
		if err == nil {
			hosts, err = remote.ParseFile(string(text))
		}
		if err != nil {
			return nil, fmt.Errorf("--hostfile %s: %w", f.hostfile, err)
		}
	}
	return hosts, nil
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
