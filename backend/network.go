package backend

import (
	"errors"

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

// addressBook gives each rank's Address.
type addressBook func(rank int) []byte

// listenAll opens the networks of ranks that are all in this process, if they need any.
func listenAll(runtimes []*Runtime, cfg config.Config) (addressBook, error) {
	if !runtimes[0].needsNetwork() {
		return nil, nil
	}
	for rank, rt := range runtimes {
		if err := rt.listen(cfg, nil); err != nil {
			for _, earlier := range runtimes[:rank] {
				_ = earlier.network.Close() // it has carried nothing
			}
			return nil, err
		}
	}
	return func(rank int) []byte { return runtimes[rank].network.Address() }, nil
}

// listen opens the network. It is the one place that picks among them. Unanimous is needed only if no network is forced.
func (rt *Runtime) listen(cfg config.Config, unanimous func(vote []byte) (bool, error)) (err error) {
	switch {
	case cfg.Cluster != nil:
		rt.network, rt.networkEngine = cfg.Cluster.Listen(rt.rank, rt.wake), TCP
		return nil
	case rt.forced == Fabric:
		rt.network, _, err = rt.listenFabric(cfg, false)
	case rt.forced != TCP && rt.census.fabric:
		rt.network, err = rt.agreeOnHardware(cfg, unanimous)
	}
	if rt.network != nil || err != nil {
		rt.networkEngine = Fabric
		return err
	}
	listener, err := tcp.Listen(tcp.Config{
		Rank: rt.rank, Size: rt.Size(), Secret: rt.boot.Secret(), Loopback: rt.census.oneMachine,
		Iface: cfg.Iface, Timeout: cfg.PeerTimeout, Wake: rt.wake, Fail: func(err error) { rt.Lose(err.Error()) },
	})
	if err == nil {
		rt.network, rt.networkEngine = listener, TCP
	}
	return err
}

// agreeOnHardware returns a Fabric network if every rank has opened the same
// hardware provider, and otherwise nil.
func (rt *Runtime) agreeOnHardware(cfg config.Config, unanimous func(vote []byte) (bool, error)) (network, error) {
	opened, provider, _ := rt.listenFabric(cfg, true) // to force the engine is the way to learn why not
	agreed, err := unanimous([]byte("provider " + provider))
	if opened != nil && !agreed {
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

func (rt *Runtime) startNetwork(addresses addressBook) error {
	switch c := rt.network.(type) {
	case *tcp.Transport:
		return c.Start(addresses)
	case interface {
		Start(addresses [][]byte) error
	}: // libfabric takes them all beforehand
		all := make([][]byte, rt.Size())
		for rank := range all {
			all[rank] = addresses(rank)
		}
		return c.Start(all)
	}
	return nil
}

// Connect says that this rank is about to send to those ranks of the job, so that the connections that it lacks can
// open side by side. It waits for nothing. A rank need not name those that it only receives from: they dial.
func (rt *Runtime) Connect(ranks ...int) {
	if rt.network != nil {
		rt.endpoint.Connect(ranks)
	}
}
