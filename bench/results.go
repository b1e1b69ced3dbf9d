package main

import (
	"fmt"
	"math"
	"slices"
)

// results holds what the rounds of one suite gave.
type results struct {
	suite     suite
	libraries []string // Oriel is the first
	rows      []row
	samples   map[cell][]float64
	checksums []checksum
	failures  []failure
	wrong     []string // what peers got wrong
}

type row struct {
	name, unit string
	job        int // its index in the suite
}

type cell struct{ library, row string }

// A checksum stands for all that one run of a job read and wrote.
type checksum struct {
	library string
	job     int
	value   float64
}

type failure struct {
	library string
	job     int
	err     error
}

func (res *results) add(library string, job int, readings []reading) {
	for _, r := range readings {
		switch r.unit {
		case "checksum":
			res.checksums = append(res.checksums, checksum{library, job, r.value})
			continue
		case "wrong":
			res.noteWrong(library, job, "the result of "+r.row)
			continue
		}
		if found := (row{r.row, r.unit, job}); !slices.Contains(res.rows, found) {
			res.rows = append(res.rows, found)
		}
		at := cell{library, r.row}
		res.samples[at] = append(res.samples[at], r.value)
	}
}

// compareChecksums finds each library that gave a checksum which no other gave, unless it ran alone.
func (res *results) compareChecksums() {
	for _, c := range res.checksums {
		var others []float64
		for _, other := range res.checksums {
			if other.job == c.job && other.library != c.library {
				others = append(others, other.value)
			}
		}
		if len(others) > 0 && !slices.Contains(others, c.value) {
			res.noteWrong(c.library, c.job, "the checksum")
		}
	}
}

// noteWrong fails Oriel. A peer keeps its times, since to drop them could only flatter Oriel.
func (res *results) noteWrong(library string, job int, what string) {
	if library == oriel && res.failure(library, job) == nil {
		res.failures = append(res.failures, failure{library, job, fmt.Errorf("%s is wrong", what)})
	}
	if remark := library + " got " + what + " wrong"; library != oriel && !slices.Contains(res.wrong, remark) {
		res.wrong = append(res.wrong, remark)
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
		if !ok || slices.Contains(res.suite.unsummed, r.name) {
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

// lost is the rows on which a peer was faster, each with its speed-up.
func (res *results) lost() []string {
	var lost []string
	for _, r := range res.rows {
		if gain, ok := res.speedUp(r); ok && gain < 0.995 { // what is printed as 1.00 is level
			lost = append(lost, fmt.Sprintf("%s %.2f", r.name, gain))
		}
	}
	return lost
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
