package backend

import (
	"runtime"

	"github.com/oriel-rma/oriel/backend/internal/cma"
)

// Availability says whether this build, on this machine, can use an engine.
type Availability struct {
	Engine Engine
	Usable bool
	Detail string // what it runs on, or why it can't
}

// Survey lists every engine.
func Survey() []Availability {
	reach := "between the processes of a host"
	if runtime.GOOS != "linux" {
		reach = "within a process; processes share memory only on Linux"
	}
	return []Availability{
		{Direct, true, "loads and stores, " + reach},
		{Copy, true, "request rings, " + reach + busyTargets()},
		{TCP, true, "between any two ranks"},
		surveyFabric(),
	}
}

func busyTargets() string {
	if err := cma.Check(); err != nil {
		return "; a target that keeps every P busy delays its origins (" + err.Error() + ")"
	}
	return "; process_vm_readv reaches a busy target"
}
