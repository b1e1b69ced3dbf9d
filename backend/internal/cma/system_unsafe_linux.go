package cma

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// move copies size bytes, which is the total of each list of runs. It changes the lists.
func move(pid int, local []localRun, remote []remoteRun, size int, writes bool) error {
	call := uintptr(unix.SYS_PROCESS_VM_READV)
	if writes {
		call = unix.SYS_PROCESS_VM_WRITEV
	}
	for {
		moved, _, errno := unix.Syscall6(call, uintptr(pid), uintptr(unsafe.Pointer(&local[0])), uintptr(len(local)),
			uintptr(unsafe.Pointer(&remote[0])), uintptr(len(remote)), 0)
		if errno != 0 {
			return errno
		}
		// The kernel moves less than 2 GiB at a time, and stops short of a page that it can't reach.
		if size -= int(moved); size == 0 {
			return nil
		}
		skip := int(moved)
		for ; skip >= local[0].size; local = local[1:] {
			skip -= local[0].size
		}
		local[0] = localRun{(*byte)(unsafe.Add(unsafe.Pointer(local[0].base), skip)), local[0].size - skip}
		for skip = int(moved); skip >= remote[0].size; remote = remote[1:] {
			skip -= remote[0].size
		}
		remote[0] = remoteRun{remote[0].base + uintptr(skip), remote[0].size - skip}
	}
}

// allowSiblings lets the descendants of this process's parent, which are the job's ranks on this host, reach its
// memory. Yama's usual setting allows only ancestors. Without Yama the call fails, and is not needed.
var allowSiblings = sync.OnceFunc(func() {
	if parent := os.Getppid(); parent > 1 {
		_ = unix.Prctl(unix.PR_SET_PTRACER, uintptr(parent), 0, 0, 0)
	}
})

// Check says why the ranks of a job on this machine could not reach each other's memory, or returns nil.
func Check() error {
	var found uint64
	local, remote := []localRun{{(*byte)(unsafe.Pointer(&found)), 8}}, []remoteRun{{uintptr(unsafe.Pointer(&token)), 8}}
	if err := move(os.Getpid(), local, remote, 8, false); err != nil {
		return fmt.Errorf("process_vm_readv: %w", err)
	}
	scope, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope") // a system without the file has no Yama
	switch strings.TrimSpace(string(scope)) {
	case "2":
		if os.Geteuid() != 0 {
			return errors.New("kernel.yama.ptrace_scope is 2")
		}
	case "3":
		return errors.New("kernel.yama.ptrace_scope is 3")
	}
	return nil
}
