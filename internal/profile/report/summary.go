package report

import (
	"bufio"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"
)

// A summary fits a screen.
const columns, mostSites = 100, 16

const noFindings = "No findings: no late rank, contended lock or slow way of moving data took much of the run."

func (a *analysis) writeSummary(w *bufio.Writer) {
	for i, f := range a.findings {
		wrap(w, fmt.Sprintf("%d. ", i+1), f.Problem)
		wrap(w, "   ", f.Advice)
	}
	if len(a.findings) == 0 && len(a.ranks) > 0 {
		wrap(w, "", noFindings)
	}
	for _, note := range a.notes() {
		fmt.Fprintln(w)
		wrap(w, "", note)
	}
	if len(a.ranks) == 0 {
		return
	}
	computing, moving, waiting := a.split()
	total := computing + moving + waiting
	fmt.Fprintln(w)
	wrap(w, "", fmt.Sprintf("%s: %s; %s computing, %s moving data, %s waiting",
		a.program(), a.outline(), percent(computing, total), percent(moving, total), percent(waiting, total)))
	a.writeSites(w)
}

func (a *analysis) writeSites(w *bufio.Writer) {
	shown, callWidth := a.sites[:min(len(a.sites), mostSites)], len("call")
	for _, s := range shown {
		callWidth = max(callWidth, len(s.name()))
	}
	row := func(calls, bytes, time, waiting, call, where string) {
		fmt.Fprintln(w, strings.TrimRight(fmt.Sprintf("%13s %9s %8s %8s  %-*s  %s", calls, bytes, time, waiting, callWidth, printable(call), printable(where)), " "))
	}
	fmt.Fprintln(w)
	row("calls", "bytes", "time", "waiting", "call", "where")
	for _, s := range shown {
		row(count(s.calls), size(s.bytes), duration(s.time()), duration(s.waiting), s.name(), s.where)
	}
	fmt.Fprint(w, "\nEach row is the sum over all ranks.")
	if rest := a.sites[len(shown):]; len(rest) > 0 {
		var took time.Duration
		for _, s := range rest {
			took += s.time()
		}
		fmt.Fprintf(w, " %s also has the other %s, which took %s.", pageFile, plural(int64(len(rest)), "site"), duration(took))
	}
	fmt.Fprintln(w)
}

// wrap writes a paragraph, whose later lines are indented as far as the first.
func wrap(w *bufio.Writer, prefix, text string) {
	line := prefix
	for i, word := range strings.Split(printable(text), " ") {
		switch {
		case i == 0:
			line += word
		case utf8.RuneCountInString(line+word) < columns:
			line += " " + word
		default:
			fmt.Fprintln(w, line)
			line = strings.Repeat(" ", len(prefix)) + word
		}
	}
	fmt.Fprintln(w, line)
}
