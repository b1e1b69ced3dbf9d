package shm

import (
	"math"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

func systemLimits() []limit { return readLimits("/") }

// readLimits is the host's limit, and then those of this process's cgroup and its ancestors, from the files under root.
// No library reads a cgroup's usage and its cache for us without slowing the start of every rank.
func readLimits(root string) []limit {
	host := limit{id: hostID, name: "this host", total: math.MaxInt, available: math.MaxInt}
	if info := readFile(root, "proc/meminfo"); info != "" {
		host.total, host.available, host.shared = sum(info, "MemTotal:", "SwapTotal:")<<10, sum(info, "MemAvailable:", "SwapFree:")<<10, sum(info, "Shmem:")<<10
	}
	limits := []limit{host}
	for line := range strings.Lines(readFile(root, "proc/self/cgroup")) {
		parts := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(parts) < 3 || !path.IsAbs(parts[2]) {
			continue
		}
		files, ok := cgroupV2, parts[1] == ""
		if !ok {
			files, ok = cgroupV1, slices.Contains(strings.Split(parts[1], ","), "memory")
		}
		for dir := parts[2]; ok; dir, ok = path.Dir(dir), dir != "/" {
			if l, limited := files.read(root, dir); limited && l.total < host.total {
				limits = append(limits, l)
			}
		}
	}
	return limits
}

// cgroupFiles is where a version of cgroups has its figures. The last two are names in memory.stat.
type cgroupFiles struct {
	mount, limit, usage string
	shared              string
	reclaimable         []string
}

var (
	cgroupV1 = cgroupFiles{
		"sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes",
		"total_shmem", []string{"total_active_file", "total_inactive_file"},
	}
	cgroupV2 = cgroupFiles{
		"sys/fs/cgroup", "memory.max", "memory.current",
		"shmem", []string{"active_file", "inactive_file", "slab_reclaimable"},
	}
)

// read identifies a cgroup by its inode, since each container calls its own "/".
func (c cgroupFiles) read(root, name string) (l limit, limited bool) {
	dir := path.Join(root, c.mount, name)
	var info unix.Stat_t
	total, err := strconv.Atoi(readFile(dir, c.limit))
	if err != nil || total > math.MaxInt/2 || unix.Stat(dir, &info) != nil {
		return limit{}, false
	}
	stat := readFile(dir, "memory.stat")
	usage, _ := strconv.Atoi(readFile(dir, c.usage))
	return limit{
		id: info.Ino + 1, name: "cgroup " + name, total: total,
		available: total - max(0, usage-sum(stat, c.reclaimable...)), shared: sum(stat, c.shared),
	}, true
}

func readFile(dir, name string) string {
	text, _ := os.ReadFile(path.Join(dir, name)) // a file that is missing sets no limit
	return strings.TrimSpace(string(text))
}

// sum adds up the numbers after these names, in lines of names and numbers.
func sum(text string, names ...string) (total int) {
	for line := range strings.Lines(text) {
		if name, rest, _ := strings.Cut(line, " "); slices.Contains(names, name) {
			number, _, _ := strings.Cut(strings.TrimSpace(rest), " ")
			n, _ := strconv.Atoi(number)
			total += n
		}
	}
	return total
}
