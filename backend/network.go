package backend

import (
	"bytes"
	"errors"
	"slices"

	"github.com/oriel-rma/oriel/backend/internal/tcp"
	"github.com/oriel-rma/oriel/backend/internal/transport"
	"github.com/oriel-rma/oriel/internal/config"
	"github.com/oriel-rma/oriel/internal/errs"
)

// network is a transport that ranks find each other on by address.
type network interface {
	transport.Transport
	Address() []byte
}

// Usable says why the engine that cfg asks for can't be had, if it can't.
func Usable(cfg config.Config) error {
	e, err := ParseEngine(cfg.Engine)
	if e == Fabric {
		if a := surveyFabric(); !a.Usable {
			return errs.New(errs.Unsupported, "the engine fabric was asked for, but %s", a.Detail)
		}
	}
	return err
}

func (rt *Runtime) needsNetwork() bool {
	return rt.Size() > 1 && (!rt.oneHost() || rt.forced.networked())
}

// listen opens the network of a job that needs one. It is the one place that picks among them.
func (rt *Runtime) listen(cfg config.Config) (err error) {
	if !rt.needsNetwork() {
		return nil
	}
	switch {
	case rt.forced == Fabric:
		rt.network, _, err = rt.listenFabric(cfg, false)
	case rt.forced != TCP:
		rt.network, err = rt.agreeOnHardware(cfg)
	}
	if rt.network != nil || err != nil {
		rt.networkEngine = Fabric
		return err
	}
	listener, err := tcp.Listen(tcp.Config{
		Rank: rt.rank, Size: rt.Size(), Secret: rt.boot.Secret(), Loopback: rt.oneHost(),
		Iface: cfg.Iface, Timeout: cfg.PeerTimeout, Wake: rt.wake, Fail: func(err error) { rt.Lose(err.Error()) },
	})
	if err == nil {
		rt.network, rt.networkEngine = listener, TCP
	}
	return err
}

// agreeOnHardware returns a Fabric network if every rank has opened the same
// hardware provider, and otherwise nil. Builds without libfabric vote too.
func (rt *Runtime) agreeOnHardware(cfg config.Config) (network, error) {
	opened, provider, _ := rt.listenFabric(cfg, true) // to force the engine is the way to learn why not
	vote := []byte("provider " + provider)
	votes, err := rt.boot.Allgather(vote)
	if opened != nil && (err != nil || slices.ContainsFunc(votes, func(v []byte) bool { return !bytes.Equal(v, vote) })) {
		return nil, errors.Join(err, opened.Close())
	}
	return opened, err
}

// wake is for the network, which may hear from a peer before this rank is ready.
func (rt *Runtime) wake() {
	if rt.serving.Load() {
		rt.waiter.TransportReady()
	}
}

func (rt *Runtime) startNetwork() error {
	if rt.network == nil {
		return nil
	}
	addresses, err := rt.boot.Allgather(rt.network.Address())
	if err != nil {
		return err
	}
	if c, ok := rt.network.(*tcp.Transport); ok {
		return c.Start(func(peer int) []byte { return addresses[peer] })
	}
	return rt.network.(interface{ Start([][]byte) error }).Start(addresses)
}

// Connect says that this rank is about to send to those ranks of the job, so that the connections that it lacks can
// open side by side. It waits for nothing. A rank need not name those that it only receives from: they dial.
func (rt *Runtime) Connect(ranks ...int) {
	if rt.network != nil {
		rt.endpoint.Connect(ranks)
	}
}
