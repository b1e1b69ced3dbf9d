package gpu

import (
	"sync/atomic"

	"github.com/oriel-rma/oriel/gpu/internal/symmetric"
	"github.com/oriel-rma/oriel/internal/kernel"
)

// These are the twins of the types in include/oriel_state.cuh, which explains them. A test holds the two together.

const slotCount, slotBytes = 32, 32 << 10

type reason int32

const (
	noFailure reason = iota
	notSymmetric
	pastTheHeap
	noSuchPE
	badSignalOp
	badComparison
	notInTeam
	waitTimedOut
	barrierTimedOut
	barrierBroken
	proxyTimedOut
	aborted
)

type report struct {
	reason            reason
	block, thread, pe int32
	address, value    uint64
	abort             atomic.Uint32
}

type slot struct {
	full      atomic.Uint32
	pe        int32
	address   uintptr
	size      int
	compare   uint64
	operation kernel.Op
	element   kernel.Kind
	_         [14]byte
	data      [slotBytes]byte
}

type control struct {
	Failed, Arrived, Round uint32
	SlotLocks              [slotCount]uint32
	Awaited                uint32
}

type peer struct {
	Notices, NoticesUsed    uint64
	PlaceOnHost, HostMember int32
}

type launchState struct {
	me, pes, hostPes, segments    int32
	timeoutNS                     int64
	header                        int
	control, peers, report, slots uintptr
	heap                          [symmetric.MaxSegments]symmetric.Extent
}

// parameter is an entry of a signature.
type parameter struct {
	kind    kernel.Kind // of the value, or of what it points to
	pointer bool
	size    uint16
}

const parameterSize = 4
