package main

import (
	"fmt"
	"io"
	"path"
	"strconv"
	"strings"
)

// A series is the rows of the sweep named flavor/op/metric/size, for each size.
type series struct{ flavor, op, metric string }

type point struct {
	size  int
	value float64 // latency in µs, or bandwidth in MB/s
}

func (s series) String() string { return path.Join(s.flavor, s.op, s.metric) }

// allSeries has four for each flavor of window.
func (res *results) allSeries() []series {
	var all []series
	for _, j := range res.suite.jobs {
		for _, metric := range []string{"latency", "bandwidth"} {
			all = append(all, series{j.flavor, "put", metric}, series{j.flavor, "get", metric})
		}
	}
	return all
}

func (res *results) rowsOf(s series) []row {
	var rows []row
	for _, r := range res.rows {
		if path.Dir(r.name) == s.String() {
			rows = append(rows, r)
		}
	}
	return rows
}

func (res *results) curve(library string, s series) []point {
	var points []point
	for _, r := range res.rowsOf(s) {
		size, err := strconv.Atoi(path.Base(r.name))
		ns, ok := res.figure(library, r)
		if err != nil || !ok || ns == 0 {
			continue
		}
		if s.metric == "latency" {
			points = append(points, point{size, ns / 1e3})
		} else {
			points = append(points, point{size, float64(size) / ns * 1e3})
		}
	}
	return points
}

func (res *results) writeSweep(w io.Writer) {
	table := [][]string{{"series", "geometric mean of speed-ups", "worst", "at bytes"}}
	for _, s := range res.allSeries() {
		for _, library := range res.libraries {
			if points := res.curve(library, s); len(points) > 0 {
				writeOSU(w, library, s, points)
			}
		}
		if sum := res.summarize(res.rowsOf(s)); sum.rows > 0 {
			table = append(table, []string{
				s.String(), fmt.Sprintf("%.2f", sum.mean), fmt.Sprintf("%.2f", sum.worst), path.Base(sum.worstRow),
			})
		}
	}
	if len(table) > 1 {
		writeTable(w, table)
	}
}

// writeOSU gives latency a third decimal, without which 15 and 24 ns look the same.
func writeOSU(w io.Writer, library string, s series, points []point) {
	unit, decimals := "us", 3
	if s.metric == "bandwidth" {
		unit, decimals = "MB/s", 2
	}
	fmt.Fprintf(w, "```\n# %s MPI_%s %s Test\n", library, capital(s.op), capital(s.metric))
	fmt.Fprintf(w, "# Window creation: MPI_Win_%s\n# Synchronization: MPI_Win_flush\n", s.flavor)
	fmt.Fprintf(w, "%-10s%20s\n", "# Size", capital(s.metric)+" ("+unit+")")
	for _, p := range points {
		fmt.Fprintf(w, "%-10d%20.*f\n", p.size, decimals, p.value)
	}
	fmt.Fprint(w, "```\n\n")
}

func capital(word string) string { return strings.ToUpper(word[:1]) + word[1:] }
