package cpu

import (
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
)

// Quota is the least quota, in CPUs, of this process's cgroup and those above it, and the folder under root of
// the cgroup that sets it. It is 0 if there is none. GOMAXPROCS won't do: it is never below 2, it
// overlooks a quota above the process's own cgroup, and it does not tell who shares one.
func Quota(root fs.FS) (cpus float64, cgroup string) {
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
		for group, more := path.Join("/", fields[2]), true; more; group, more = path.Dir(group), group != "/" {
			var dir, limit string
			if fields[1] == "" {
				dir = path.Join("sys/fs/cgroup", group)
				limit = read(dir + "/cpu.max")
			} else {
				dir = path.Join("sys/fs/cgroup/cpu", group)
				limit = read(dir+"/cpu.cfs_quota_us") + " " + read(dir+"/cpu.cfs_period_us")
			}
			var quota, period float64
			if _, err := fmt.Sscan(limit, &quota, &period); err == nil && quota > 0 && period > 0 && (cpus == 0 || quota/period < cpus) {
				cpus, cgroup = quota/period, dir
			}
		}
	}
	return cpus, cgroup
}
