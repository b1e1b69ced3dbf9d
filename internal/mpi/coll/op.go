package coll

import (
	"reflect"

	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/layout"
)

// Op is a predefined operation, a program's own, or the reason why it is neither.
type Op struct {
	Builtin kernel.Op
	User    *UserOp
	Err     error
}

// UserOp is a program's function on slices of one Go type.
type UserOp struct {
	apply       func(in, inout []byte)
	element     *layout.Type
	size, align int // of an element in Go, padding included
	commutes    bool
}

// NewOp is the operation for which f sets inout[i] = in[i] op inout[i].
func NewOp[T any](f func(in, inout []T), commutes bool) Op {
	goType, element := reflect.TypeFor[T](), layout.Of[T]()
	switch {
	case f == nil:
		return Op{Err: errs.New(errs.Op, "NewOp was given a nil function")}
	case element.Err() != nil:
		return Op{Err: element.Err()}
	case element.Size() == 0:
		return Op{Err: errs.New(errs.Type, "NewOp's element type %v holds no data", goType)}
	}
	apply := func(in, inout []byte) { f(layout.View[T](in), layout.View[T](inout)) }
	return Op{User: &UserOp{apply, element, int(goType.Size()), goType.Align(), commutes}} // A size fits an int.
}

// reduction is an operation on buffers of one type. It works on arrays of whole
// elements, which for a program's own operation are laid out as Go does.
type reduction struct {
	*Group
	op   kernel.Op
	kind kernel.Kind
	user *UserOp
	unit int // the bytes of an element
}

// reduction checks op against d. If the call has failed, its operands are empty.
func (g *Group) reduction(op Op, d layout.Data) reduction {
	r := reduction{Group: g, op: op.Builtin, kind: d.Type.Kind(), user: op.User, unit: 1}
	switch u := op.User; {
	case !g.check(op.Err) || d.Bytes() == 0:
	case u == nil && kernel.Supports(r.op, r.kind):
		r.unit = r.kind.Size()
	case u == nil:
		g.check(errs.New(errs.Op, "%v is not defined on %v; use an op that is, or NewOp", r.op, r.kind))
	case u.element.Kind() != r.kind || d.Bytes()%u.element.Size() != 0:
		g.check(errs.New(errs.Type, "the op takes elements of %v, but the buffer holds %d items of %v", u.element, d.Count, d.Type))
	default:
		r.unit = u.size
	}
	return r
}

func (r *reduction) ordered() bool { return r.user != nil && !r.user.commutes }

// direct is d's own memory, if that is an array of elements.
func (r *reduction) direct(d layout.Data) ([]byte, bool) {
	if r.err != nil {
		return nil, true
	}
	mem, ok := d.Contiguous()
	if u := r.user; ok && u != nil && len(mem) > 0 {
		ok = u.element.Dense() && layout.SliceOf(mem).Address()%u.align == 0
	}
	return mem, ok
}

// room is where to compute a result for store.
func (r *reduction) room(d layout.Data) []byte {
	if mem, ok := r.direct(d); ok {
		return mem
	}
	if u := r.user; u != nil {
		return r.scratch.take(d.Bytes() / u.element.Size() * u.size)
	}
	return r.scratch.take(d.Bytes())
}

// load is d as an array of elements, only to be read.
func (r *reduction) load(d layout.Data) []byte {
	if mem, ok := r.direct(d); ok {
		return mem
	}
	mem := r.room(d)
	layout.Copy(r.elements(mem), d, d.Bytes())
	return mem
}

func (r *reduction) store(d layout.Data, mem []byte) {
	if own, _ := r.direct(d); r.err == nil && len(mem) > 0 && !same(own, mem) {
		layout.Copy(d, r.elements(mem), d.Bytes())
	}
}

func (r *reduction) elements(mem []byte) layout.Data {
	if r.user == nil {
		return layout.BytesData(mem)
	}
	return r.data(layout.SliceOf(mem).As(len(mem)/r.unit, r.user.element))
}

// combine sets dst to mine op theirs, or to theirs op mine if they come before. dst may be either.
func (r *reduction) combine(dst, mine, theirs []byte, before bool) {
	a, b := mine, theirs
	if before {
		a, b = b, a
	}
	switch {
	case r.err != nil || len(dst) == 0:
	case r.user == nil:
		kernel.Combine(r.op, r.kind, dst, a, b)
	case same(dst, a):
		mark := r.scratch.used
		result := r.scratch.take(len(b))
		copy(result, b)
		r.user.apply(a, result)
		copy(dst, result)
		r.scratch.used = mark
	default:
		copy(dst, b)
		r.user.apply(a, dst)
	}
}
