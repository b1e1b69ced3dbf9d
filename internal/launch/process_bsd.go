//go:build unix && !linux

package launch

import (
	"math"
	"syscall"
)

// processAttributes has no parent-death signal here: a rank learns of the
// launcher's death from its PMI socket.
func processAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

func threadLimit() int { return math.MaxInt32 }
