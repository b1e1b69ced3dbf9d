//go:build linux

package e2e

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"golang.org/x/sys/unix"

	"github.com/oriel-rma/oriel/internal/race"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/win"
)

const mebibyte = 1 << 20

func init() {
	programs["occupy"] = managed(occupy)
	programs["outgrow"] = managed(outgrow)
	programs["all-to-all"] = managed(allToAll)
}

// newCgroup makes one of so many MiB within the test's own, whose limits therefore still hold.
func newCgroup(t *testing.T, mebibytes int) string {
	if race.Enabled {
		t.Skip("the race detector multiplies a process's memory")
	}
	own := string(mpi.Must(os.ReadFile("/proc/self/cgroup")))
	parent, limit := "/sys/fs/cgroup/memory", "memory.limit_in_bytes"
	match := regexp.MustCompile(`(?m)^\d+:memory:(.*)$`).FindStringSubmatch(own)
	if match == nil {
		parent, limit, match = "/sys/fs/cgroup", "memory.max", regexp.MustCompile(`(?m)^0::(.*)$`).FindStringSubmatch(own)
	}
	if match == nil {
		t.Skip("this test can't make a memory cgroup: the system has none")
	}
	dir, err := os.MkdirTemp(filepath.Join(parent, match[1]), "oriel-test-")
	if err == nil {
		t.Cleanup(func() { assert.NoError(t, os.Remove(dir)) })
		err = os.WriteFile(filepath.Join(dir, limit), fmt.Append(nil, mebibytes*mebibyte), 0)
	}
	if err != nil {
		t.Skip("this test can't make a memory cgroup:", err)
	}
	return dir
}

// startInCgroups runs a program with one rank in each of the cgroups, and the launcher in none.
func startInCgroups(t *testing.T, cgroups []string, program ...string) *job {
	const enter = `eval "cgroup=\$CGROUP_$PMI_RANK" && echo $$ > "$cgroup/cgroup.procs" && exec "$@"`
	env := []string{programMarker + "=1", neverSpin}
	for rank, dir := range cgroups {
		env = append(env, fmt.Sprintf("CGROUP_%d=%s", rank, dir))
	}
	j := newJob(t)
	t.Cleanup(j.running.Wait) // before the cgroups are removed
	j.spawn(env, append([]string{built(t, "oriel"), "run", "-n", strconv.Itoa(len(cgroups)), "sh", "-c", enter, "sh", self}, program...)...)
	return j
}

func touch(mem []byte) {
	for i := 0; i < len(mem); i += os.Getpagesize() {
		mem[i] = 1
	}
}

// occupy holds args[0] MiB of Go memory, and then asks for a window of each further size in
// MiB. Of one that it gets, it first fills the next rank's part, and then its own. It keeps them all.
func occupy(world *mpi.Comm, args []string) error {
	held := make([]byte, number(args[0])*mebibyte)
	touch(held)
	defer runtime.KeepAlive(held)
	for _, size := range args[1:] {
		if err := world.Barrier(); err != nil {
			return err
		}
		w, err := win.Allocate(number(size)*mebibyte, 1, nil, world)
		if errors.Is(err, mpi.ErrNoMem) {
			fmt.Printf("refused %s: %v\n", size, err)
			continue
		} else if err != nil {
			return err
		}
		if world.Rank() == 0 {
			next, _, err := w.SharedQuery(1)
			touch(mpi.Must(next, err))
		}
		if err := world.Barrier(); err != nil {
			return err
		}
		touch(w.Memory())
		fmt.Println("granted", size)
	}
	return nil
}

func TestRanksInOneCgroupAreRefusedTogether(t *testing.T) {
	t.Parallel()
	j := startInCgroups(t, slices.Repeat([]string{newCgroup(t, 512)}, 4), "occupy", "70", "100", "30", "30", "8")
	j.succeeds()
	assert.Len(t, j.lines(`refused 100: .*cgroup .*oriel-test-.*`), 4, "%s", j)
	assert.Len(t, j.lines(`granted 30`), 4, "%s", j)
	assert.Len(t, j.lines(`refused 30: .*`), 4, "%s", j)
	assert.Len(t, j.lines(`granted 8`), 4, "what is touched counts once:\n%s", j)
}

func TestRanksInCgroupsOfTheirOwnHaveTheirOwnMemory(t *testing.T) {
	t.Parallel()
	j := startInCgroups(t, []string{newCgroup(t, 300), newCgroup(t, 300)}, "occupy", "0", "200", "200")
	j.succeeds()
	assert.Len(t, j.lines(`granted 200`), 2, "%s", j)
	assert.Len(t, j.lines(`refused 200: .*`), 2, "%s", j)
}

func TestTheFileSizeLimitIsNamed(t *testing.T) {
	t.Parallel()
	j := setup{ulimit: "-f 204800"}.start(t, 2, "occupy", "0", "70", "8") // in blocks of 512 bytes
	j.succeeds()
	assert.Len(t, j.lines(`refused 70: .*ulimit -f allows 104857600.*`), 2, "%s", j)
	assert.Len(t, j.lines(`granted 8`), 2, "%s", j)
}

// oneArena keeps glibc from taking 64 MiB of what leaveAddresses has left for each thread that Go happens to start.
const oneArena = "MALLOC_ARENA_MAX=1"

// leaveAddresses lowers ulimit -v to what the process has and so many bytes more.
func leaveAddresses(bytes int) error {
	limit := uint64(statusBytes(os.Getpid(), "VmSize") + bytes)
	return unix.Setrlimit(unix.RLIMIT_AS, &unix.Rlimit{Cur: limit, Max: limit})
}

// growWindows frees each window for a larger one, and reaches the end of the next rank's part in each.
func growWindows(world *mpi.Comm, args []string) error {
	for size := 300; size <= number(args[0]); size += 1 + (size-300)/8 {
		w, err := win.Allocate(size*mebibyte, 1, nil, world)
		if err != nil {
			return err
		}
		last := size*mebibyte - 1
		if err := cmp.Or(w.Fence(), w.Put(mpi.Val(new(byte(1))), (world.Rank()+1)%world.Size(), last), w.Fence()); err != nil {
			return err
		}
		if w.Memory()[last] != 1 {
			return fmt.Errorf("the put into %d MiB is lost", size)
		}
		if err := w.Free(); err != nil {
			return err
		}
	}
	return nil
}

func outgrow(world *mpi.Comm, args []string) error {
	if err := leaveAddresses(2048 * mebibyte); err != nil {
		return err
	}
	if args[0] == "goroutines" {
		return mpi.Run(2, func(world *mpi.Comm) error { return growWindows(world, args[1:]) })
	}
	return growWindows(world, args[1:])
}

// allToAll sends blocks of args[0] bytes between all pairs of ranks, args[1] times. With
// args[2] MiB, it first leaves itself only so many addresses.
func allToAll(world *mpi.Comm, args []string) error {
	size, n := number(args[0]), world.Size()
	out, in := bytes.Repeat([]byte{byte(world.Rank())}, n*size), make([]byte, n*size)
	counts, displs := slices.Repeat([]int{size}, n), make([]int, n)
	for rank := range displs {
		displs[rank] = rank * size
	}
	if len(args) > 2 {
		if err := leaveAddresses(number(args[2]) * mebibyte); err != nil {
			return err
		}
	}
	for range number(args[1]) {
		clear(in)
		if err := world.Alltoallv(mpi.Buf(out), counts, displs, mpi.Buf(in), counts, displs); err != nil {
			return err
		}
		for rank, displ := range displs {
			if bytes.Count(in[displ:][:size], []byte{byte(rank)}) != size {
				return fmt.Errorf("the block from rank %d is wrong", rank)
			}
		}
	}
	return nil
}

// It is not parallel, for it would take both cores from tests that watch the clock.
func TestManyRanksTalkInLittleMemory(t *testing.T) {
	startInCgroups(t, slices.Repeat([]string{newCgroup(t, 256)}, 48), "all-to-all", "1024", "8").succeeds()
}

// 128 MiB are less than a new mapping has to leave, so no pair gets a ring.
func TestNewPeersNeedNoAddresses(t *testing.T) {
	t.Parallel()
	if race.Enabled {
		t.Skip("the race detector needs terabytes of address space")
	}
	setup{env: []string{neverSpin, oneArena}}.start(t, 6, "all-to-all", "300000", "4", "128").succeeds()
}

func TestGrowingWindowsDoNotUseUpTheAddresses(t *testing.T) {
	t.Parallel()
	if race.Enabled {
		t.Skip("the race detector needs terabytes of address space")
	}
	setup{env: []string{neverSpin, oneArena}}.start(t, 2, "outgrow", "processes", "800").succeeds()
	setup{env: []string{neverSpin, oneArena}}.start(t, 1, "outgrow", "goroutines", "400").succeeds()
}
