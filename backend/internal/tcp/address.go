package tcp

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/oriel-rma/oriel/internal/errs"
)

// maxAddress bounds an Address, which has to fit a launcher's key-value store.
const maxAddress = 511

var loopback = netip.MustParsePrefix("127.0.0.1/8")

// hostAddress is an address of one of this host's interfaces.
type hostAddress struct {
	iface   string
	subnet  netip.Prefix // with the host's own bits
	running bool         // the interface has a transport
}

// localAddresses gives the host to listen on, and the addresses to advertise.
func localAddresses(config Config) (host string, subnets []netip.Prefix, err error) {
	if config.Loopback {
		return loopback.Addr().String(), []netip.Prefix{loopback}, nil
	}
	all, err := hostAddresses()
	if err != nil {
		return "", nil, errs.New(errs.Other, "can't list this host's network interfaces: %v", err)
	}
	return choose(all, config.Iface)
}

// Machine is equal for processes whose interfaces have the same addresses. If such processes can
// reach each other at all, they can over loopback.
func Machine() uint64 {
	addrs, err := net.InterfaceAddrs()
	if err != nil {
		return rand.Uint64() // with nothing to go by, be a machine of one's own
	}
	sum := fnv.New64a()
	_, _ = fmt.Fprint(sum, addrs)
	return sum.Sum64()
}

func hostAddresses() ([]hostAddress, error) {
	ifaces, err := net.Interfaces()
	if err != nil {
		return nil, err
	}
	var all []hostAddress
	for _, iface := range ifaces {
		addrs, err := iface.Addrs()
		if err != nil || iface.Flags&net.FlagUp == 0 {
			continue // It is down, or has just gone.
		}
		for _, addr := range addrs {
			// A link-local IPv6 address needs a zone, which means nothing on another host.
			subnet, err := netip.ParsePrefix(addr.String())
			if err == nil && (subnet.Addr().Is4() || !subnet.Addr().IsLinkLocalUnicast()) {
				all = append(all, hostAddress{iface.Name, subnet, iface.Flags&net.FlagRunning != 0})
			}
		}
	}
	return all, nil
}

// choose is localAddresses for a host with the addresses given. With iface it
// picks one address; without, all that another host might reach, best first.
func choose(all []hostAddress, iface string) (host string, subnets []netip.Prefix, err error) {
	slices.SortStableFunc(all, func(a, b hostAddress) int { return cmp.Compare(a.cost(), b.cost()) })
	if iface == "" {
		for _, a := range all {
			if !a.subnet.Addr().IsLoopback() {
				subnets = append(subnets, a.subnet)
			}
		}
		if len(subnets) == 0 {
			return loopback.Addr().String(), []netip.Prefix{loopback}, nil
		}
		return "", subnets, nil
	}
	wanted, _ := netip.ParsePrefix(iface) // A name gives a prefix that contains nothing.
	var choices []string
	for _, a := range all {
		if a.iface == iface || wanted.Contains(a.subnet.Addr()) {
			return a.subnet.Addr().String(), []netip.Prefix{a.subnet}, nil
		}
		choices = append(choices, fmt.Sprintf("%s (%v)", a.iface, a.subnet))
	}
	return "", nil, errs.New(errs.Arg, "ORIEL_IFACE=%s matches no interface or subnet of this host, which has: %s",
		iface, cmp.Or(strings.Join(choices, ", "), "none that is up"))
}

func (a hostAddress) cost() int {
	switch addr := a.subnet.Addr(); {
	case !a.running:
		return 3
	case addr.IsLinkLocalUnicast():
		return 2
	case addr.Is6():
		return 1
	}
	return 0
}

// formatAddress lists as many of the addresses as fit, each as ip:port.
func formatAddress(subnets []netip.Prefix, port uint16) []byte {
	var text []byte
	for _, subnet := range subnets {
		longer := fmt.Appendf(text, "%v ", netip.AddrPortFrom(subnet.Addr(), port))
		if len(longer) > maxAddress {
			break
		}
		text = longer
	}
	return text[:len(text)-1]
}

func parseAddress(address []byte) ([]netip.AddrPort, error) {
	var routes []netip.AddrPort
	for field := range strings.FieldsSeq(string(address)) {
		route, err := netip.ParseAddrPort(field)
		if err != nil {
			return nil, err
		}
		routes = append(routes, route)
	}
	return routes, nil
}

// sortRoutes puts first a peer's addresses in a subnet of ours, and last those
// that are ours too: many hosts give a container bridge the same address.
func sortRoutes(routes []netip.AddrPort, ours []netip.Prefix) {
	cost := func(route netip.AddrPort) int {
		switch addr := route.Addr(); {
		case slices.ContainsFunc(ours, func(p netip.Prefix) bool { return p.Addr() == addr }):
			return 2
		case slices.ContainsFunc(ours, func(p netip.Prefix) bool { return p.Contains(addr) }):
			return 0
		}
		return 1
	}
	slices.SortStableFunc(routes, func(a, b netip.AddrPort) int { return cmp.Compare(cost(a), cost(b)) })
}
