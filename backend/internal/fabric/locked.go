//go:build ofi && cgo && linux

package fabric

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// leastLocked is the locked memory that a rank needs on a card. rxm's buffers take 33 MiB of it, and queues and packets some more.
const leastLocked = 64 << 20

// LockedMemory says that this process may lock too little memory to use a card, if that is so.
func LockedMemory() error {
	var limit unix.Rlimit
	var sets [2]unix.CapUserData
	if unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit) != nil || limit.Cur >= leastLocked ||
		unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]) == nil && sets[0].Effective&(1<<unix.CAP_IPC_LOCK) != 0 {
		return nil
	}
	return fmt.Errorf("locked memory is limited to %d KiB (ulimit -l), and a card needs %d, or better no limit", limit.Cur>>10, leastLocked>>10)
}

// withLockedMemory adds the likely cause to a failure, for which a provider gives no useful one.
func withLockedMemory(err error) error {
	if limit := LockedMemory(); limit != nil {
		return fmt.Errorf("%w; %w", err, limit)
	}
	return err
}
