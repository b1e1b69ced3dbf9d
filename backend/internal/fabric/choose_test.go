//go:build ofi && cgo && linux

package fabric

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func on(provider, domain, ip string) offer {
	addr, _ := netip.ParseAddr(ip)
	name, _, _ := strings.Cut(domain, "-")
	return offer{provider: provider, domain: domain, ip: addr, card: card{name: name, rdma: !strings.HasPrefix(name, "net")}}
}

func (o offer) with(change func(*offer)) offer {
	change(&o)
	return o
}

func TestChoose(t *testing.T) {
	software := []offer{
		on("shm", "shm", ""), on("tcp;ofi_rxm", "lo", "127.0.0.1"), on("tcp;ofi_rxm", "link0", "fe80::1"),
		on("tcp;ofi_rxm", "net0", "192.0.2.1"), on("tcp;ofi_rxm", "net1", "198.51.100.1"),
	}
	verbs := append([]offer{on("verbs;ofi_rxm", "mlx0", "203.0.113.1"), on("verbs;ofi_rxm", "mlx1", "203.0.113.129")}, software...)
	efa := append([]offer{on("efa", "efa0", ""), on("efa", "efa1", "")}, software...)
	rxd, psm3 := on("verbs;ofi_rxd", "mlx1-dgram", ""), on("psm3", "mlx1", "")
	direct := on("efa", "efa0-direct", "").with(func(o *offer) { o.fabric = "efa-direct" })
	before := func(offers []offer, first ...offer) []offer { return append(first, offers...) }
	auto := Config{HardwareOnly: true}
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
		{"no hardware", software, Config{HardwareOnly: true}, "", "only the providers shm, tcp;ofi_rxm"},
		{"never rxd under auto", before(software, rxd), auto, "", "no RDMA card"},
		{"rxd is no stand-in", before(software, rxd), Config{}, "net0", ""},
		{"rxd if it is all there is", []offer{rxd}, Config{}, "mlx1-dgram", ""},
		{"no other card than the interface's", before(verbs, rxd, psm3), Config{Iface: "net0", HardwareOnly: true}, "", "ORIEL_IFACE=net0"},
		{"psm3 on a card", before(software, psm3), auto, "mlx1", ""},
		{"psm3 on sockets", before(software, on("psm3", "net0", "")), auto, "", "no RDMA card"},
		{"verbs before psm3", before(verbs, psm3), auto, "mlx0", ""},
		{"not efa-direct", before(efa, direct), auto, "efa0", ""},
		{"not a link that is down", before(verbs[1:], verbs[0].with(func(o *offer) { o.card.down = true })), auto, "mlx1", ""},
		{"the faster card", append(verbs[:1:1], verbs[1].with(func(o *offer) { o.card.speed = 1 })), auto, "mlx1", ""},
		{"the rank's own card", verbs, Config{Card: "mlx1"}, "mlx1", ""},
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
