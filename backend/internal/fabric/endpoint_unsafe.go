//go:build ofi && cgo && linux

package fabric

// #include <stdlib.h>
// #include "shim.h"
import "C"

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"runtime"
	"unsafe"
)

// verb is what an operation does.
type verb uint32

const (
	receive verb = C.SHIM_RECV
	send    verb = C.SHIM_SEND
	write   verb = C.SHIM_WRITE
	read    verb = C.SHIM_READ
)

// The uses of registered memory.
const (
	forPackets   = C.FI_SEND | C.FI_RECV
	forTransfers = C.FI_READ | C.FI_WRITE
	forPeers     = C.FI_REMOTE_READ | C.FI_REMOTE_WRITE
)

// contextCount is how many operations an endpoint can have posted.
const contextCount = C.SHIM_CONTEXTS

// The net provider of libfabric 1.17 leaves its descriptor ready until a blocking
// read of the queue. So there is a brief one after this many false wake-ups.
const maxFalseAlarms = 1024

// endpoint is libfabric's objects for one rank. One goroutine at a time may use it.
type endpoint struct {
	c        *C.struct_shim_endpoint
	provider string
	card     string
	name     []byte
	waitFD   int // -1 if there is none

	maxMessage     int
	keyMask        uint64
	virtual, local bool // peers give our addresses, not offsets; local buffers need registering

	falseAlarms int // times in a row that waitFD was ready, with no completion

	held       map[*memory]struct{}
	registered int // how many times memory has been
}

func openEndpoint(o offer, peers int) (*endpoint, error) {
	c := (*C.struct_shim_endpoint)(C.calloc(1, C.sizeof_struct_shim_endpoint))
	if c == nil {
		return nil, errno(C.FI_ENOMEM)
	}
	e := &endpoint{c: c, provider: o.provider, card: o.card.name, held: map[*memory]struct{}{}}
	if err := check(C.shim_open(c, o.info, C.size_t(peers))); err != nil {
		defer e.close()
		return nil, fmt.Errorf("%s on %s: %s: %w", o.provider, o.domain, C.GoString(c.step), err)
	}
	e.name, e.waitFD = C.GoBytes(unsafe.Pointer(&c.name), C.int(c.name_length)), int(c.wait_fd)
	e.maxMessage = int(min(c.info.ep_attr.max_msg_size, math.MaxInt32))
	e.virtual, e.local = c.mr_mode&C.FI_MR_VIRT_ADDR != 0, c.mr_mode&C.FI_MR_LOCAL != 0
	e.keyMask = math.MaxInt64 // all ones is FI_KEY_NOTAVAIL
	if size := c.info.domain_attr.mr_key_size; 0 < size && size < 8 {
		e.keyMask = 1<<(8*size) - 1
	}
	return e, nil
}

// insert makes a peer's name, which is as long as ours, into a destination.
func (e *endpoint) insert(name []byte) (uint64, error) {
	var destination C.fi_addr_t
	err := check(C.shim_insert(e.c, unsafe.Pointer(&name[0]), &destination))
	return uint64(destination), err
}

// memory is bytes that libfabric may use. It can be held again once released.
type memory struct {
	pinner runtime.Pinner
	mr     *C.struct_fid_mr
	key    uint64
}

// hold pins mem and, if the provider needs it for that use, registers it.
func (e *endpoint) hold(m *memory, mem []byte, use uint64) error {
	if use&forPeers != 0 || e.local {
		if err := e.register(m, mem, use); err != nil {
			return fmt.Errorf("can't register %d bytes: %w", len(mem), err)
		}
		e.registered++
	}
	m.pinner.Pin(&mem[0])
	e.held[m] = struct{}{}
	return nil
}

func (e *endpoint) register(m *memory, mem []byte, use uint64) (err error) {
	const tries = 8
	for range tries {
		var random [8]byte
		_, _ = rand.Read(random[:]) // It never fails.
		key := binary.NativeEndian.Uint64(random[:]) & e.keyMask
		made := C.shim_register(e.c, C.uintptr_t(addressOf(mem)), C.size_t(len(mem)), C.uint64_t(use), C.uint64_t(key))
		m.mr, m.key = made.mr, uint64(made.key)
		if err = check(made.error); !errors.Is(err, errKeyInUse) {
			break
		}
	}
	return err
}

// release undoes hold. If the provider refuses, the memory stays held until close.
func (e *endpoint) release(m *memory) (released bool) {
	if m.mr != nil && C.shim_unregister(m.mr) != 0 {
		return false
	}
	m.mr = nil
	m.pinner.Unpin()
	delete(e.held, m)
	return true
}

// post starts the operation in s.
func (e *endpoint) post(s *opContext, destination uint64) error {
	return check(C.shim_post(e.c, uint32(s.verb), C.int(s.index), C.uintptr_t(addressOf(s.bytes)), C.size_t(len(s.bytes)),
		s.registration.mr, C.fi_addr_t(destination), C.uint64_t(s.remote.Address), C.uint64_t(s.remote.Key)))
}

// poll drives the provider, and returns how many events there are to look at.
func (e *endpoint) poll() (int, error) {
	block := e.falseAlarms >= maxFalseAlarms
	n := C.shim_poll(e.c, C.bool(block))
	if block || n != 0 {
		e.falseAlarms = 0
	}
	return max(int(n), 0), check(n)
}

// event is a completion from the last poll. Its index is negative if it has none.
func (e *endpoint) event(i int) (index, length int, err error) {
	event := &e.c.events[i]
	return int(event.index), int(event.length), check(event.error)
}

// maySleep reports whether waitFD will now tell of the next event.
func (e *endpoint) maySleep() bool { return e.waitFD >= 0 && C.shim_trywait(e.c) == 0 }

// close discards all operations and releases all memory. Some providers want the
// endpoint closed before the memory bound to it and some after, so it tries both.
func (e *endpoint) close() {
	C.shim_stop(e.c)
	for m := range e.held {
		if m.mr != nil {
			C.shim_unregister(m.mr)
		}
	}
	C.shim_close(e.c)
	for m := range e.held {
		m.pinner.Unpin()
	}
	C.free(unsafe.Pointer(e.c))
	e.c, e.held = nil, nil
}
