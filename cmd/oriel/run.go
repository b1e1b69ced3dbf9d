package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"

	"github.com/spf13/pflag"

	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/launch"
	"github.com/oriel-rma/oriel/internal/launch/remote"
)

func run(args []string) (status int, err error) {
	r, err := parseRequest(args)
	if errors.Is(err, pflag.ErrHelp) {
		fmt.Print(newRunFlags().usage())
		return 0, nil
	}
	if err != nil {
		return statusUsage, err
	}

	var builds []string
	removeBuilds := func() {
		for _, dir := range builds {
			_ = os.RemoveAll(dir)
		}
	}
	defer removeBuilds()
	for i := 0; i < len(r.programs) && (r.remote == nil || !r.noCopy); i++ {
		p := &r.programs[i]
		sources, rest := goSources(p.Path, p.Args)
		if sources == nil {
			continue
		}
		dir, err := os.MkdirTemp("", "oriel-run-")
		if err != nil {
			return statusFailed, err
		}
		builds, p.Args = append(builds, dir), rest
		if p.Path, status, err = build(sources, dir, r.remote != nil); status != 0 {
			return status, err
		}
	}

	// The builds go as soon as they can, so that not even SIGKILL leaves them behind.
	if r.remote != nil {
		site, status, err := r.connect(removeBuilds)
		if err != nil {
			return status, err
		}
		defer site.Close()
		r.spec.Site = site
	} else if runtime.GOOS == "linux" {
		r.spec.Started = removeBuilds
	}
	first := r.programs[0]
	r.spec.Ranks, r.spec.Path, r.spec.Args, r.spec.Others = first.Ranks, first.Path, first.Args, r.programs[1:]
	return launch.Run(context.Background(), r.spec)
}

// connect prepares the hosts. It calls opened once it no longer needs the programs' files to have names.
func (r *request) connect(opened func()) (site *remote.Site, status int, err error) {
	for _, p := range r.programs {
		program := remote.Program{Path: p.Path, Ranks: p.Ranks}
		if !r.noCopy {
			path, status, err := launch.Find(p.Path)
			if err != nil {
				return nil, status, errors.New(errs.Detail(err) + " (if it is only on the hosts, add --no-copy)")
			}
			if program.File, err = os.Open(path); err != nil {
				return nil, statusFailed, fmt.Errorf("cannot copy the program to the hosts: %w", err)
			}
			defer program.File.Close()
		}
		r.remote.Programs = append(r.remote.Programs, program)
	}
	opened()
	return remote.Connect(*r.remote)
}
