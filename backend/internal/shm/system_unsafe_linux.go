package shm

import (
	"fmt"
	"math/big"
	"strings"
	"unsafe"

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
		clearWritten(pages, pages)
	}
}

// Populate takes in one call the faults that first touch would take page by page. Old kernels refuse, harmlessly.
func Populate(pages []byte) { _ = unix.Madvise(pages, unix.MADV_POPULATE_WRITE) }

// collapse asks for a huge page. From Linux 6.1 on, that works even where none are given unasked.
func collapse(page []byte) bool { return unix.Madvise(page, unix.MADV_COLLAPSE) == nil }

// residentBytes is how much of mem has pages, as far as the system will tell.
func residentBytes(mem []byte) (total int) {
	var present [4096]byte
	for len(mem) > 0 {
		n := min(len(mem), len(present)*pageSize)
		if _, _, errno := unix.Syscall(unix.SYS_MINCORE, uintptr(Address(mem)), uintptr(n), uintptr(unsafe.Pointer(&present))); errno != 0 {
			break
		}
		for _, flags := range present[:n/pageSize] {
			total += int(flags&1) * pageSize
		}
		mem = mem[n:]
	}
	return total
}

// preferOwnNode has the pages of shared memory come from this process's NUMA node, whoever touches them first.
// A process whose CPUs are on several nodes has none, and one with a policy of its own, as from numactl, keeps that.
func preferOwnNode(mem []byte) {
	var policy int32
	var node uint32
	var allowed, nodes unix.CPUSet // A set of nodes has the same form.
	_, _, policyErr := unix.RawSyscall6(unix.SYS_GET_MEMPOLICY, uintptr(unsafe.Pointer(&policy)), 0, 0, 0, 0, 0)
	_, _, nodeErr := unix.RawSyscall(unix.SYS_GETCPU, 0, uintptr(unsafe.Pointer(&node)), 0)
	if policyErr != 0 || policy != unix.MPOL_DEFAULT || nodeErr != 0 || unix.SchedGetaffinity(0, &allowed) != nil ||
		!covers(readFile(fmt.Sprint("/sys/devices/system/node/node", node), "cpumap"), &allowed) {
		return
	}
	nodes.Set(int(node))
	_, _, _ = unix.Syscall6(unix.SYS_MBIND, uintptr(Address(mem)), uintptr(len(mem)), unix.MPOL_PREFERRED, // A refusal costs only speed.
		uintptr(unsafe.Pointer(&nodes)), 8*unsafe.Sizeof(nodes), 0)
}

// covers reports whether a mask from sysfs has every CPU of set.
func covers(mask string, set *unix.CPUSet) bool {
	cpus, ok := new(big.Int).SetString(strings.ReplaceAll(mask, ",", ""), 16)
	if !ok {
		return false
	}
	outside := *set
	for cpu := range cpus.BitLen() {
		if cpus.Bit(cpu) != 0 {
			outside.Clear(cpu)
		}
	}
	return outside.Count() == 0
}
