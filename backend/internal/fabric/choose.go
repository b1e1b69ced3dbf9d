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

// hardwareProviders are those that always drive a NIC of their own.
var hardwareProviders = []string{"verbs", "efa", "cxi", "opx", "psm2", "gni"}

// core is the provider under any layers: the tcp of "tcp;ofi_rxm".
func (o offer) core() string {
	core, _, _ := strings.Cut(o.provider, ";")
	return core
}

func (o offer) isHardware() bool { return slices.Contains(hardwareProviders, o.core()) }

// Providers names the providers that could carry a job, best first.
func Providers() (names []string, err error) {
	err = withOffers(false, func(offers []offer) error {
		between, _ := choose(offers, Config{})
		within, err := choose(offers, Config{Loopback: true})
		for _, o := range slices.Concat(between, within) {
			if !slices.Contains(names, o.provider) {
				names = append(names, o.provider)
			}
		}
		if len(names) > 0 {
			return nil
		}
		return err
	})
	return names, err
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
	var chosen []offer
	var others []string
	for _, o := range all {
		if o.core() != "shm" && suits(o) && (o.isHardware() || !config.HardwareOnly || config.Strict) {
			chosen = append(chosen, o)
		} else if name := o.provider + " on " + o.domain; !slices.Contains(others, name) {
			others = append(others, name)
		}
	}
	if len(chosen) == 0 {
		return nil, fmt.Errorf("no provider of libfabric %s; there are: %s", wish, strings.Join(others, ", "))
	}
	slices.SortStableFunc(chosen, func(a, b offer) int { return cmp.Compare(a.cost(), b.cost()) })
	return chosen, nil
}

// onInterface tests for a domain's name, an interface's or a subnet. The last two
// say nothing of a NIC that has no IP address.
func onInterface(all []offer, iface string) func(offer) bool {
	if named := func(o offer) bool { return o.domain == iface && o.isHardware() }; slices.ContainsFunc(all, named) {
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
		return o.domain == iface || subnet.Contains(o.ip) || slices.Contains(own, o.ip) || o.isHardware() && !o.ip.IsValid()
	}
}

func (o offer) cost() int {
	switch {
	case o.isHardware():
		return 0
	case o.ip.IsLinkLocalUnicast():
		return 3
	case o.ip.Is6():
		return 2
	}
	return 1
}
