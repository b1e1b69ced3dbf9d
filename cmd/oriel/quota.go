package main

import (
	"io/fs"
	"math"
	"os"
	"runtime"

	"github.com/oriel-rma/oriel/internal/cpu"
)

// usableCPUs is how many CPUs this process may keep busy.
func usableCPUs() int { return withinQuota(os.DirFS("/"), runtime.NumCPU()) }

// withinQuota lowers cpus to this process's quota, rounded up.
func withinQuota(root fs.FS, cpus int) int {
	if quota, _ := cpu.Quota(root); quota > 0 {
		return min(cpus, int(math.Ceil(quota)))
	}
	return cpus
}
