package backend

import (
	"slices"
	"strconv"
	"strings"

	"github.com/oriel-rma/oriel/internal/errs"
)

// Engine is a way to reach a peer's memory.
type Engine int

// The engines, with their names.
const (
	Auto   Engine = iota // "auto": the best of the others, for each peer and region
	Direct               // "direct": loads, stores and CPU atomics on mapped memory
	Copy                 // "copy": frames through shared memory, to a local peer's ordinary memory
	TCP                  // "tcp": batched frames, served by the peer's runtime
	Fabric               // "fabric": libfabric, in builds with the tag ofi
)

var engineNames = []string{"auto", "direct", "copy", "tcp", "fabric"}

// String is the engine's name, as ORIEL_ENGINE takes it.
func (e Engine) String() string {
	if e < Auto || e > Fabric {
		return "Engine(" + strconv.Itoa(int(e)) + ")"
	}
	return engineNames[e]
}

// ParseEngine is the engine of that name, whatever its case.
func ParseEngine(name string) (Engine, error) {
	if i := slices.Index(engineNames, strings.ToLower(strings.TrimSpace(name))); i >= 0 {
		return Engine(i), nil
	}
	return Auto, errs.New(errs.Arg, "there is no engine %q; the engines are %s", name, strings.Join(engineNames, ", "))
}

// networked reports whether e, when forced, takes all traffic between ranks off shared memory.
func (e Engine) networked() bool { return e == TCP || e == Fabric }
