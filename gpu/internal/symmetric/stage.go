package symmetric

import (
	"cmp"

	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/layout"
)

const (
	// A task has at most maxRuns runs. It has at most maxStaged bytes if they pass through a stage, and otherwise maxInPlace.
	maxRuns, maxStaged, maxInPlace = 16 << 10, 1 << 20, 1 << 30

	// originStages is how many of a PE's operations can be under way at once. The server has a stage of its own.
	originStages = 4

	headerSize, runSize = 32, 16
	stageSize           = maxRuns*runSize + headerSize + maxRuns*runSize + maxStaged
)

// stage is a staging buffer in pinned memory. It holds one task, laid out
// as the message that asks a server for it: a header, the runs, and their data.
type stage struct {
	originRuns [maxRuns]Run // for a buffer in device memory that is not contiguous
	header
	body [maxRuns*runSize + maxStaged]byte
}

// header is the start of a message. One with no runs asks only for a reply.
type header struct {
	compare    uint64
	segment    uint32
	runs, size uint32
	op         kernel.Op
	kind       kernel.Kind
	fetch      bool // the earlier values take the operands' place, and are the reply
	_          [9]byte
}

func (s *stage) runList() []Run { return layout.View[Run](s.body[:maxRuns*runSize]) }
func (s *stage) data() []byte   { return s.body[s.runs*runSize:][:s.size] }

func addressOf(mem []byte) uintptr { return layout.BytesData(mem).Address() }

// takeStage gives none in a failed job, where an abandoned message may still use it. That also ends a program's polling.
func (h *Heap) takeStage() (*stage, error) {
	s, open := <-h.stages
	if !open {
		return nil, ErrClosed
	}
	if err := h.team.Runtime().Err(); err != nil {
		h.giveStage(s)
		return nil, err
	}
	return s, nil
}

func (h *Heap) giveStage(s *stage) { h.stages <- s }

// listRuns lists the runs of n packed bytes of a shape from skip on, as far as there is room, and returns how many runs and bytes that is.
func listRuns(list []Run, offset int, shape layout.Shape, skip, n int) (count, size int) {
	shape.Runs(skip, n, func(at, length int) bool {
		list[count] = Run{offset + at, uint32(size), uint32(length)}
		count, size = count+1, size+length
		return count < len(list)
	})
	return count, size
}

// execute runs the task in s on pe's memory, which is mapped. Operand and result are
// addresses in device memory, or 0 for the stage's own data.
func (h *Heap) execute(s *stage, pe int, operand, result uintptr) error {
	runs := s.runList()[:s.runs]
	t := Task{Runs: addressOf(s.body[:]), Count: len(runs), Size: int(s.size), Compare: s.compare, Op: s.op, Kind: s.kind}
	staged := t.Runs + uintptr(len(runs)*runSize)
	if s.op != kernel.NoOp {
		t.Operand = cmp.Or(operand, staged)
	}
	if s.fetch {
		t.Result = cmp.Or(result, staged)
	}
	return h.run(t, runs, s.segment, pe)
}

// run checks a task's runs against a segment, and has the GPU do it. A plain copy needs no kernel.
func (h *Heap) run(t Task, runs []Run, segment uint32, pe int) error {
	h.mu.RLock()
	defer h.mu.RUnlock()
	s := h.byID[segment]
	if s == nil {
		return errs.New(errs.Buffer, "the device memory has been freed")
	}
	for _, r := range runs {
		if r.Offset < h.HeaderSize() || int(r.Length) > s.size-r.Offset {
			return errs.New(errs.RMARange, "%d bytes at %d are outside a segment of the symmetric heap", r.Length, r.Offset)
		}
	}
	t.Segment = s.copies[pe]
	switch first := t.Segment + uintptr(runs[0].Offset); {
	case t.Kind != kernel.Mixed || len(runs) > 1:
		return h.device.Run(t)
	case t.Op == kernel.Replace:
		return h.device.Copy(first, t.Operand, t.Size)
	default:
		return h.device.Copy(t.Result, first, t.Size)
	}
}

// Write copies at most maxStaged bytes to any address of this PE's GPU.
func (h *Heap) Write(address uintptr, from []byte) error {
	return h.withBuffer(func(buffer []byte) error { return h.device.Copy(address, addressOf(buffer), copy(buffer, from)) })
}

// Read is the reverse of Write.
func (h *Heap) Read(to []byte, address uintptr) error {
	return h.withBuffer(func(buffer []byte) error {
		err := h.device.Copy(addressOf(buffer), address, len(to))
		copy(to, buffer)
		return err
	})
}

func (h *Heap) withBuffer(use func(pinned []byte) error) error {
	s, err := h.takeStage()
	if err != nil {
		return err
	}
	defer h.giveStage(s)
	return use(s.body[:])
}
