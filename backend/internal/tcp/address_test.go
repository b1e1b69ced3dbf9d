package tcp

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/backend/internal/transport/transporttest"
)

func manyInterfaces() []hostAddress {
	return []hostAddress{
		{"lo", loopback, true},
		{"bridge0", netip.MustParsePrefix("203.0.113.1/24"), false},
		{"eth0", netip.MustParsePrefix("2001:db8::5/64"), true},
		{"eth0", netip.MustParsePrefix("192.0.2.5/24"), true},
		{"ib0", netip.MustParsePrefix("198.51.100.5/24"), true},
	}
}

func TestChoose(t *testing.T) {
	for iface, want := range map[string]struct{ host, address string }{
		"":                {"", "192.0.2.5:7 198.51.100.5:7 [2001:db8::5]:7 203.0.113.1:7"},
		"eth0":            {"192.0.2.5", "192.0.2.5:7"},
		"198.51.100.0/22": {"198.51.100.5", "198.51.100.5:7"},
		"2001:db8::/32":   {"2001:db8::5", "[2001:db8::5]:7"},
	} {
		host, subnets, err := choose(manyInterfaces(), iface)
		require.NoError(t, err)
		assert.Equal(t, want.host, host)
		assert.Equal(t, want.address, string(formatAddress(subnets, 7)))
	}

	host, _, err := choose(manyInterfaces()[:1], "")
	require.NoError(t, err)
	assert.Equal(t, "127.0.0.1", host, "a host with no network")

	_, _, err = choose(manyInterfaces(), "eth9")
	assert.ErrorContains(t, err, "ORIEL_IFACE=eth9")
	assert.ErrorContains(t, err, "ib0 (198.51.100.5/24)")
}

func TestAddressIsBounded(t *testing.T) {
	var subnets []netip.Prefix
	for addr := netip.MustParseAddr("2001:db8:1:2:3:4:5:6"); len(subnets) < 100; addr = addr.Next() {
		subnets = append(subnets, netip.PrefixFrom(addr, 64))
	}
	address := formatAddress(subnets, 65535)
	assert.Less(t, len(address), 512)
	routes, err := parseAddress(address)
	require.NoError(t, err)
	assert.Equal(t, netip.AddrPortFrom(subnets[len(routes)-1].Addr(), 65535), routes[len(routes)-1])
}

func TestSortRoutes(t *testing.T) {
	routes, err := parseAddress([]byte("203.0.113.1:7 [2001:db8:9::1]:7 198.51.100.6:7"))
	require.NoError(t, err)
	want := []netip.AddrPort{routes[2], routes[1], routes[0]}
	_, ours, err := choose(manyInterfaces(), "")
	require.NoError(t, err)
	sortRoutes(routes, ours)
	assert.Equal(t, want, routes)
}

func TestIfaceOnThisHost(t *testing.T) {
	g := rig{newStreams: newNativeStreams, configure: func(c *Config) { c.Loopback, c.Iface = false, "127.0.0.0/8" }}
	transporttest.Transfer(g.job(t, 2), 0, 1, []byte("by subnet"))
	assert.Equal(t, g.transports[0].listener.Addr().String(), string(g.transports[0].Address()))
}
