package host

import (
	"os"
	"runtime"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/oriel-rma/oriel/internal/cpu"
)

func (c *CPUs) read() {
	var set unix.CPUSet
	known := unix.SchedGetaffinity(os.Getpid(), &set) == nil // it fails on a host with more CPUs than a set holds
	for number, left := 0, runtime.NumCPU(); left > 0 && number < 64*len(c.Mask); number++ {
		if !known || set.IsSet(number) {
			c.add(number)
			left--
		}
	}
	c.Quota, c.Cgroup = quota()
}

// quota knows a cgroup by its inode, because its path differs between namespaces.
var quota = sync.OnceValues(func() (cpus float64, inode uint64) {
	cpus, cgroup := cpu.Quota(os.DirFS("/"))
	var stat unix.Stat_t
	_ = unix.Stat("/"+cgroup, &stat) // it has just been read
	return cpus, stat.Ino
})
