//go:build ofi && cgo && linux

package backend

import (
	"strings"

	"github.com/oriel-rma/oriel/backend/internal/fabric"
	"github.com/oriel-rma/oriel/internal/config"
)

const hasFabric = true

func surveyFabric() Availability {
	providers, err := fabric.Providers()
	if err != nil {
		return Availability{Fabric, false, err.Error()}
	}
	return Availability{Fabric, true, "libfabric, with the providers " + strings.Join(providers, ", ")}
}

// listenFabric opens an endpoint, and names its provider.
func (rt *Runtime) listenFabric(cfg config.Config, hardwareOnly bool) (network, string, error) {
	c, err := fabric.Listen(fabric.Config{
		Rank: rt.rank, Size: rt.Size(), Secret: rt.boot.Secret(), Loopback: rt.oneHost(), Iface: cfg.Iface,
		HardwareOnly: hardwareOnly, Strict: fabric.StrictBuild,
		Timeout: cfg.PeerTimeout, Wake: rt.wake, Owner: (*fabricOwner)(rt),
	})
	if err != nil {
		return nil, "", err
	}
	return c, c.Provider(), nil
}

// fabricOwner is the runtime as its Fabric transport sees it.
type fabricOwner Runtime

func (o *fabricOwner) Completed()    { o.waiter.Door.WakeWaiters() }
func (o *fabricOwner) WakeWatchers() { o.waiter.Door.WakeWatchers() }
func (o *fabricOwner) Err() error    { return (*Runtime)(o).Err() }

// remoteKey is how peers reach a part by RMA, if they can.
type remoteKey struct {
	remote     fabric.Remote
	registered bool
}

type registration struct{ registered *fabric.Registration }

// register opens this rank's part to RMA. Frames still reach one that the
// provider refuses, as it does beyond the limit on locked memory.
func (r *region) register() (remoteKey, error) {
	if c, ok := r.rt.network.(*fabric.Transport); ok && len(r.mem) >= fabric.MinTransfer {
		if r.registered, _ = c.Register(r.mem); r.registered != nil {
			return remoteKey{r.registered.Remote, true}, nil
		}
	}
	return remoteKey{}, nil
}

func (r *region) unregister() {
	if r.registered != nil && r.rt.Failure() == nil { // or else peers may still be using it
		r.rt.network.(*fabric.Transport).Unregister(r.registered)
		r.registered = nil
	}
}

func (r *region) networkPort(rank int, frames Port) Port {
	if key := r.parts.at(rank).key; key.registered {
		return r.rt.network.(*fabric.Transport).NewPort(frames, r.rt.waiter, r.team.members.At(rank), key.remote)
	}
	return frames
}

func (rt *Runtime) transferring() bool {
	c, ok := rt.network.(*fabric.Transport)
	return ok && c.Transferring()
}

func (rt *Runtime) orderNetwork(peer int) error {
	if c, ok := rt.network.(*fabric.Transport); ok {
		return c.AwaitWrites(rt.waiter, peer)
	}
	return nil
}
