//go:build ofi && cgo && linux

package fabric

// #cgo LDFLAGS: -ldl
// #include <stdlib.h>
// #include "shim.h"
//
// static struct fi_pci_attr pci_of(struct fi_bus_attr *bus) { return bus->attr.pci; }
import "C"

import (
	"cmp"
	"fmt"
	"net/netip"
	"os"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// errno is an error number of libfabric.
type errno int

const (
	errAgain    errno = C.FI_EAGAIN
	errKeyInUse errno = C.FI_ENOKEY
)

func (e errno) Error() string { return C.GoString(C.shim_strerror(C.int(e))) }

func check(result C.int) error {
	if result >= 0 {
		return nil
	}
	return errno(-result)
}

var library struct {
	once sync.Once
	err  error
}

// load opens libfabric. That reads its settings once, so the first job's size stands for later ones too.
func load(jobSize int) error {
	library.once.Do(func() {
		setDefaults(defaults(jobSize, os.Getenv("FI_OFI_RXM_USE_SRX")))
		setDefaults(jobDefaults(nil)) // To add a variable later would move the environment, which another job may be reading.
		if failure := C.shim_load(); failure != nil {
			library.err = fmt.Errorf("libfabric can't be loaded: %s", C.GoString(failure))
		}
	})
	return library.err
}

// Version is that of the library, which a successful call of Providers has loaded.
func Version() string {
	version := uint32(C.shim_version())
	return fmt.Sprintf("%d.%d", version>>16, version&0xffff)
}

// setDefaults sets the variables that the user has not. It changes only C's environment,
// so that the program's children don't take them for the user's.
func setDefaults(settings map[string]string) {
	for name, value := range settings {
		if _, users := os.LookupEnv(name); !users {
			cName, cValue := C.CString(name), C.CString(value)
			C.setenv(cName, cValue, 1)
			C.free(unsafe.Pointer(cName))
			C.free(unsafe.Pointer(cValue))
		}
	}
}

// offer is a way to open an endpoint.
type offer struct {
	provider, fabric, domain string
	ip                       netip.Addr // invalid if its addresses are not IP's
	card                     card
	info                     *C.struct_fi_info
}

// withOffers lends f what libfabric has for us, best first.
func withOffers(jobSize int, f func([]offer) error) error {
	if err := load(jobSize); err != nil {
		return err
	}
	var list *C.struct_fi_info
	if err := check(C.shim_offers(&list)); err != nil {
		return fmt.Errorf("libfabric has no provider of reliable datagrams with RMA (FI_PROVIDER=%q): %w", os.Getenv("FI_PROVIDER"), err)
	}
	defer C.shim_free_offers(list)
	var offers []offer
	for info := list; info != nil; info = info.next {
		offers = append(offers, offer{
			provider: C.GoString(info.fabric_attr.prov_name), fabric: C.GoString(info.fabric_attr.name),
			domain: C.GoString(info.domain_attr.name), ip: sourceIP(info), card: cardOf(info), info: info,
		})
	}
	return f(offers)
}

// cardOf reads what the provider tells of its card. Each may leave out any part.
func cardOf(info *C.struct_fi_info) card {
	c := card{name: C.GoString(info.domain_attr.name)}
	if nic := info.nic; nic != nil {
		if nic.device_attr != nil {
			c.name = cmp.Or(C.GoString(nic.device_attr.name), c.name)
		}
		if nic.bus_attr != nil && nic.bus_attr.bus_type == C.FI_BUS_PCI {
			pci := C.pci_of(nic.bus_attr)
			c.pci = fmt.Sprintf("%04x:%02x:%02x.%x", pci.domain_id, pci.bus_id, pci.device_id, pci.function_id)
		}
		if link := nic.link_attr; link != nil {
			c.network, c.speed, c.down = C.GoString(link.network_type), int(link.speed), link.state == C.FI_LINK_DOWN
		}
	}
	c.rdma = isRDMADevice(c.name)
	return c
}

func sourceIP(info *C.struct_fi_info) netip.Addr {
	if format := info.addr_format; info.src_addr != nil &&
		(format == C.FI_SOCKADDR || format == C.FI_SOCKADDR_IN || format == C.FI_SOCKADDR_IN6) {
		switch (*unix.RawSockaddr)(info.src_addr).Family {
		case unix.AF_INET:
			return netip.AddrFrom4((*unix.RawSockaddrInet4)(info.src_addr).Addr)
		case unix.AF_INET6:
			return netip.AddrFrom16((*unix.RawSockaddrInet6)(info.src_addr).Addr)
		}
	}
	return netip.Addr{}
}

func addressOf(mem []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(mem))) }
