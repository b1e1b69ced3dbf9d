package symmetric

import (
	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/layout"
)

// operation applies src to the start of at, after reading all of at into result. Either may be empty.
type operation struct {
	at          backend.Span
	op          kernel.Op
	kind        kernel.Kind // Mixed for a put or a get
	src, result layout.Data
}

// buffer is an origin's memory.
type buffer struct {
	layout.Data
	segment *segment // nil for host memory
	inPlace bool     // the GPU reads or writes it where it is
}

func (p *Port) buffer(d layout.Data) buffer {
	if d.Bytes() == 0 {
		return buffer{inPlace: true}
	}
	s := p.heap.segmentAt(d.Address())
	_, contiguous := d.Contiguous()
	return buffer{d, s, s != nil && contiguous && p.heap.peers[p.pe].mapped}
}

// address is that of packed byte skip, or 0 if b goes through a stage.
func (b buffer) address(skip int) uintptr {
	if !b.inPlace || b.segment == nil {
		return 0
	}
	return b.Address() + uintptr(skip)
}

// issue cuts o into tasks, and runs or sends each.
func (p *Port) issue(o *operation) error {
	h := p.heap
	s, err := h.takeStage()
	if err != nil {
		return err
	}
	defer h.giveStage(s)
	src, result := p.buffer(o.src), p.buffer(o.result)
	limit, fetch := maxStaged, result.Bytes() > 0
	if src.inPlace && result.inPlace {
		limit = maxInPlace
	}
	total := src.Bytes()
	if fetch {
		total = o.at.Bytes()
	}
	for skip := 0; skip < total && err == nil; skip += int(s.size) {
		op, end := o.op, src.Bytes()
		if skip >= end { // past the end of the operands it only reads
			op, end = kernel.NoOp, total
		}
		runs, size := listRuns(s.runList(), p.offset+o.at.Offset, o.at.Shape, skip, min(end-skip, limit))
		s.header = header{segment: p.segment, op: op, kind: o.kind, fetch: fetch, runs: uint32(runs), size: uint32(size)}
		err = p.issueTask(s, src, result, skip)
	}
	return err
}

func (p *Port) issueTask(s *stage, src, result buffer, skip int) error {
	if s.op != kernel.NoOp && !src.inPlace {
		if err := p.heap.move(s, src, skip, kernel.NoOp); err != nil {
			return err
		}
	}
	if err := p.submit(s, src.address(skip), result.address(skip)); err != nil || result.inPlace {
		return err
	}
	return p.heap.move(s, result, skip, kernel.Replace)
}

// submit runs the task in s here or at its target.
func (p *Port) submit(s *stage, operand, result uintptr) error {
	if p.heap.peers[p.pe].mapped {
		return p.heap.execute(s, p.pe, operand, result)
	}
	return p.heap.send(s, p.pe)
}

// move fills the stage's data from the packed bytes of b from skip on, under NoOp, or does the reverse, under Replace.
func (h *Heap) move(s *stage, b buffer, skip int, op kernel.Op) error {
	data := s.data()
	switch {
	case b.segment != nil:
	case op == kernel.NoOp:
		b.Pack(data, skip)
		return nil
	default:
		b.Unpack(data, skip)
		return nil
	}
	for len(data) > 0 {
		t := Task{Runs: addressOf(layout.BytesOf(s.originRuns[:])), Op: op, Operand: addressOf(data), Result: addressOf(data)}
		t.Count, t.Size = listRuns(s.originRuns[:], int(b.Address()-b.segment.base), b.Shape, skip, len(data))
		if err := h.run(t, s.originRuns[:t.Count], b.segment.id, h.team.Rank()); err != nil {
			return err
		}
		data, skip = data[t.Size:], skip+t.Size
	}
	return nil
}
