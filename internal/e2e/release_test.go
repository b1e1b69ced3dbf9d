//go:build linux

package e2e

import (
	"archive/zip"
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/internal/ranktest"
)

const mixedSource = "internal/e2e/testdata/mixed"

// edition is Oriel as built from one tree.
type edition struct {
	name           string
	launcher, rank string // the paths of oriel and of the program in mixedSource
	version        int    // its auth.Version
}

func TestReleasedRanksCooperateOrAreRefused(t *testing.T) {
	t.Parallel()
	list, err := os.ReadFile(filepath.Join(checkout, ".ci/releases"))
	require.NoError(t, err)
	commits := regexp.MustCompile(`(?m)^\w+`).FindAllString(string(list), -1)
	require.NotEmpty(t, commits)
	for _, commit := range commits {
		inParallel(t, fmt.Sprintf("%.7s", commit), func(t *testing.T) {
			release, current := buildRelease(t, commit), editionIn(t, "current", filepath.Dir(built(t, "mixed")))
			for _, s := range []setup{{}, {twoHosts: true}, {rendezvous: true}, {rendezvous: true, twoHosts: true}} {
				for _, pair := range [][2]edition{{release, current}, {current, release}} {
					inParallel(t, s.String()+"-"+pair[0].name+"-first", func(t *testing.T) { runMixed(t, s, pair[0], pair[1]) })
				}
			}
		})
	}
}

// runMixed runs a job in which first gives rank 0 and the launcher.
func runMixed(t *testing.T, s setup, first, second edition) {
	// In this order each of two hosts has both editions, and the hosts' lowest ranks differ too.
	ranks := []string{first.rank, second.rank, second.rank, first.rank}
	jobs := startMixed(t, s, first.launcher, ranks)
	if first.version == second.version {
		var output string
		for _, j := range jobs {
			j.succeeds()
			output += j.String()
		}
		for rank, program := range ranks {
			assert.Contains(t, output, fmt.Sprintf("rank %d passed as %s\n", rank, program))
		}
		return
	}
	refusal := fmt.Sprintf(`protocol version.*\b(%d and .*version %d|%[2]d and .*version %[1]d); build all ranks with`, first.version, second.version)
	for i, j := range jobs {
		assert.Equal(t, []int{1}, j.wait(), "process %d: %s", i, j)
		assert.Regexp(t, refusal, j.message(), "process %d", i)
	}
}

// startMixed runs each program as a rank. It returns the launcher, or at a rendezvous each
// rank as a job of its own, because there each rank has to tell its own user what went wrong.
func startMixed(t *testing.T, s setup, launcher string, ranks []string) (jobs []*job) {
	const rank = "${PMI_RANK:-$ORIEL_RANK}"
	command := append([]string{"sh", "-c", "shift " + rank + ` && exec "$1"`, "sh"}, ranks...)
	if s.twoHosts {
		command = append(ranktest.NewNetwork(t).Spread(len(ranks), rank), command...)
	}
	spawn := func(env []string, command ...string) {
		j := newJob(t)
		j.spawn(append(env, "ORIEL_ENGINE="+s.engine.String(), neverSpin), command...)
		jobs = append(jobs, j)
	}
	if !s.rendezvous {
		spawn(nil, slices.Concat([]string{launcher, "run", "-n", strconv.Itoa(len(ranks))}, command)...)
		return jobs
	}
	address := "10.77.0.1:7400"
	if !s.twoHosts {
		address = freeAddress(t)
	}
	for i := range ranks {
		spawn(rendezvous(i, len(ranks), address), command...)
	}
	return jobs
}

// releasedTree is a folder with the files of that commit, and with the working tree's mixedSource.
func releasedTree(t *testing.T, commit string) string {
	if _, err := outputOf(t, checkout, "git", "cat-file", "-e", commit+"^{commit}"); err != nil {
		t.Skipf("the release needs git and a clone that has commit %s: %v", commit, err)
	}
	archive, err := outputOf(t, checkout, "git", "archive", "--format=zip", "-0", commit)
	require.NoError(t, err)
	files, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
	require.NoError(t, err)
	tree := t.TempDir()
	require.NoError(t, os.CopyFS(tree, files))
	require.NoError(t, os.RemoveAll(filepath.Join(tree, mixedSource)))
	require.NoError(t, os.CopyFS(filepath.Join(tree, mixedSource), os.DirFS(filepath.Join(checkout, mixedSource))))
	return tree
}

func buildRelease(t *testing.T, commit string) edition {
	bin := t.TempDir()
	_, err := outputOf(t, releasedTree(t, commit), "go", "build", "-buildvcs=false", "-ldflags=-s", unoptimised, "-o", bin, "./cmd/oriel", "./"+mixedSource)
	require.NoError(t, err)
	return editionIn(t, "release", bin)
}

func editionIn(t *testing.T, name, bin string) edition {
	bin, err := filepath.EvalSymlinks(bin) // a rank reports its real path
	require.NoError(t, err)
	e := edition{name: name, launcher: filepath.Join(bin, "oriel"), rank: filepath.Join(bin, "mixed")}
	version, err := outputOf(t, bin, e.rank, "version")
	require.NoError(t, err)
	e.version = number(string(version))
	return e
}

// outputOf runs a command in dir. Its deadline allows for a build with nothing cached.
func outputOf(t *testing.T, dir string, command ...string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	var complaints strings.Builder
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Dir, cmd.Stderr, cmd.WaitDelay = dir, &complaints, deadline
	printed, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w\n%s", cmd, err, &complaints)
	}
	return printed, nil
}
