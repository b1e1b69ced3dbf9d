package main

import (
	"math"
	"slices"
)

// results holds what the rounds of one suite gave.
type results struct {
	suite     suite
	libraries []string // Oriel is the first
	rows      []row
	samples   map[cell][]float64
	failures  []failure
}

type row struct {
	name, unit string
	job        int // its index in the suite
}

type cell struct{ library, row string }

type failure struct {
	library string
	job     int
	err     error
}

func (res *results) add(library string, job int, readings []reading) {
	for _, r := range readings {
		if found := (row{r.row, r.unit, job}); !slices.Contains(res.rows, found) {
			res.rows = append(res.rows, found)
		}
		at := cell{library, r.row}
		res.samples[at] = append(res.samples[at], r.value)
	}
}

func (res *results) failure(library string, job int) error {
	for _, f := range res.failures {
		if f.library == library && f.job == job {
			return f.err
		}
	}
	return nil
}

// figure is the median of a cell. A library that failed in any round has none.
func (res *results) figure(library string, r row) (float64, bool) {
	at := cell{library, r.name}
	if other, ok := res.suite.standIns[at]; ok {
		at.row = other
	}
	if len(res.samples[at]) == 0 || res.failure(library, r.job) != nil {
		return 0, false
	}
	return median(res.samples[at]), true
}

// speedUp is the faster peer's time over Oriel's.
func (res *results) speedUp(r row) (float64, bool) {
	ours, ok := res.figure(oriel, r)
	if !ok || slices.Contains(res.suite.aside, r.name) {
		return 0, false
	}
	var theirs []float64
	for _, peer := range res.libraries[1:] {
		if figure, ok := res.figure(peer, r); ok {
			theirs = append(theirs, figure)
		}
	}
	if len(theirs) == 0 {
		return 0, false
	}
	return slices.Min(theirs) / ours, true
}

// summary is over the rows that have a speed-up.
type summary struct {
	rows        int
	mean, worst float64 // the mean is geometric
	worstRow    string
}

func (res *results) summarize(rows []row) summary {
	var s summary
	var logs float64
	for _, r := range rows {
		gain, ok := res.speedUp(r)
		if !ok {
			continue
		}
		if s.rows == 0 || gain < s.worst {
			s.worst, s.worstRow = gain, r.name
		}
		s.rows++
		logs += math.Log(gain)
		s.mean = math.Exp(logs / float64(s.rows))
	}
	return s
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
