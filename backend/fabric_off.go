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

func (*Runtime) listenFabric(config.Config) error { return errors.ErrUnsupported }

func (j joining) startFabric(*config.Config) error {
	j.allHaveFabric()
	return nil
}

// Without libfabric no memory is registered, and one stream orders all that goes to a peer.
type remoteKey struct{}

func (*region) register() remoteKey                 { return remoteKey{} }
func (*region) unregister()                         {}
func (*region) networkPort(_ int, frames Port) Port { return frames }
func (*Runtime) keep([]byte, any)                   {}
func (*Runtime) drop([]byte, any)                   {}
func (*Runtime) transferring() bool                 { return false }
func (*Runtime) orderNetwork(int) error             { return nil }
