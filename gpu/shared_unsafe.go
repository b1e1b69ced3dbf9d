package gpu

import (
	"cmp"
	"unsafe"

	"github.com/oriel-rma/oriel/internal/layout"
)

// sharedState is the memory that a PE's kernels share with their host, and with the kernels of other PEs.
type sharedState struct {
	state  launchState // but for what each launch sets
	pinned []byte
	report *report
	slots  []slot // none if every PE is mapped
}

// reportRoom keeps the slots, which follow the report, aligned.
const reportRoom = 256

// newSharedState is collective.
func (p *PE) newSharedState() (*sharedState, error) {
	peers, hostPEs := make([]peer, p.NPEs()), int32(0)
	for pe := range peers {
		if peers[pe].PlaceOnHost = -1; p.team.Host(pe) == p.team.Host(p.MyPE()) {
			peers[pe].PlaceOnHost, peers[hostPEs].HostMember = hostPEs, int32(pe)
			hostPEs++
		}
	}
	table, controlSize := layout.BytesOf(peers), int(unsafe.Sizeof(control{}))
	memory, err := p.heap.Malloc(controlSize+len(table), nil)
	if err != nil {
		return nil, err
	}
	size := reportRoom
	if p.heap.Staged {
		size += slotCount * int(unsafe.Sizeof(slot{}))
	}
	s := &sharedState{}
	if s.pinned, err = p.device.Pin(size); err == nil {
		err = p.transfer(span{&object{memory: memory}, controlSize, len(table), len(peers)}, layout.BytesData(table), p.MyPE(), put)
	}
	if err = p.team.Agree(err); err != nil {
		if s.pinned != nil {
			err = cmp.Or(err, p.device.Unpin(s.pinned))
		}
		return nil, cmp.Or(err, p.heap.Free(memory, nil))
	}
	s.report, s.slots = &layout.View[report](s.pinned)[0], layout.View[slot](s.pinned[reportRoom:])
	pinned := layout.BytesData(s.pinned).Address()
	s.state = launchState{
		me: int32(p.MyPE()), pes: int32(p.NPEs()), hostPes: hostPEs, header: p.heap.HeaderSize(),
		control: memory.Address(), peers: memory.Address() + uintptr(controlSize), report: pinned, slots: pinned + reportRoom,
	}
	return s, nil
}

// publish gives k the state of its next launch, unless it has that already.
func (k *Kernel) publish(timeoutNS int64) error {
	p := k.pe
	s := &p.shared.state
	s.timeoutNS, s.segments = timeoutNS, int32(p.heap.Extents(&s.heap))
	if k.state == *s {
		return nil
	}
	err := p.heap.Write(k.stateAddress, layout.BytesOf(unsafe.Slice(s, 1)))
	if err == nil {
		k.state = *s
	}
	return err
}

// recover makes the state fit for another launch after one that failed, whose threads may have ended anywhere.
func (p *PE) recover() error {
	s := p.shared
	clear(s.pinned)
	return p.device.Zero(s.state.control, int(unsafe.Offsetof(control{}.Awaited)))
}
