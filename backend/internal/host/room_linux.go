package host

import "golang.org/x/sys/unix"

// hasAddressSpace reports whether ulimit -v leaves size bytes.
func hasAddressSpace(size int) bool {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_AS, &limit) != nil || limit.Cur == unix.RLIM_INFINITY {
		return true
	}
	mem, err := unix.Mmap(-1, 0, size, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE)
	return err == nil && unix.Munmap(mem) == nil
}
