//go:build unix

package proof_test

import "golang.org/x/sys/unix"

// now is the same clock in every process of the machine, and is never set back.
func now() int64 {
	var ts unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_MONOTONIC, &ts); err != nil {
		panic(err)
	}
	return ts.Nano()
}
