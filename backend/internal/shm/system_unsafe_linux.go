package shm

import (
	"math"
	"os"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// HasAddressSpace reports whether ulimit -v leaves size bytes.
func HasAddressSpace(size int) bool {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_AS, &limit) != nil || limit.Cur == unix.RLIM_INFINITY {
		return true
	}
	mem, err := unix.Mmap(-1, 0, size, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE)
	return err == nil && unix.Munmap(mem) == nil
}

func dropPages(pages []byte) {
	if Address(pages)%pageSize != 0 || unix.Madvise(pages, unix.MADV_DONTNEED) != nil {
		clear(pages)
	}
}

// Populate takes in one call the faults that first touch would take page by page. Old kernels refuse, harmlessly.
func Populate(pages []byte) { _ = unix.Madvise(pages, unix.MADV_POPULATE_WRITE) }

// systemMemory is what the host and the cgroup have in all, and could give now.
// No library reads a cgroup's usage and its cache for us without slowing the start of every rank.
func systemMemory() (total, available int) {
	total, available = math.MaxInt, math.MaxInt
	if info := readFile("/proc/meminfo"); info != "" {
		total = (field(info, "MemTotal:") + field(info, "SwapTotal:")) << 10
		available = (field(info, "MemAvailable:") + field(info, "SwapFree:")) << 10
	}
	for line := range strings.Lines(readFile("/proc/self/cgroup")) {
		parts := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(parts) < 3 || !path.IsAbs(parts[2]) {
			continue
		}
		files, ok := cgroupFiles[parts[1]]
		for dir := parts[2]; ok; dir, ok = path.Dir(dir), dir != "/" {
			if limit, free, limited := files.read(dir); limited {
				total, available = min(total, limit), min(available, free)
			}
		}
	}
	return total, available
}

type cgroupLayout struct{ root, limit, usage, activeCache, inactiveCache string }

// cgroupFiles is by the controller's name in /proc/self/cgroup, which is empty in version 2.
var cgroupFiles = map[string]cgroupLayout{
	"":       {"/sys/fs/cgroup", "memory.max", "memory.current", "active_file", "inactive_file"},
	"memory": {"/sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_active_file", "total_inactive_file"},
}

func (c cgroupLayout) read(dir string) (limit, free int, limited bool) {
	dir = path.Join(c.root, dir)
	limit, err := strconv.Atoi(readFile(path.Join(dir, c.limit)))
	if err != nil {
		return 0, 0, false
	}
	usage, _ := strconv.Atoi(readFile(path.Join(dir, c.usage)))
	stat := readFile(path.Join(dir, "memory.stat"))
	return limit, limit - max(0, usage-field(stat, c.activeCache)-field(stat, c.inactiveCache)), true
}

func readFile(name string) string {
	text, _ := os.ReadFile(name) // a file that is missing sets no limit
	return strings.TrimSpace(string(text))
}

// field is the number after name in lines of names and numbers.
func field(text, name string) int {
	for line := range strings.Lines(text) {
		if words := strings.Fields(line); len(words) > 1 && words[0] == name {
			n, _ := strconv.Atoi(words[1])
			return n
		}
	}
	return 0
}
