package backend

import (
	"fmt"
	"os"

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
	if e == Fabric && !hasFabric { // A build that has libfabric loads it only once it knows the job's size.
		return errs.New(errs.Unsupported, "the engine fabric was asked for, but %s", surveyFabric().Detail)
	}
	return err
}

func (rt *Runtime) needsNetwork() bool {
	return rt.Size() > 1 && (!rt.oneHost() || rt.forced.networked())
}

// addressBook gives each rank's Address.
type addressBook func(rank int) []byte

func (addresses addressBook) all(size int) [][]byte {
	all := make([][]byte, size)
	for rank := range all {
		all[rank] = addresses(rank)
	}
	return all
}

// listenAll opens the networks of ranks that are all in this process, if they need any.
func listenAll(runtimes []*Runtime, cfg config.Config) (addressBook, error) {
	if !runtimes[0].needsNetwork() {
		return nil, nil
	}
	for rank, rt := range runtimes {
		if err := rt.listen(cfg); err != nil {
			for _, earlier := range runtimes[:rank] {
				_ = earlier.network.Close() // it has carried nothing
			}
			return nil, err
		}
	}
	return func(rank int) []byte { return runtimes[rank].network.Address() }, nil
}

// listen opens the network, unless startFabric has.
func (rt *Runtime) listen(cfg config.Config) (err error) {
	switch {
	case cfg.Cluster != nil:
		rt.network, rt.networkEngine = cfg.Cluster.Listen(rt.rank, rt.wake), TCP
		return nil
	case rt.forced == Fabric:
		return rt.listenFabric(cfg)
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

// warnOfTCP tells the user, once for the job, why a build with libfabric does without it.
func (rt *Runtime) warnOfTCP(why string) {
	if rt.rank == 0 {
		fmt.Fprintf(os.Stderr, "oriel: warning: the hosts use TCP, not Fabric: %s\n", why)
	}
}

// allHaveFabric warns if only some ranks' builds have libfabric.
func (rt *Runtime) allHaveFabric() bool {
	n := rt.census.withFabric
	if 0 < n && n < rt.Size() {
		rt.warnOfTCP(fmt.Sprintf("only %d of the %d ranks were built with -tags ofi", n, rt.Size()))
	}
	return n == rt.Size()
}

// wake is for the network, which may hear from a peer before this rank is ready.
func (rt *Runtime) wake() {
	if rt.serving.Load() {
		rt.waiter.TransportReady()
	}
}

// startNetwork gets no addresses if startFabric has done its work.
func (rt *Runtime) startNetwork(addresses addressBook) error {
	if c, ok := rt.network.(*tcp.Transport); ok {
		return c.Start(addresses)
	}
	if c, ok := rt.network.(interface{ Start([][]byte) error }); ok && addresses != nil {
		return c.Start(addresses.all(rt.Size())) // libfabric takes them all beforehand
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
