//go:build unix

package boot

import (
	"os"
	"syscall"
)

// adoptSocket takes over an inherited socket, and keeps it from this process's children.
func adoptSocket(fd int) (*os.File, error) {
	if _, err := syscall.GetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_TYPE); err != nil {
		return nil, err
	}
	syscall.CloseOnExec(fd)
	if err := syscall.SetNonblock(fd, true); err != nil { // for deadlines
		return nil, err
	}
	return os.NewFile(uintptr(fd), "PMI_FD"), nil
}
