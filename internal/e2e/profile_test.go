//go:build linux

package e2e

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/mpi"
)

func init() { programs["profiled"] = profiled }

// profiled has every rank call Barrier 7 times, and then ends as its first argument says. A second is for mpi.Profile.
func profiled(args []string) {
	var opts []mpi.Option
	if len(args) > 1 {
		opts = append(opts, mpi.Profile(args[1]))
	}
	mpi.Main(func(world *mpi.Comm) error {
		announce(world)
		for range 7 {
			_ = world.Barrier()
		}
		switch {
		case args[0] == "compute":
			burnCPU()
		case args[0] == "succeed" || world.Rank() != 1:
		case args[0] == "fail":
			return errDisk
		default:
			time.Sleep(deadline)
		}
		return nil
	}, opts...)
}

// burnCPU runs until its process has had time for several samples.
//
//go:noinline
func burnCPU() {
	used := func() time.Duration {
		var usage syscall.Rusage
		_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	for began := used(); used()-began < 100*time.Millisecond; {
	}
}

// summaryIn returns the summary on one line, once it has checked that dir has the three files and no more.
func summaryIn(t *testing.T, dir string) string {
	var names []string
	for _, entry := range mpi.Must(os.ReadDir(dir)) {
		names = append(names, entry.Name())
	}
	require.Equal(t, []string{"index.html", "summary.txt", "trace.json"}, names)
	return strings.Join(strings.Fields(string(mpi.Must(os.ReadFile(filepath.Join(dir, "summary.txt"))))), " ")
}

const allBarriers = ` 28 0 B [^B]* mpi.Barrier profile_test.go`

func TestProfileIsGatheredUnderEveryLauncher(t *testing.T) {
	t.Parallel()
	for _, s := range []setup{{}, {rendezvous: true}, {rendezvous: true, twoHosts: true}} {
		inParallel(t, s.String(), func(t *testing.T) {
			dir := filepath.Join(t.TempDir(), "new", "my profile")
			s.start(t, 4, "profiled", "succeed", dir).succeeds()
			assert.Regexp(t, "4 ranks on .*"+allBarriers, summaryIn(t, dir))
		})
		inParallel(t, s.String()+"-fails", func(t *testing.T) {
			dir := t.TempDir()
			j := s.start(t, 4, "profiled", "fail", dir)
			assert.Contains(t, j.wait(), 1)
			assert.Equal(t, "rank 1 failed: the disk is full", j.message())
			assert.Regexp(t, `did not finish: rank 1 failed: the disk is full.* mpi.Barrier profile_test.go`, summaryIn(t, dir))
		})
	}
}

func TestProfileOfAJobThatIsStopped(t *testing.T) {
	t.Parallel()
	for signal, want := range map[syscall.Signal]string{
		syscall.SIGKILL: "rank 1 was killed by SIGKILL", syscall.SIGQUIT: "the job was stopped by SIGQUIT", syscall.SIGINT: "it ended with status 130",
	} {
		inParallel(t, signal.String(), func(t *testing.T) {
			dir := t.TempDir()
			j := setup{flags: []string{"--profile", dir}}.start(t, 4, "profiled", "hang")
			pids := j.pids(4)
			time.Sleep(slack) // for each rank to send its first record
			if signal == syscall.SIGKILL {
				require.NoError(t, syscall.Kill(pids[1], signal))
			} else {
				j.signal(signal)
			}
			j.wait()
			assert.Regexp(t, `^1. ranks waited .* for rank 1 in Finalize .* did not finish: `+want+".*"+allBarriers, summaryIn(t, dir))
		})
	}
}

func TestProfileThatCannotBeWrittenStopsTheStart(t *testing.T) {
	t.Parallel()
	for _, s := range []setup{{}, {rendezvous: true}} {
		j := s.start(t, 2, "profiled", "succeed", self)
		assert.NotContains(t, j.wait(), 0)
		assert.Contains(t, j.String(), fmt.Sprintf("cannot write a profile into %q: not a directory", self))
		assert.NotContains(t, j.String(), "is process")
	}
}

func TestRanksMustAgreeOnAProfile(t *testing.T) {
	t.Parallel()
	j := setup{}.start(t, 1, "profiled", "succeed", t.TempDir(), ":", "-n", "1", self, "profiled", "succeed")
	assert.Equal(t, []int{1}, j.wait())
	assert.Contains(t, j.message(), "give ORIEL_PROFILE to all ranks or to none")
}

func checkCPUProfiles(t *testing.T, dir string, ranks int) {
	for rank := range ranks {
		zipped, err := os.ReadFile(filepath.Join(dir, fmt.Sprintf("rank-%d.pprof", rank)))
		require.NoError(t, err)
		profile := mpi.Must(io.ReadAll(mpi.Must(gzip.NewReader(bytes.NewReader(zipped)))))
		assert.True(t, bytes.Contains(profile, []byte("e2e.burnCPU")), "rank %d", rank)
	}
}

func TestEachRankLeavesACPUProfile(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	setup{flags: []string{"--cpuprofile", dir}}.start(t, 2, "profiled", "compute").succeeds()
	checkCPUProfiles(t, dir, 2)
	dir = t.TempDir()
	setup{rendezvous: true, env: []string{"ORIEL_CPUPROFILE=" + dir}}.start(t, 2, "profiled", "compute").succeeds()
	checkCPUProfiles(t, dir, 2)
}

// Each host has a file system of its own over tmp, so only the launcher can have written there.
func sshProfileLandsHere(t *testing.T, c *cluster) {
	dir, cpuDir := filepath.Join(c.dir, "tmp", "profile"), filepath.Join(c.dir, "tmp", "cpu")
	c.run(t, "-n 4 --hosts b,a --profile "+dir+" --cpuprofile "+cpuDir, self, "profiled", "compute").succeeds()
	assert.Regexp(t, "4 ranks on 2 hosts.*"+allBarriers, summaryIn(t, dir))
	checkCPUProfiles(t, cpuDir, 4)
}
