package main

import (
	"fmt"
	"strconv"
	"strings"
)

// A suite is the jobs behind one table.
type suite struct {
	name, about string
	note        string // printed under the table
	caveat      string // printed there and under the overview
	jobs        []job
	sweep       bool     // its rows are curves
	aside       []string // rows that have no speed-up
	unsummed    []string // rows whose speed-up is left out of the summary
	standIns    map[cell]string
}

// A job is one run of a subcommand of ./ranks, or of its twin in ./c.
type job struct {
	subcommand string
	flavor     string
	ranks      int
	scale      int // divides the counts
	tcp        bool
	without    []string // libraries that are left out
	wall       string   // if set, a row for the time of the whole command
}

func (j job) args() []string {
	return strings.Fields(j.subcommand + " " + strconv.Itoa(max(j.scale, 1)) + " " + j.flavor)
}

func (j job) String() string { return strings.TrimSpace(j.subcommand + " " + j.flavor) }

const copyNote = "copy1M is a plain copy within one process, for reference."

const workNote = "Oriel's checksum of all that was read and written is held against the peers'."

const programsNote = "Each program checks its result. Communication is the most that a rank spent in the library's calls."

const totalsCaveat = "The programs' mean and worst row are of communication, since a total measures the compilers too."

var totals = []string{"updates-total", "multiply-total", "hash-total"}

// Open MPI shares an allocated window whatever it is told, so the jobs on TCP have created ones.
var suites = []suite{
	{
		name: "work-allocate", about: "What programs do: two active ranks, scattered addresses, a window from Win_allocate.",
		jobs: []job{{subcommand: "work", flavor: "allocate", ranks: 2}}, note: workNote,
	},
	{
		name: "work-create", about: "What programs do, on a window from Win_create over ordinary memory.",
		jobs: []job{{subcommand: "work", flavor: "create", ranks: 2, scale: 5}}, note: workNote,
	},
	{
		name: "work-tcp", about: "What programs do, on a created window and TCP over loopback.",
		jobs: []job{{subcommand: "work", flavor: "create", ranks: 2, scale: 50, tcp: true}}, note: workNote,
	},
	{
		name: "programs-allocate", about: "Three whole programs on two ranks, with windows from Win_allocate.",
		jobs:     []job{{subcommand: "programs", flavor: "allocate", ranks: 2}},
		unsummed: totals, note: programsNote, caveat: totalsCaveat,
	},
	{
		name: "programs-create", about: "The whole programs, with smaller tables, with windows from Win_create.",
		jobs:     []job{{subcommand: "programs", flavor: "create", ranks: 2, scale: 8}},
		unsummed: totals, note: programsNote, caveat: totalsCaveat,
	},
	{
		name: "programs-tcp", about: "The whole programs, smaller still, with created windows and TCP over loopback.",
		jobs:     []job{{subcommand: "programs", flavor: "create", ranks: 2, scale: 128, tcp: true}},
		unsummed: totals, note: programsNote, caveat: totalsCaveat,
	},
	{
		name: "allocate", about: "Two ranks, a window from Win_allocate.",
		jobs:  []job{{subcommand: "window", flavor: "allocate", ranks: 2}},
		aside: []string{"copy1M"}, note: copyNote,
	},
	{
		name: "create", about: "Two ranks, a window from Win_create over ordinary memory.",
		jobs:  []job{{subcommand: "window", flavor: "create", ranks: 2, scale: 5}},
		aside: []string{"copy1M"}, note: copyNote,
	},
	{
		name: "dynamic", about: "Two ranks, a dynamic window over memory from Alloc_mem.",
		jobs:  []job{{subcommand: "window", flavor: "dynamic", ranks: 2, scale: 5}},
		aside: []string{"copy1M"}, note: copyNote,
		caveat: "The dynamic window's figure is for memory from AllocMem; attached Go memory is reached as a created window is.",
	},
	{
		name: "tcp", about: "Two ranks, a created window, TCP over loopback.",
		jobs:     []job{{subcommand: "window", flavor: "create", ranks: 2, scale: 100, tcp: true}},
		aside:    []string{"copy1M"},
		standIns: map[cell]string{{mpich, "put8"}: "get8"},
		note: copyNote + " MPICH's put8 is given the time of its get8, " +
			"because its flush of a put returns in half a round trip.",
	},
	{
		name: "crowd", about: "64 ranks put to a neighbour and fence; one of two ranks waits 1 s in a barrier.",
		jobs: []job{
			{subcommand: "crowd", ranks: 64, without: []string{mpich}},
			{subcommand: "idle", ranks: 2},
		},
		aside: []string{"waiting-cpu"},
		note: "MPICH is left out of the ring because its ranks spin while they wait. " +
			"waiting-cpu is the share of one core.",
	},
	{
		name: "start", about: "Ranks start, allocate a window and exit: the time of the whole command.",
		jobs: []job{
			{subcommand: "start", ranks: 4, wall: "4-ranks"},
			{subcommand: "resident", ranks: 256, wall: "256-ranks", without: []string{openMPI, mpich}},
		},
		note: "The 256 ranks also put to a neighbour and fence; largest-resident is the peak of the largest.",
	},
	{
		name: "shmem", about: "Two PEs, package shmembridge beside Open MPI's OpenSHMEM.",
		jobs: []job{{subcommand: "shmem", ranks: 2, without: []string{mpich}}},
		note: "MPICH has no OpenSHMEM. Open MPI's runs on UCX's shared-memory transports. A ping-pong is a round trip. " +
			"scattered-add is 1,000 atomics and a quiet.",
	},
	{
		name: "collective", about: "Two ranks, collectives and messages.",
		jobs: []job{{subcommand: "collective", ranks: 2}},
		note: "The ranks take turns as Bcast's root, so that neither runs ahead. A ping-pong is a round trip.",
	},
	{
		name: "sweep", about: "Two ranks, put and get from 8 B to 16 MiB, in the OSU benchmarks' format.",
		jobs: []job{
			{subcommand: "sweep", flavor: "allocate", ranks: 2},
			{subcommand: "sweep", flavor: "create", ranks: 2},
		},
		sweep: true,
		note: "Latency is one transfer and a flush. For bandwidth, 64 transfers to adjacent memory " +
			"share a flush, or as many as make 16 MiB. A MB is a million bytes.",
	},
}

// selectSuites takes the names of suites, and "work" and "programs" for the three whose names start so.
func selectSuites(names []string) ([]suite, error) {
	if len(names) == 0 {
		return suites, nil
	}
	var chosen []suite
	for _, name := range names {
		var known []string
		before := len(chosen)
		for _, s := range suites {
			known = append(known, s.name)
			if s.name == name || strings.HasPrefix(s.name, name+"-") {
				chosen = append(chosen, s)
			}
		}
		if len(chosen) == before {
			return nil, fmt.Errorf("there is no suite %q; flags come first, then any of %s", name, strings.Join(known, ", "))
		}
	}
	return chosen, nil
}
