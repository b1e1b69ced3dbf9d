//go:build !(ofi && cgo && linux)

package backend

import (
	"errors"

	"github.com/oriel-rma/oriel/internal/config"
)

const hasFabric = false

func surveyFabric() Availability {
	return Availability{Fabric, false, "this build lacks libfabric; install it (libfabric-dev on Debian) and build with cgo and -tags ofi"}
}

func (*Runtime) listenFabric(config.Config, bool) (network, string, error) {
	return nil, "", errors.ErrUnsupported
}

// Without libfabric no memory is registered, and one stream orders all that goes to a peer.
type (
	remoteKey    struct{}
	registration struct{}
)

func (*region) register() (remoteKey, error)        { return remoteKey{}, nil }
func (*registration) unregister()                   {}
func (*region) networkPort(_ int, frames Port) Port { return frames }
func (*Runtime) transferring() bool                 { return false }
func (*Runtime) orderNetwork(int) error             { return nil }
