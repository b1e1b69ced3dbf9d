//go:build !linux

package remote

import (
	"errors"
	"os"
	"syscall"
)

// thisSystem is empty, since an agent runs only on Linux.
func thisSystem() string { return "" }

func shellAttributes() *syscall.SysProcAttr       { return nil }
func keepFromRanks(int)                           {}
func memoryFile(string) (*os.File, string, error) { return nil, "", errors.ErrUnsupported }
