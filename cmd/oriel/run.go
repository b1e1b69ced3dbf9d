package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"

	"github.com/spf13/pflag"

	"github.com/oriel-rma/oriel/internal/config"
	"github.com/oriel-rma/oriel/internal/launch"
)

func run(args []string) (status int, err error) {
	flags := newRunFlags()
	spec, err := flags.parse(args)
	if errors.Is(err, pflag.ErrHelp) {
		fmt.Print(flags.usage())
		return 0, nil
	}
	if err != nil {
		return statusUsage, err
	}
	spec.Stdin, spec.Stdout, spec.Stderr, spec.ForwardSignals = os.Stdin, os.Stdout, os.Stderr, true

	if sources, rest := goSources(spec.Path, spec.Args); sources != nil {
		dir, err := os.MkdirTemp("", "oriel-run-")
		if err != nil {
			return statusFailed, err
		}
		remove := func() { _ = os.RemoveAll(dir) }
		defer remove()
		if runtime.GOOS == "linux" {
			spec.Started = remove // so that not even SIGKILL leaves it behind
		}
		if spec.Path, status, err = build(sources, dir); status != 0 {
			return status, err
		}
		spec.Args = rest
	}
	return launch.Run(context.Background(), spec)
}

func defaultRanks(cfg config.Config) int {
	if cfg.NP != 0 {
		return cfg.NP
	}
	return runtime.NumCPU()
}
