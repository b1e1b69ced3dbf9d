//go:build !linux

package wait

import (
	"runtime"
	"sync/atomic"
	"time"
)

const noFutex = "oriel: processes share memory only on Linux"

func futexWait(*atomic.Uint32, uint32, time.Duration) { panic(noFutex) }
func futexWake(*atomic.Uint32)                        { panic(noFutex) }
func yieldCore()                                      { runtime.Gosched() }
