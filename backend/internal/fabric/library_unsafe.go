//go:build ofi && cgo && linux

package fabric

// #cgo LDFLAGS: -ldl
// #include "shim.h"
import "C"

import (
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

var load = sync.OnceValue(func() error {
	if failure := C.shim_load(); failure != nil {
		return fmt.Errorf("libfabric can't be loaded: %s", C.GoString(failure))
	}
	return nil
})

// offer is a way to open an endpoint.
type offer struct {
	provider, domain string
	ip               netip.Addr // invalid if its addresses are not IP's
	info             *C.struct_fi_info
}

// withOffers lends f what libfabric has for us, best first. With basic, those
// all demand provider keys and virtual addresses.
func withOffers(basic bool, f func([]offer) error) error {
	if err := load(); err != nil {
		return err
	}
	var list *C.struct_fi_info
	if err := check(C.shim_offers(C.bool(basic), &list)); err != nil {
		return fmt.Errorf("libfabric has no provider of reliable datagrams with RMA (FI_PROVIDER=%q): %w", os.Getenv("FI_PROVIDER"), err)
	}
	defer C.shim_free_offers(list)
	var offers []offer
	for info := list; info != nil; info = info.next {
		offers = append(offers, offer{C.GoString(info.fabric_attr.prov_name), C.GoString(info.domain_attr.name), sourceIP(info), info})
	}
	return f(offers)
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
