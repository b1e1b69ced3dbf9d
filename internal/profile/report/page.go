package report

import (
	"bufio"
	_ "embed"
	"encoding/json"
	"slices"
	"strings"
	"time"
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

// page is what page.js draws. Times are in nanoseconds.
type page struct {
	Program    string             `json:"program"`
	Outline    string             `json:"outline"`
	Size       int                `json:"size"`
	Findings   []finding          `json:"findings"`
	NoFindings string             `json:"noFindings"`
	Notes      []string           `json:"notes"`
	Ranks      [][4]time.Duration `json:"ranks"` // the rank, and its computing, moving and waiting
	Bin        int                `json:"bin"`   // ranks in a row of the heat map
	Engines    []string           `json:"engines"`
	Cells      [][4]int64         `json:"cells"` // from, to, engine and bytes
	Sizes      []int64            `json:"sizes"`
	Sites      []pageSite         `json:"sites"`
}

type pageSite struct {
	Call    string        `json:"call"`
	Where   string        `json:"where"`
	File    string        `json:"file"`
	Ranks   int           `json:"ranks"`
	Calls   int64         `json:"calls"`
	Bytes   int64         `json:"bytes"`
	Time    time.Duration `json:"time"`
	Waiting time.Duration `json:"waiting"`
}

func (a *analysis) writePage(w *bufio.Writer) {
	p := page{Program: a.program(), Outline: a.outline(), Size: a.Size, Findings: a.findings, NoFindings: noFindings, Notes: a.notes()}
	for _, r := range a.ranks {
		p.Ranks = append(p.Ranks, [4]time.Duration{time.Duration(r.Rank), r.computing, r.moving, r.Waiting})
		p.Sizes = append(p.Sizes, make([]int64, max(len(r.Sizes)-len(p.Sizes), 0))...)
		for class, transfers := range r.Sizes {
			p.Sizes[class] += transfers
		}
	}
	for _, s := range a.sites {
		p.Sites = append(p.Sites, pageSite{s.name(), s.where, s.File, len(s.uses), s.calls, s.bytes, s.time(), s.waiting})
	}
	a.addHeatMap(&p)
	data, _ := json.Marshal(p) // it escapes < and >, so no name can end its script
	before, after, _ := strings.Cut(pageHTML, "</main>")
	for _, text := range []string{
		before, "</main>\n<style>\n", pageCSS, "</style>\n<script type=\"application/json\" id=\"data\">", string(data),
		"</script>\n<script>\n", pageJS, "</script>", after,
	} {
		_, _ = w.WriteString(text) // Flush returns the error
	}
}

func (a *analysis) addHeatMap(p *page) {
	p.Bin = (a.Size + mostBins - 1) / mostBins
	index := map[[3]int]int{}
	add := func(from, to int, engine string, bytes int64) {
		if bytes == 0 {
			return
		}
		if !slices.Contains(p.Engines, engine) {
			p.Engines = append(p.Engines, engine)
		}
		key := [3]int{from / p.Bin, to / p.Bin, slices.Index(p.Engines, engine)}
		if _, known := index[key]; !known {
			index[key], p.Cells = len(p.Cells), append(p.Cells, [4]int64{int64(key[0]), int64(key[1]), int64(key[2])})
		}
		p.Cells[index[key]][3] += bytes
	}
	for _, r := range a.ranks {
		for _, peer := range r.Peers {
			add(r.Rank, peer.Rank, peer.Engine, peer.Sent)
			add(peer.Rank, r.Rank, peer.Engine, peer.Fetched)
		}
	}
}
