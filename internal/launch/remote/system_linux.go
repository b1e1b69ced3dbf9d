package remote

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

// thisSystem is what uname -sm prints.
func thisSystem() string {
	var u unix.Utsname
	_ = unix.Uname(&u) // it fails only for a bad address
	return unix.ByteSliceToString(u.Sysname[:]) + " " + unix.ByteSliceToString(u.Machine[:])
}

// shellAttributes keep ssh from the terminal, whose Ctrl-C is for the ranks, and end it with the launcher.
func shellAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGTERM}
}

func keepFromRanks(fd int) { syscall.CloseOnExec(fd) }

// memoryFile makes a file that can be run by that path for as long as it is open.
func memoryFile(program string) (file *os.File, path string, err error) {
	name := fmt.Sprintf("%.60s", filepath.Base(program))
	fd, err := unix.MemfdCreate(name, unix.MFD_CLOEXEC|unix.MFD_EXEC)
	if errors.Is(err, unix.EINVAL) { // before Linux 6.3 there is no such flag, nor need of it
		fd, err = unix.MemfdCreate(name, unix.MFD_CLOEXEC)
	}
	if err != nil {
		return nil, "", os.NewSyscallError("memfd_create", err)
	}
	return os.NewFile(uintptr(fd), name), fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), fd), nil
}
