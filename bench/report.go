package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// describe is the line on the machine, the libraries and the method.
func describe(libraries []library, rounds int) string {
	processor := runtime.GOARCH
	cpuinfo, _ := os.ReadFile("/proc/cpuinfo")
	if model := regexp.MustCompile(`model name\s*: (.*)`).FindSubmatch(cpuinfo); model != nil {
		processor = string(model[1])
	}
	system := runtime.GOOS
	if release, err := os.ReadFile("/proc/sys/kernel/osrelease"); err == nil {
		system = "Linux " + strings.TrimSpace(string(release))
	}
	var versions []string
	for _, lib := range libraries {
		versions = append(versions, lib.name+" "+lib.version)
	}
	method := fmt.Sprintf("Medians of %d interleaved rounds", rounds)
	if rounds == 1 {
		method = "One round"
	}
	return fmt.Sprintf("%s, %d CPUs, %s. %s. %s; a speed-up is over the faster peer on that row.",
		processor, runtime.NumCPU(), system, strings.Join(versions, ", "), method)
}

// writeOverview has a line for each suite of several compared rows, which names every row that Oriel lost.
func writeOverview(w io.Writer, all []*results) {
	table := [][]string{{"suite", "geometric mean", "worst row", "rows lost"}}
	var notes []string
	for _, res := range all {
		s := res.summarize(res.rows)
		if s.rows < 2 || res.suite.sweep {
			continue
		}
		lost := cmp.Or(strings.Join(res.lost(), ", "), "none")
		table = append(table, []string{res.suite.name, fmt.Sprintf("%.2f", s.mean), fmt.Sprintf("%.2f", s.worst), lost})
		if res.suite.caveat != "" && !slices.Contains(notes, res.suite.caveat) {
			notes = append(notes, res.suite.caveat)
		}
	}
	if len(table) > 1 {
		fmt.Fprint(w, "\n## Speed-ups\n\n")
		writeTable(w, table)
		fmt.Fprintln(w, strings.Join(notes, " "))
	}
}

// write prints the suite as a section of Markdown.
func (res *results) write(w io.Writer) {
	fmt.Fprintf(w, "\n## %s\n\n%s\n\n", res.suite.name, res.suite.about)
	if res.suite.sweep {
		res.writeSweep(w)
	} else {
		res.writeRows(w)
	}
	fmt.Fprintln(w, strings.TrimSpace(res.suite.note+" "+res.suite.caveat))
	for _, remark := range res.wrong {
		fmt.Fprintf(w, "\n**%s.** Its times count all the same.\n", remark)
	}
	for _, f := range res.failures {
		fmt.Fprintf(w, "\n**%s %s** on `%s`, and has no part in its speed-ups:\n\n```\n%v\n```\n",
			f.library, verdict(f.err), res.suite.jobs[f.job], f.err)
	}
}

func (res *results) writeRows(w io.Writer) {
	compared := len(res.libraries) > 1
	table := [][]string{append([]string{"row"}, res.libraries...)}
	if compared {
		table[0] = append(table[0], "speed-up")
	}
	for _, r := range res.rows {
		line := append([]string{r.name}, res.cells(r)...)
		if gain, ok := res.speedUp(r); ok {
			line = append(line, fmt.Sprintf("%.2f", gain))
		} else if compared {
			line = append(line, "")
		}
		table = append(table, line)
	}
	writeTable(w, table)
	if s := res.summarize(res.rows); s.rows > 1 {
		fmt.Fprintf(w, "Geometric mean **%.2f**, worst row **%.2f** (%s).\n\n", s.mean, s.worst, s.worstRow)
	}
}

// cells gives each library's figure, all in the unit that suits the smallest.
func (res *results) cells(r row) []string {
	smallest := math.Inf(1)
	for _, library := range res.libraries {
		if figure, ok := res.figure(library, r); ok {
			smallest = min(smallest, figure)
		}
	}
	unit, per := r.unit, 1.0
	if unit == "ns" {
		unit, per = timeUnit(smallest)
	}
	var cells []string
	for _, library := range res.libraries {
		text := "missing"
		if figure, ok := res.figure(library, r); ok {
			text = threeDigits(figure/per) + " " + unit
		} else if err := res.failure(library, r.job); err != nil {
			text = verdict(err)
		} else if slices.Contains(res.suite.jobs[r.job].without, library) {
			text = "not run"
		}
		cells = append(cells, text)
	}
	return cells
}

func verdict(err error) string {
	if errors.Is(err, errTimedOut) {
		return "timed out"
	}
	return "failed"
}

// timeUnit gives the unit in which ns reads best, and its length in nanoseconds.
func timeUnit(ns float64) (string, float64) {
	switch {
	case ns >= 1e6:
		return "ms", 1e6
	case ns >= 1e3:
		return "µs", 1e3
	}
	return "ns", 1
}

// threeDigits drops the decimals that noise would fill.
func threeDigits(v float64) string {
	decimals := 0
	for limit := 99.95; v < limit && decimals < 2; limit /= 10 {
		decimals++
	}
	return strconv.FormatFloat(v, 'f', decimals, 64)
}

// writeTable pads the columns, so that the Markdown reads well in a terminal too.
func writeTable(w io.Writer, table [][]string) {
	widths := make([]int, len(table[0]))
	for _, line := range table {
		for i, text := range line {
			widths[i] = max(widths[i], utf8.RuneCountInString(text))
		}
	}
	for n, line := range table {
		fmt.Fprintf(w, "| %-*s |", widths[0], line[0])
		for i := 1; i < len(line); i++ {
			fmt.Fprintf(w, " %*s |", widths[i], line[i])
		}
		if n == 0 {
			fmt.Fprintf(w, "\n|%s|", strings.Repeat("-", widths[0]+2))
			for _, width := range widths[1:] {
				fmt.Fprintf(w, "%s:|", strings.Repeat("-", width+1))
			}
		}
		fmt.Fprintln(w)
	}
	fmt.Fprintln(w)
}
