package main

import (
	"bytes"
	"fmt"
	"math"
	"strconv"
)

// The plot has a column for each flavor of window and a panel for each series. Lengths are in pixels.
const (
	panelsDown              = 4
	panelWidth, panelHeight = 440, 250
	legendHeight            = 40
	axesLeft, axesTop       = 72, 30 // within a panel
	axesWidth, axesHeight   = 340, 180

	smallestLog2, largestLog2 = 3, 24 // of the sizes
)

// strokes differ in dashes as well as in color, for print and for the color-blind.
var strokes = map[string]string{
	oriel:   `stroke="#0072b2" stroke-width="2.5"`,
	openMPI: `stroke="#d55e00" stroke-width="1.8" stroke-dasharray="7 3"`,
	mpich:   `stroke="#009e73" stroke-width="1.8" stroke-dasharray="2 2"`,
}

type svg struct{ bytes.Buffer }

func (g *svg) printf(format string, args ...any) { fmt.Fprintf(g, format+"\n", args...) }

func (g *svg) line(x1, y1, x2, y2 float64, stroke string) {
	g.printf(`<path d="M%.1f %.1fL%.1f %.1f" %s/>`, x1, y1, x2, y2, stroke)
}

func (g *svg) text(x, y float64, anchor, text string) {
	g.printf(`<text x="%.1f" y="%.1f" text-anchor="%s">%s</text>`, x, y, anchor, text)
}

// plot draws the sweep on logarithmic axes.
func plot(res *results) []byte {
	var g svg
	width, height := len(res.suite.jobs)*panelWidth, legendHeight+panelsDown*panelHeight
	g.printf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" `+
		`font-family="sans-serif" font-size="11" fill="#222">`, width, height)
	g.printf(`<title>Latency and bandwidth of put and get, by size</title>`)
	g.printf(`<rect width="100%%" height="100%%" fill="white"/>`)

	g.printf(`<g font-size="14">`)
	const keyWidth = 140
	for i, library := range res.libraries {
		x := float64((width-keyWidth*len(res.libraries))/2 + keyWidth*i)
		g.line(x, 22, x+36, 22, strokes[library])
		g.text(x+44, 27, "start", library)
	}
	g.printf(`</g>`)

	for i, s := range res.allSeries() {
		g.printf(`<g transform="translate(%d %d)">`,
			i/panelsDown*panelWidth+axesLeft, legendHeight+i%panelsDown*panelHeight+axesTop)
		g.panel(res, s)
		g.printf(`</g>`)
	}
	g.printf(`</svg>`)
	return g.Bytes()
}

func (g *svg) panel(res *results, s series) {
	const grid = `stroke="#ddd"`
	better := map[string]string{"latency": "lower", "bandwidth": "higher"}[s.metric]
	g.printf(`<text y="-9" font-size="13"><tspan font-weight="bold">%s %s, Win_%s</tspan> (%s is better)</text>`,
		capital(s.op), s.metric, s.flavor, better)

	low, high := res.decades(s.metric)
	x := func(size int) float64 {
		return (math.Log2(float64(size)) - smallestLog2) / (largestLog2 - smallestLog2) * axesWidth
	}
	y := func(value float64) float64 {
		return (float64(high) - math.Log10(value)) / float64(high-low) * axesHeight
	}
	for log2 := smallestLog2; log2 <= largestLog2; log2 += 3 {
		at := x(1 << log2)
		g.line(at, 0, at, axesHeight, grid)
		g.text(at, axesHeight+16, "middle", fmt.Sprint(1<<(log2%10), " ", []string{"B", "KiB", "MiB"}[log2/10]))
	}
	for decade := low; decade <= high; decade++ {
		value := math.Pow10(decade)
		g.line(0, y(value), axesWidth, y(value), grid)
		g.text(-6, y(value)+4, "end", tickLabel(s.metric, value))
	}

	for _, library := range res.libraries {
		var points []byte
		for _, p := range res.curve(library, s) {
			points = fmt.Appendf(points, "%.1f,%.1f ", x(p.size), y(p.value))
		}
		if len(points) > 0 {
			g.printf(`<polyline points="%s" fill="none" stroke-linejoin="round" %s/>`, bytes.TrimSpace(points), strokes[library])
		} else {
			g.text(6, 14, "start", "no figures for "+library)
		}
	}
}

// decades gives the powers of ten around a metric's values, so that its panels share a scale.
func (res *results) decades(metric string) (low, high int) {
	least, most := math.Inf(1), math.Inf(-1)
	for _, s := range res.allSeries() {
		if s.metric != metric {
			continue
		}
		for _, library := range res.libraries {
			for _, p := range res.curve(library, s) {
				least, most = min(least, p.value), max(most, p.value)
			}
		}
	}
	if least > most {
		return 0, 1
	}
	return int(math.Floor(math.Log10(least))), int(math.Floor(math.Log10(most))) + 1
}

func tickLabel(metric string, value float64) string {
	unit, per := "MB/s", 1.0
	if metric == "latency" {
		value *= 1e3
		unit, per = timeUnit(value)
	} else if value >= 1e3 {
		unit, per = "GB/s", 1e3
	}
	return strconv.FormatFloat(value/per, 'g', 6, 64) + " " + unit
}
