package main

import (
	"context"
	"encoding/xml"
	"fmt"
	"io"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func suiteNamed(t *testing.T, name string) suite {
	chosen, err := selectSuites([]string{name})
	require.NoError(t, err)
	return chosen[0]
}

// printed is the results of a suite whose first job printed these outputs.
func printed(s suite, outputs map[string]string) *results {
	res := &results{suite: s, libraries: []string{oriel, openMPI, mpich}, samples: map[cell][]float64{}}
	for _, library := range res.libraries {
		res.add(library, 0, parseReadings(outputs[library]))
	}
	return res
}

// markdown is what res writes, without the padding.
func markdown(res *results) string {
	var text strings.Builder
	res.write(&text)
	return strings.Join(strings.Fields(text.String()), " ")
}

func TestArguments(t *testing.T) {
	opts, err := parseArgs(nil, io.Discard)
	require.NoError(t, err)
	assert.Len(t, opts.suites, len(suites))

	for args, complaint := range map[string]string{
		"alocate":          `no suite "alocate"`,
		"tcp -alone":       "flags come first",
		"-rounds 0":        "1 or more",
		"-timeout 0s":      "positive",
		"-plot a.svg tcp":  "sweep suite",
		"-rounds several ": "invalid value",
	} {
		var stderr strings.Builder
		_, err := parseArgs(strings.Fields(args), &stderr)
		assert.Error(t, err, args)
		assert.Contains(t, stderr.String(), complaint)
	}
}

func TestParseReadingsKeepsOnlyRows(t *testing.T) {
	assert.Equal(t, []reading{{"put8", 14.5, "ns"}, {"waiting-cpu", 0, "%"}},
		parseReadings("put8 14.500 ns\nUCX WARN 3 things\nwaited 3 times\nget8 nan ns\n\nwaiting-cpu 0.000 %"))
}

func TestMedian(t *testing.T) {
	assert.Equal(t, 2.0, median([]float64{9, 1, 2}))
	assert.Equal(t, 2.5, median([]float64{9, 1, 2, 3}))
}

func TestTableComparesWithTheFasterPeer(t *testing.T) {
	text := markdown(printed(suiteNamed(t, "tcp"), map[string]string{
		oriel:   "put8 10 ns\nput8 900 ns\nput8 9 ns\nget8 160 ns\ncopy1M 30000 ns",
		openMPI: "put8 100 ns\nget8 2000 ns\ncopy1M 1500 ns",
		mpich:   "put8 40 ns\nget8 80 ns",
	}))
	assert.Contains(t, text, "| put8 | 10.0 ns | 100 ns | 80.0 ns | 8.00 |", "MPICH's get8 stands in")
	assert.Contains(t, text, "| get8 | 160 ns | 2000 ns | 80.0 ns | 0.50 |")
	assert.Contains(t, text, "| copy1M | 30.0 µs | 1.50 µs | missing | |")
	assert.Contains(t, text, "Geometric mean **2.00**, worst row **0.50** (get8).")
}

func TestAFamilyOfSuitesHasOneName(t *testing.T) {
	chosen, err := selectSuites([]string{"work", "programs-tcp", "tcp"})
	require.NoError(t, err)
	var names []string
	for _, s := range chosen {
		names = append(names, s.name)
	}
	assert.Equal(t, []string{"work-allocate", "work-create", "work-tcp", "programs-tcp", "tcp"}, names)
}

func TestOverviewNamesLostRows(t *testing.T) {
	var text strings.Builder
	writeOverview(&text, []*results{
		printed(suiteNamed(t, "programs-tcp"), map[string]string{
			oriel: "hash-total 50 ns\nhash-communication 10 ns\nupdates-communication 10 ns",
			mpich: "hash-total 40 ns\nhash-communication 20 ns\nupdates-communication 80 ns",
		}),
		printed(suiteNamed(t, "dynamic"), map[string]string{oriel: "put8 1 ns\nget8 1 ns", mpich: "put8 9 ns\nget8 1 ns"}),
	})
	overview := strings.Join(strings.Fields(text.String()), " ")
	assert.Contains(t, overview, "| programs-tcp | 4.00 | 2.00 | hash-total 0.80 | | dynamic | 3.00 | 1.00 | none |")
	assert.Contains(t, overview, "for memory from AllocMem")
}

func TestWrongResults(t *testing.T) {
	const right, odd = "chase 2 ns\nwork 7 checksum", "chase 1 ns\nwork 8 checksum"
	res := printed(suiteNamed(t, "work-tcp"), map[string]string{oriel: odd, openMPI: right, mpich: right})
	res.compareChecksums()
	assert.EqualError(t, res.failure(oriel, 0), "the checksum is wrong")
	assert.Empty(t, res.wrong)

	res = printed(suiteNamed(t, "work-tcp"), map[string]string{oriel: right, openMPI: odd, mpich: right + "\nhash 3 wrong"})
	res.compareChecksums()
	assert.Empty(t, res.failures)
	assert.Contains(t, markdown(res), "| chase | 2.00 ns | 1.00 ns | 2.00 ns | 0.50 |")
	assert.Contains(t, markdown(res), "**Open MPI got the checksum wrong.**")
	assert.Contains(t, markdown(res), "**MPICH got the result of hash wrong.**")
}

func TestFailuresAreShown(t *testing.T) {
	if _, err := exec.LookPath("sh"); err != nil {
		t.Skip("the stand-ins for libraries are shell scripts")
	}
	script := func(name, text string) library {
		return library{name: name, command: func(job) (command, error) {
			return command{args: []string{"sh", "-c", text}}, nil
		}}
	}
	libraries := []library{script(oriel, "echo put8 5 ns"), script(openMPI, "echo put8 1 ns; echo broken >&2; exit 3")}
	res := measure(t.Context(), suiteNamed(t, "create"), libraries, options{rounds: 2, timeout: time.Minute}, io.Discard)
	assert.Len(t, res.samples[cell{oriel, "put8"}], 2)
	assert.Len(t, res.failures, 1)
	assert.Contains(t, markdown(res), "| put8 | 5.00 ns | failed | |")
	assert.Contains(t, markdown(res), "exit status 3 broken")

	_, err := runJob(t.Context(), script(mpich, "exec sleep 60"), job{}, 20*time.Millisecond)
	assert.Equal(t, "timed out", verdict(err))
}

func TestMissingPeerWithoutMicromamba(t *testing.T) {
	t.Setenv("PEERS_DIR", t.TempDir())
	t.Setenv("PATH", t.TempDir())
	_, err := peers[0].install(t.Context(), io.Discard)
	assert.ErrorContains(t, err, "no micromamba")
}

func TestSweep(t *testing.T) {
	res := printed(suiteNamed(t, "sweep"), map[string]string{
		oriel:   "create/get/latency/8 15 ns\ncreate/get/latency/16 20 ns\ncreate/get/bandwidth/1024 100 ns",
		openMPI: "create/get/latency/8 60 ns\ncreate/get/latency/16 20 ns",
	})
	text := markdown(res)
	assert.Contains(t, text, "# Oriel MPI_Get Latency Test # Window creation: MPI_Win_create")
	assert.Contains(t, text, "# Size Latency (us) 8 0.015 16 0.020")
	assert.Contains(t, text, "# Size Bandwidth (MB/s) 1024 10240.00")
	assert.Contains(t, text, "| create/get/latency | 2.00 | 1.00 | 16 |")

	var drawing struct {
		Curves []struct {
			Points string `xml:"points,attr"`
		} `xml:"g>polyline"`
	}
	require.NoError(t, xml.Unmarshal(plot(res), &drawing))
	require.Len(t, drawing.Curves, 3)
	assert.Equal(t, "0.0,148.3 16.2,125.8", drawing.Curves[0].Points, "15 and 20 ns on an axis from 10 to 100")
}

func TestOrielSideRuns(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	ours, err := buildOriel(ctx, t.TempDir())
	require.NoError(t, err)

	rows := map[string]int{"work": 19, "programs": 6, "window": 15, "crowd": 1, "idle": 1, "start": 1, "resident": 2, "shmem": 10, "collective": 6, "sweep": 88}
	for _, s := range suites {
		for _, j := range s.jobs {
			t.Run(fmt.Sprint(s.name, "/", j), func(t *testing.T) {
				if (j.subcommand == "idle" || j.subcommand == "resident") && runtime.GOOS != "linux" {
					t.Skip("a rank's use of CPU and memory is measured only on Linux")
				}
				j.ranks, j.scale = min(j.ranks, 4), 1<<20
				readings, err := runJob(ctx, ours, j, time.Minute)
				require.NoError(t, err)
				assert.Len(t, readings, rows[j.subcommand])
			})
		}
	}
}
