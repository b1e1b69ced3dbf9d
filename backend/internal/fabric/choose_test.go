//go:build ofi && cgo && linux

package fabric

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestChoose(t *testing.T) {
	on := func(provider, domain, ip string) offer {
		addr, _ := netip.ParseAddr(ip)
		return offer{provider: provider, domain: domain, ip: addr}
	}
	software := []offer{
		on("shm", "shm", ""), on("tcp;ofi_rxm", "lo", "127.0.0.1"), on("tcp;ofi_rxm", "link0", "fe80::1"),
		on("tcp;ofi_rxm", "net0", "192.0.2.1"), on("tcp;ofi_rxm", "net1", "198.51.100.1"),
	}
	verbs := append([]offer{on("verbs;ofi_rxm", "mlx0", "203.0.113.1"), on("verbs;ofi_rxm", "mlx1", "203.0.113.129")}, software...)
	efa := append([]offer{on("efa", "efa0", ""), on("efa", "efa1", "")}, software...)
	for _, test := range []struct {
		name          string
		offers        []offer
		config        Config
		want, wantErr string
	}{
		{"an address that others reach", software, Config{}, "net0", ""},
		{"hardware first", verbs, Config{}, "mlx0", ""},
		{"one host", verbs, Config{Loopback: true, Iface: "net1"}, "lo", ""},
		{"by name", software, Config{Iface: "net1"}, "net1", ""},
		{"by subnet", verbs, Config{Iface: "203.0.113.128/25"}, "mlx1", ""},
		{"by domain", efa, Config{Iface: "efa1"}, "efa1", ""},
		{"a NIC without IP", efa, Config{Iface: "net0", HardwareOnly: true}, "efa0", ""},
		{"no hardware", software, Config{HardwareOnly: true}, "", "tcp;ofi_rxm on net0"},
		{"no such interface", software, Config{Iface: "net9"}, "", "ORIEL_IFACE=net9"},
		{"only loopback", software[:2], Config{}, "", "reaches other hosts"},
		{"no loopback", efa[:2], Config{Loopback: true}, "", "loopback"},
	} {
		chosen, err := choose(test.offers, test.config)
		if test.wantErr != "" {
			assert.ErrorContains(t, err, test.wantErr, test.name)
		} else if assert.NoError(t, err, test.name) {
			assert.Equal(t, test.want, chosen[0].domain, test.name)
		}
	}
}
