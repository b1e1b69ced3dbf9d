//go:build !linux

package main

import (
	"errors"
	"time"
)

var errNotLinux = errors.New("a rank's use of CPU and memory is measured only on Linux")

func cpuTime() (time.Duration, error) { return 0, errNotLinux }
func peakResident() (int64, error)    { return 0, errNotLinux }
