package report

import (
	"bufio"
	_ "embed"
	"fmt"
	"slices"
	"strings"
)

var (
	//go:embed page.html
	pageHTML string
	//go:embed page.css
	pageCSS string
	//go:embed page.js
	pageJS string
)

// mostBins is how many rows and columns the heat map has at most. In a larger job each stands for several ranks.
const mostBins = 256

func (a *analysis) writePage(w *bufio.Writer) {
	before, after, _ := strings.Cut(pageHTML, "</main>")
	put(w, before, "</main>\n<style>\n", pageCSS, "</style>\n<script type=\"application/json\" id=\"data\">")
	a.writeData(w)
	put(w, "</script>\n<script>\n", pageJS, "</script>", after)
}

// writeData writes the JSON that page.js draws, with times in nanoseconds. It does so by hand,
// because encoding/json takes longer to learn of a few structs than the rest of a small page takes.
func (a *analysis) writeData(w *bufio.Writer) {
	heat := a.heatMap()
	text := func(text string) { put(w, quoted(text)) }
	fmt.Fprintf(w, `{"program":%s,"outline":%s,"size":%d,"noFindings":%s,"bin":%d`,
		quoted(a.program()), quoted(a.outline()), a.Size, quoted(noFindings), heat.bin)
	writeList(w, "findings", a.findings, func(f finding) { fmt.Fprintf(w, `{"problem":%s,"advice":%s}`, quoted(f.Problem), quoted(f.Advice)) })
	writeList(w, "notes", a.notes(), text)
	writeList(w, "ranks", a.ranks, func(r *rank) { fmt.Fprintf(w, "[%d,%d,%d,%d]", r.Rank, r.computing, r.moving, r.Waiting) })
	writeList(w, "engines", heat.engines, text)
	writeList(w, "cells", heat.cells, func(c cell) { fmt.Fprintf(w, "[%d,%d,%d,%d]", c.from, c.to, c.engine, heat.bytes[c]) })
	writeList(w, "sizes", a.sizes(), func(transfers int64) { fmt.Fprint(w, transfers) })
	writeList(w, "sites", a.sites, func(s *site) {
		fmt.Fprintf(w, `{"call":%s,"where":%s,"file":%s,"ranks":%d,"calls":%d,"bytes":%d,"time":%d,"waiting":%d}`,
			quoted(s.name()), quoted(s.where), quoted(s.File), len(s.uses), s.calls, s.bytes, s.time(), s.waiting)
	})
	put(w, "}")
}

// writeList adds a list to an object that has a member already.
func writeList[T any](w *bufio.Writer, name string, items []T, write func(T)) {
	put(w, `,"`, name, `":[`)
	for i, item := range items {
		if i > 0 {
			put(w, ",")
		}
		write(item)
	}
	put(w, "]")
}

func put(w *bufio.Writer, texts ...string) {
	for _, text := range texts {
		_, _ = w.WriteString(text) // Flush returns the error
	}
}

// sizes is the sum of the ranks' Sizes.
func (a *analysis) sizes() (sizes []int64) {
	for _, r := range a.ranks {
		sizes = append(sizes, make([]int64, max(len(r.Sizes)-len(sizes), 0))...)
		for class, transfers := range r.Sizes {
			sizes[class] += transfers
		}
	}
	return sizes
}

// heatMap is the bytes from rank to rank.
type heatMap struct {
	bin     int // the ranks in a row or a column
	engines []string
	cells   []cell // the keys of bytes, in a fixed order
	bytes   map[cell]int64
}

// cell is a row, a column and an index in engines.
type cell struct{ from, to, engine int }

func (a *analysis) heatMap() *heatMap {
	h := &heatMap{bin: (a.Size + mostBins - 1) / mostBins, bytes: map[cell]int64{}}
	for _, r := range a.ranks {
		for _, peer := range r.Peers {
			h.add(r.Rank, peer.Rank, peer.Engine, peer.Sent)
			h.add(peer.Rank, r.Rank, peer.Engine, peer.Fetched)
		}
	}
	return h
}

func (h *heatMap) add(from, to int, engine string, bytes int64) {
	if bytes == 0 {
		return
	}
	if !slices.Contains(h.engines, engine) {
		h.engines = append(h.engines, engine)
	}
	c := cell{from / h.bin, to / h.bin, slices.Index(h.engines, engine)}
	if _, known := h.bytes[c]; !known {
		h.cells = append(h.cells, c)
	}
	h.bytes[c] += bytes
}
