package launch

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// mostCPUs is the most that Linux can be built for.
const mostCPUs = 8192

func usableNodes() ([]node, error) {
	mask := unix.NewCPUSet(mostCPUs)
	if err := unix.SchedGetaffinityDynamic(0, mask); err != nil {
		return nil, os.NewSyscallError("sched_getaffinity", err)
	}
	var allowed []int
	for cpu := range mostCPUs {
		if mask.IsSet(cpu) {
			allowed = append(allowed, cpu)
		}
	}
	return readNodes(os.DirFS("/sys/devices/system/cpu"), allowed)
}

// onCPUs calls start with this thread bound to cpus. A process inherits that from the
// thread that forks it, so all its threads are bound, and Go sizes GOMAXPROCS to fit.
func onCPUs(cpus []int, start func() error) error {
	before, mask := unix.NewCPUSet(mostCPUs), unix.NewCPUSet(mostCPUs)
	for _, cpu := range cpus {
		mask.Set(cpu)
	}
	err := unix.SchedGetaffinityDynamic(0, before)
	if err == nil {
		err = unix.SchedSetaffinityDynamic(0, mask)
	}
	if err != nil {
		return fmt.Errorf("cannot bind it to CPUs %v: %w", cpus, err)
	}
	defer func() { _ = unix.SchedSetaffinityDynamic(0, before) }() // the thread had that mask a moment ago
	return start()
}
