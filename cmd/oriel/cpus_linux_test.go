package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// masks runs a job, and returns the CPUs that each rank may use.
func masks(t *testing.T, flags string) []string {
	r := oriel(t, slices.Concat([]string{"run"}, strings.Fields(flags), []string{"grep", "Cpus_allowed_list", "/proc/self/status"})...)
	if strings.Contains(r.stderr, "may use 1:") {
		t.Skip("the test needs two cores, and this machine has one")
	}
	require.Zero(t, r.status, r.stderr)
	return strings.Fields(strings.ReplaceAll(r.stdout, "Cpus_allowed_list:", ""))
}

func TestBind(t *testing.T) {
	unbound := masks(t, "-n 2")
	assert.Equal(t, unbound[0], unbound[1])
	assert.Equal(t, unbound, masks(t, "-n 2 --bind none"))
	for _, flags := range []string{"--bind core", "--bind NUMA", "--bind core --hosts localhost"} {
		bound := masks(t, "-n 2 "+flags)
		assert.NotEqual(t, bound[0], bound[1], flags)
		assert.NotContains(t, bound, unbound[0], flags)
	}
}

func TestBindStaysWithinTheLaunchersCPUs(t *testing.T) {
	runtime.LockOSThread() // for good, so that the thread and its mask end with the test
	var mask unix.CPUSet
	require.NoError(t, unix.SchedGetaffinity(0, &mask))
	cpu := 0
	for ; mask.Count() > 1 || !mask.IsSet(cpu); cpu++ {
		mask.Clear(cpu)
	}
	require.NoError(t, unix.SchedSetaffinity(0, &mask))
	assert.Equal(t, []string{strconv.Itoa(cpu)}, masks(t, "-n 1 --bind core"))
	for _, hosts := range []string{"", "--hosts localhost"} {
		r := oriel(t, strings.Fields("run -n 2 --bind numa "+hosts+" echo started")...)
		assert.Equal(t, result{status: statusFailed, stderr: r.stderr}, r)
		assert.Contains(t, r.stderr, "--bind numa needs a core for each of 2 ranks, and the launcher may use 1")
	}
}

func TestDefaultRanksUnderARealQuota(t *testing.T) {
	name := fmt.Sprint("oriel-test-", os.Getpid())
	group, file, quota := filepath.Join("/sys/fs/cgroup/cpu", name), "cpu.cfs_quota_us", "100000"
	if _, err := os.Stat("/sys/fs/cgroup/cgroup.controllers"); err == nil {
		group, file, quota = filepath.Join("/sys/fs/cgroup", name), "cpu.max", "100000 100000"
	}
	err := os.Mkdir(group, 0o700)
	if err == nil {
		defer os.Remove(group)
		err = os.WriteFile(filepath.Join(group, file), []byte(quota), 0)
	}
	if err != nil {
		t.Skip("the test needs a cgroup of its own:", err)
	}
	cmd := exec.CommandContext(t.Context(), "sh", "-c", `echo $$ >"$1/cgroup.procs" && exec "$0" run --timeout 60 echo rank`, os.Args[0], group)
	cmd.Env = append(os.Environ(), "ORIEL_TEST_COMMAND=1", "ORIEL_NP=")
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
	assert.Equal(t, "rank\n", string(out))
}
