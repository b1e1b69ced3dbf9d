//go:build ofi && cgo && linux

package fabric

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
)

// hardwareProviders are those that drive a card, best first. psm3 is last, because it runs on any maker's card.
var hardwareProviders = []string{"efa", "cxi", "gni", "psm2", "opx", "verbs", "psm3"}

// core is the provider under any layers: the tcp of "tcp;ofi_rxm".
func (o offer) core() string {
	core, _, _ := strings.Cut(o.provider, ";")
	return core
}

// isRxD is true of the layer that fi_rxd(7) says is still under development. Over verbs a large transfer never ends.
func (o offer) isRxD() bool { return strings.HasSuffix(o.provider, ";ofi_rxd") }

// isHardware reports whether Auto may take o. psm3 also runs on sockets, and then names no RDMA device.
func (o offer) isHardware() bool {
	return slices.Contains(hardwareProviders, o.core()) && !o.isRxD() && (o.core() != "psm3" || o.card.rdma)
}

// isUsable leaves out efa-direct, which lacks the receive buffers and the message sizes that efa has on the same card.
func (o offer) isUsable() bool { return o.core() != "shm" && o.fabric != "efa-direct" && !o.card.down }

func (o offer) isNamed(name string) bool {
	return o.isHardware() && (o.domain == name || o.card.name == name)
}

// Provider names the provider that config would try first.
func Provider(config Config) (name string, err error) {
	err = withOffers(config.Size, func(offers []offer) error {
		if offers, err = choose(offers, config); err == nil {
			name = offers[0].provider
		}
		return err
	})
	return name, err
}

// Providers names the providers that could carry a job, best first.
func Providers() (names []string, err error) {
	err = withOffers(largestUniverse, func(offers []offer) error {
		between, _ := choose(offers, Config{})
		within, err := choose(offers, Config{Loopback: true})
		if names = providersOf(slices.Concat(between, within)); len(names) > 0 {
			return nil
		}
		return err
	})
	return names, err
}

func providersOf(offers []offer) (names []string) {
	for _, o := range offers {
		if !slices.Contains(names, o.provider) {
			names = append(names, o.provider)
		}
	}
	return names
}

// choose returns the offers that suit config, best first.
func choose(all []offer, config Config) ([]offer, error) {
	suits, wish := func(o offer) bool { return !o.ip.IsLoopback() }, "reaches other hosts"
	switch {
	case config.Loopback:
		suits, wish = func(o offer) bool { return o.ip.IsLoopback() }, "is on loopback, as a job on one host needs"
	case config.Iface != "":
		suits, wish = onInterface(all, config.Iface), "matches ORIEL_IFACE="+config.Iface
	}
	if config.HardwareOnly && !config.Strict {
		if !slices.ContainsFunc(all, offer.isHardware) {
			return nil, fmt.Errorf("libfabric finds no RDMA card that it can use, only the providers %s", strings.Join(providersOf(all), ", "))
		}
		all, wish = slices.DeleteFunc(slices.Clone(all), func(o offer) bool { return !o.isHardware() }), "drives an RDMA card and "+wish
	}
	var chosen []offer
	var others []string
	for _, o := range all {
		if o.isUsable() && suits(o) {
			chosen = append(chosen, o)
		} else if name := o.provider + " on " + o.domain; !slices.Contains(others, name) {
			others = append(others, name)
		}
	}
	if len(chosen) == 0 {
		return nil, fmt.Errorf("no provider of libfabric %s; there are: %s", wish, strings.Join(others, ", "))
	}
	if slices.ContainsFunc(chosen, func(o offer) bool { return !o.isRxD() }) {
		chosen = slices.DeleteFunc(chosen, offer.isRxD) // It is no stand-in for a provider that fails to open.
	}
	slices.SortStableFunc(chosen, compareOffers)
	if i := slices.IndexFunc(chosen, func(o offer) bool { return o.isNamed(config.Card) }); i > 0 {
		chosen[0], chosen[i] = chosen[i], chosen[0]
	}
	return chosen, nil
}

// onInterface tests for a card's name, an interface's or a subnet. The last two
// say nothing of a card that has no IP address under any provider.
func onInterface(all []offer, iface string) func(offer) bool {
	if named := func(o offer) bool { return o.isNamed(iface) }; slices.ContainsFunc(all, named) {
		return named
	}
	subnet, _ := netip.ParsePrefix(iface) // A name gives a prefix that contains nothing.
	var own []netip.Addr
	if i, err := net.InterfaceByName(iface); err == nil {
		addrs, _ := i.Addrs() // If it has just gone, it has none.
		for _, addr := range addrs {
			if p, err := netip.ParsePrefix(addr.String()); err == nil {
				own = append(own, p.Addr())
			}
		}
	}
	return func(o offer) bool {
		addressed := slices.ContainsFunc(all, func(other offer) bool { return other.card.name == o.card.name && other.ip.IsValid() })
		return o.domain == iface || subnet.Contains(o.ip) || slices.Contains(own, o.ip) || o.isHardware() && !addressed
	}
}

// compareOffers puts the better first.
func compareOffers(a, b offer) int {
	return cmp.Or(cmp.Compare(a.providerCost(), b.providerCost()), cmp.Compare(a.addressCost(), b.addressCost()), cmp.Compare(b.hardwareSpeed(), a.hardwareSpeed()))
}

func (o offer) providerCost() int {
	if o.isHardware() {
		return slices.Index(hardwareProviders, o.core())
	}
	return len(hardwareProviders)
}

func (o offer) addressCost() int {
	switch {
	case o.ip.IsLinkLocalUnicast():
		return 2
	case o.ip.Is6():
		return 1
	}
	return 0
}

// hardwareSpeed is 0 for the providers on sockets, which keep libfabric's order.
func (o offer) hardwareSpeed() int {
	if o.isHardware() {
		return o.card.speed
	}
	return 0
}
