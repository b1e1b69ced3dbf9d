package main

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"runtime"
	"slices"
	"strings"
)

// usableCPUs is how many CPUs this process may keep busy. GOMAXPROCS won't do: it
// is never below 2, and it overlooks a quota on a cgroup above the process's own.
func usableCPUs() int { return withinQuota(os.DirFS("/"), runtime.NumCPU()) }

// withinQuota lowers cpus to the least quota, rounded up, of this process's cgroup and those above it.
func withinQuota(root fs.FS, cpus int) int {
	read := func(name string) string {
		text, _ := fs.ReadFile(root, name) // most of these files don't exist
		return strings.TrimSpace(string(text))
	}
	for line := range strings.SplitSeq(read("proc/self/cgroup"), "\n") {
		fields := strings.SplitN(line, ":", 3)
		if len(fields) < 3 || fields[1] != "" && !slices.Contains(strings.Split(fields[1], ","), "cpu") {
			continue
		}
		// A container may see its own cgroup as the top, so the walk goes all the way up.
		for group := path.Join("/", fields[2]); ; group = path.Dir(group) {
			v1 := path.Join("sys/fs/cgroup/cpu", group)
			limit := read(v1+"/cpu.cfs_quota_us") + " " + read(v1+"/cpu.cfs_period_us")
			if fields[1] == "" {
				limit = read(path.Join("sys/fs/cgroup", group, "cpu.max"))
			}
			var quota, period int
			if _, err := fmt.Sscan(limit, &quota, &period); err == nil && quota > 0 && period > 0 {
				cpus = min(cpus, (quota+period-1)/period)
			}
			if group == "/" {
				break
			}
		}
	}
	return cpus
}
