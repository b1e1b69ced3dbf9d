package layout

import (
	"encoding/binary"

	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/kernel"
)

// A description holds no size or span that could lie: Parse builds the type
// again, as a constructor would. All but the kind are signed varints.
//
//	description = kind                             a basic type
//	            | kind lb extent lo node* 0 piece
//	node        = -count stride piece
//	            | blocks (step piece)*             step: from the previous block's offset
//	piece       = length                           one run
//	            | -n                               the nth node, which came earlier
const (
	maxHeaderBytes = 2 + 4*binary.MaxVarintLen64
	maxNodeBytes   = 3 * binary.MaxVarintLen64
	maxBlockBytes  = 2 * binary.MaxVarintLen64
)

// Description is t as Parse reads it, or nil if t has an Err. The caller must not change it.
func (t *Type) Description() []byte {
	if t.Err() != nil {
		return nil
	}
	if cached := t.description.Load(); cached != nil {
		return *cached
	}
	w := writer{out: []byte{byte(t.kind)}, numbers: map[*node]int{}}
	if !t.basic {
		w.ints(t.lb, t.extent, t.lo)
		w.define(t.node)
		w.ints(0, w.reference(t.piece))
	}
	description := w.out[:len(w.out):len(w.out)]
	t.description.Store(&description)
	return description
}

type writer struct {
	out     []byte
	numbers map[*node]int // from 1, in the order written
}

func (w *writer) ints(values ...int) {
	for _, v := range values {
		w.out = binary.AppendVarint(w.out, int64(v))
	}
}

func (w *writer) reference(p piece) int {
	if p.node == nil {
		return p.size
	}
	return -w.numbers[p.node]
}

// define writes n, once, after the nodes that it uses.
func (w *writer) define(n *node) {
	if n == nil || w.numbers[n] != 0 {
		return
	}
	if n.blocks == nil {
		w.define(n.each.node)
		w.ints(-n.count, n.stride, w.reference(n.each))
	} else {
		for _, b := range n.blocks {
			w.define(b.node)
		}
		w.ints(len(n.blocks))
		var previous block
		for _, b := range n.blocks {
			w.ints(b.off-previous.off, w.reference(piece{b.end - previous.end, b.node}))
			previous = b
		}
	}
	w.numbers[n] = len(w.numbers) + 1
}

// Parse is the type that b describes, or ErrType. It trusts nothing in b and
// keeps none of it, and its time and memory are linear in len(b).
func Parse(b []byte) (*Type, error) {
	if len(b) == 0 || len(b) > MaxDescription {
		return nil, errs.New(errs.Type, "a datatype's description has %d bytes; it must have 1 to %d", len(b), MaxDescription)
	}
	r := reader{rest: b[1:], kind: kernel.Kind(b[0])}
	if len(b) == 1 && Basic(r.kind).basic {
		return Basic(r.kind), nil
	}
	m := r.typemap()
	if r.fault == "" {
		t, err := m.seal(&r.checked, "a derived type of "+r.kind.String())
		if err == nil {
			t.weight = len(b)
			return t, nil
		}
		r.fault = errs.Detail(err)
	}
	return nil, errs.New(errs.Type, "a datatype's description of %d bytes is malformed: %s", len(b), r.fault)
}

// reader keeps its first fault, and reads only zeros after it.
type reader struct {
	checked
	rest  []byte
	kind  kernel.Kind
	nodes []piece
	fault string
}

func (r *reader) require(ok bool, fault string) bool {
	if !ok && r.fault == "" {
		r.fault, r.rest = fault, nil
	}
	return ok
}

func (r *reader) int() int {
	v, n := binary.Varint(r.rest)
	if !r.require(n > 0, "a number is cut short or too long") {
		return 0
	}
	r.rest = r.rest[n:]
	return int(v)
}

func (r *reader) typemap() typemap {
	r.require(r.kind < kernel.NumKinds, "its kind is unknown")
	lb, extent, lo := r.int(), r.int(), r.int()
	for head := r.int(); head != 0; head = r.int() {
		p := r.node(head)
		r.require(!r.overflow, "a size or an offset overflows")
		r.require(p.size > 0, "a node is empty")
		r.require(p.depth() <= MaxDepth, "it nests too deep")
		r.nodes = append(r.nodes, p)
	}
	m := typemap{piece: r.piece(), lo: lo, kind: r.kind, align: 1}
	r.require(m.size > 0 || lo == 0, "an empty type has an offset")
	r.require(len(r.rest) == 0, "bytes follow its end")
	return m.resize(&r.checked, lb, extent)
}

func (r *reader) node(head int) piece {
	if head < 0 {
		count, stride := r.sub(0, head), r.int()
		return r.piece().repeat(&r.checked, count, stride)
	}
	if !r.require(head <= min(len(r.rest)/2, MaxBlocks), "a list has too many blocks") {
		return piece{}
	}
	l, off := list{blocks: make([]block, 0, head)}, 0
	for range head {
		off = r.add(off, r.int())
		l.add(&r.checked, off, r.piece())
	}
	return l.finish(&r.checked)
}

func (r *reader) piece() piece {
	v := r.int()
	if v >= 0 {
		r.require(r.kind.Size() == 0 || v%r.kind.Size() == 0, "a run is not whole elements")
		return piece{size: v}
	}
	if !r.require(v >= -len(r.nodes), "a node is used before it is defined") {
		return piece{}
	}
	return r.nodes[-v-1]
}
