//go:build ofi && cgo && linux

package backend

import (
	"fmt"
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
	return Availability{Fabric, true, fmt.Sprintf("libfabric %s, with the providers %s; between hosts, auto %s", fabric.Version(), strings.Join(providers, ", "), autoChoice())}
}

// autoChoice says what Auto would try on this host.
func autoChoice() string {
	cfg, _ := config.Load() // A bad variable is reported elsewhere.
	wish := fabric.Config{Iface: cfg.Iface, HardwareOnly: true, Strict: fabric.StrictBuild}
	provider, err := fabric.Provider(wish)
	if err != nil {
		return "takes TCP, since " + err.Error()
	}
	cards, _, _ := fabric.Cards(wish) // It fails only if Provider does.
	choice := "tries " + provider + " on " + strings.Join(cards, ", ")
	if err := fabric.LockedMemory(); err != nil {
		return choice + ", but " + err.Error()
	}
	return choice
}

func (rt *Runtime) fabricConfig(cfg config.Config) fabric.Config {
	return fabric.Config{
		Rank: rt.rank, Size: rt.Size(), Secret: rt.boot.Secret(), Loopback: rt.oneHost(), Iface: cfg.Iface,
		HardwareOnly: rt.forced != Fabric, Strict: fabric.StrictBuild,
		Timeout: cfg.PeerTimeout, Wake: rt.wake, Owner: (*fabricOwner)(rt),
	}
}

// listenFabric opens an endpoint for a job on one host.
func (rt *Runtime) listenFabric(cfg config.Config) error {
	c, err := fabric.Listen(rt.fabricConfig(cfg))
	if err == nil {
		rt.network, rt.networkEngine = c, Fabric
	}
	return err
}

// fabricOwner is the runtime as its Fabric transport sees it. The transport may start before the runtime has a host and a waiter.
type fabricOwner Runtime

func (o *fabricOwner) Completed() {
	if o.serving.Load() {
		o.waiter.Door.WakeWaiters()
	}
}

func (o *fabricOwner) WakeWatchers() {
	if o.serving.Load() {
		o.waiter.Door.WakeWatchers()
	}
}

func (o *fabricOwner) Err() error {
	if o.waiter == nil {
		return nil
	}
	return (*Runtime)(o).Err()
}

// remoteKey is how peers reach a part by RMA, if they can.
type remoteKey struct {
	remote     fabric.Remote
	registered bool
}

// register opens this rank's part to RMA. Frames still reach one that the
// provider refuses, as it does beyond the limit on locked memory.
func (r *region) register() remoteKey {
	if c, ok := r.rt.network.(*fabric.Transport); ok && len(r.mem) >= fabric.MinTransfer {
		if remote, err := c.Expose(r.mem, r); err == nil {
			return remoteKey{remote, true}
		}
	}
	return remoteKey{}
}

func (r *region) unregister() {
	switch c, ok := r.rt.network.(*fabric.Transport); {
	case ok && r.dynamic:
		c.DropAll(r)
	case ok && r.rt.Failure() == nil: // or else peers may still be using it
		c.Drop(r.mem, r)
	}
}

// keep lets transfers from and into mem share one registration. Owner must drop it before its pages are released.
func (rt *Runtime) keep(mem []byte, owner any) {
	if c, ok := rt.network.(*fabric.Transport); ok {
		c.Keep(mem, owner)
	}
}

func (rt *Runtime) drop(mem []byte, owner any) {
	if c, ok := rt.network.(*fabric.Transport); ok {
		c.Drop(mem, owner)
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
