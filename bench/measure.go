package main

import (
	"context"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A reading is one line of a program's output.
type reading struct {
	row   string
	value float64
	unit  string
}

// measure runs the rounds of a suite. A library that fails a job is not given it again.
func measure(ctx context.Context, s suite, libraries []library, opts options, progress io.Writer) *results {
	res := &results{suite: s, samples: map[cell][]float64{}}
	for _, lib := range libraries {
		res.libraries = append(res.libraries, lib.name)
	}
	for round := range opts.rounds {
		for i, j := range s.jobs {
			for _, lib := range libraries {
				if ctx.Err() != nil || slices.Contains(j.without, lib.name) || res.failure(lib.name, i) != nil {
					continue
				}
				fmt.Fprintf(progress, "%s, round %d of %d: %s on %s ... ", s.name, round+1, opts.rounds, j, lib.name)
				began := time.Now()
				readings, err := runJob(ctx, lib, j, opts.timeout)
				if err != nil {
					res.failures = append(res.failures, failure{lib.name, i, err})
					fmt.Fprintln(progress, err)
					continue
				}
				res.add(lib.name, i, readings)
				fmt.Fprintf(progress, "%.1f s\n", time.Since(began).Seconds())
			}
		}
	}
	res.compareChecksums()
	return res
}

func runJob(ctx context.Context, lib library, j job, timeout time.Duration) ([]reading, error) {
	cmd, err := lib.command(j)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	text, took, err := cmd.run(ctx)
	if err != nil {
		return nil, err
	}
	readings := parseReadings(text)
	if j.wall != "" {
		readings = slices.Insert(readings, 0, reading{j.wall, float64(took.Nanoseconds()), "ns"})
	}
	if len(readings) == 0 {
		return nil, fmt.Errorf("it printed no rows%s", excerpt(text))
	}
	return readings, nil
}

// parseReadings passes over other lines, because UCX prints its warnings among them.
func parseReadings(text string) []reading {
	var readings []reading
	for line := range strings.Lines(text) {
		fields := strings.Fields(line)
		if len(fields) != 3 || !slices.Contains([]string{"ns", "%", "MiB", "checksum", "wrong"}, fields[2]) {
			continue
		}
		if value, err := strconv.ParseFloat(fields[1], 64); err == nil && value >= 0 && !math.IsInf(value, 0) {
			readings = append(readings, reading{fields[0], value, fields[2]})
		}
	}
	return readings
}
