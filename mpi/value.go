package mpi

import (
	"bytes"
	"cmp"
	"encoding/gob"
	"math"
	"reflect"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/mpi/coll"
)

// AllreduceValue is [Comm.Allreduce] for one value of any type that [Val] takes.
func AllreduceValue[T any](c *Comm, v T, op Reducer) (T, error) {
	var result T
	err := c.collective("mpi.AllreduceValue", 0, func(g *coll.Group) error {
		var element []T // stays empty if T holds pointers, which Allreduce then refuses
		if size, err := layout.SizeOf[T](1); err == nil {
			element = layout.Elements[T](g.Value(size), 1)
			element[0] = v
		}
		err := g.Allreduce(layout.InPlace(), layout.SliceOf(element), resolve(op))
		if err == nil {
			result = element[0]
		}
		return err
	})
	return result, err
}

// SendValue is [Comm.Send] for any value that [BcastValue] takes. It is one message, which [RecvValue] receives.
func SendValue[T any](c *Comm, v T, dest, tag int) error {
	var m message
	err := m.check(c, Buffer{}, dest, tag, false)
	if err == nil {
		var encoded []byte
		if encoded, err = encode(v); err == nil {
			m.data = layout.BytesData(encoded)
			r := m.send()
			err = r.Wait()
		}
	}
	return c.fail("mpi.SendValue", err)
}

// RecvValue is [Comm.Recv] for a message from [SendValue], of whatever size. Many goroutines may call it at once,
// wildcards included. A message that is no value of type T gives ErrType, and one that is too large for this
// rank's memory ErrNoMem; either is used up, and the status describes it. ProcNull gives T's zero value.
func RecvValue[T any](c *Comm, source, tag int) (T, Status, error) {
	var v T
	var m message
	if err := m.check(c, Buffer{}, source, tag, true); err != nil {
		return v, Status(noMessage(AnySource)), c.fail("mpi.RecvValue", err)
	}
	if source == ProcNull {
		return v, Status(noMessage(ProcNull)), nil
	}
	encoded, status, err := m.team.ReceiveWhole(backend.UserLane, source, tag)
	if err == nil {
		v, err = decode[T](encoded)
	}
	return v, Status(status), c.fail("mpi.RecvValue", err)
}

// carry runs a collective call on Go values, whose result is zero after an error.
func carry[R any](c *Comm, call string, root int, body func(*backend.Team, *coll.Group) (R, error)) (R, error) {
	var result R
	err := c.collective(call, root, func(g *coll.Group) error {
		carried, err := body(c.inner().Members(), g)
		if err == nil {
			result = carried
		}
		return err
	})
	return result, err
}

// BcastValue returns root's v, which may be any value that encoding/gob can carry,
// or nil. If it can't be carried, the call fails on every rank.
func BcastValue[T any](c *Comm, v T, root int) (T, error) {
	return carry(c, "mpi.BcastValue", root, func(team *backend.Team, g *coll.Group) (_ T, err error) {
		var encoded []byte
		if team.Rank() == root {
			encoded, err = encode(v)
		}
		sizes, err := shareSizes(team, root, len(encoded), err)
		if err == nil {
			err = agreeOnRoom(team, sizes[root])
		}
		if err != nil {
			return v, err
		}
		if team.Rank() != root {
			encoded = make([]byte, sizes[root])
		}
		if err = g.Bcast(layout.SliceOf(encoded), root); err == nil && team.Rank() != root {
			v, err = decode[T](encoded)
		}
		return v, team.Agree(err)
	})
}

// AllgatherValue returns every rank's v, in order. It carries them as [BcastValue] does.
func AllgatherValue[T any](c *Comm, v T) ([]T, error) {
	return carry(c, "mpi.AllgatherValue", 0, func(team *backend.Team, g *coll.Group) (values []T, err error) {
		own, err := encode(v)
		sizes, err := shareSizes(team, 0, len(own), err)
		if err == nil {
			err = agreeOnRoom(team, total(sizes))
		}
		if err != nil {
			return nil, err
		}
		all := make([]byte, total(sizes))
		if err = g.Allgatherv(layout.SliceOf(own), varying(Buf(all), sizes, nil)); err == nil {
			values, err = decodeAll[T](all, sizes)
		}
		return values, team.Agree(err)
	})
}

// GatherValue returns every rank's v, in order, on root, and nil on the others. It carries them as [BcastValue] does.
func GatherValue[T any](c *Comm, v T, root int) ([]T, error) {
	return carry(c, "mpi.GatherValue", root, func(team *backend.Team, g *coll.Group) (values []T, err error) {
		own, err := encode(v)
		sizes, err := shareSizes(team, root, len(own), err)
		if err != nil {
			return nil, err
		}
		var all []byte
		var roomErr error // with which root still takes part, and drops what comes
		if team.Rank() == root {
			all, roomErr = reserve(team, total(sizes))
		}
		if err = g.Gatherv(layout.SliceOf(own), varying(Buf(all), sizes, nil), root); err == nil && team.Rank() == root {
			values, err = decodeAll[T](all, sizes)
		}
		return values, team.Agree(cmp.Or(roomErr, err))
	})
}

// ScatterValue returns element i of root's vs on rank i. Root gives one for each rank, or else all
// get ErrCount; the others' vs is ignored. It carries the values as [BcastValue] does.
func ScatterValue[T any](c *Comm, vs []T, root int) (T, error) {
	return carry(c, "mpi.ScatterValue", root, func(team *backend.Team, g *coll.Group) (v T, err error) {
		var all []byte
		var sizes []int
		if team.Rank() == root {
			all, sizes, err = encodeAll(vs, team.Size())
		}
		var size int
		if _, err = shareSizes(team, root, 0, err); err == nil {
			err = g.Scatter(layout.SliceOf(sizes), layout.ValueOf(&size), root)
		}
		if err != nil {
			return v, err
		}
		own, roomErr := reserve(team, size)
		if err = g.Scatterv(varying(Buf(all), sizes, nil), layout.SliceOf(own), root); err == nil {
			v, err = decode[T](own)
		}
		return v, team.Agree(cmp.Or(roomErr, err))
	})
}

// AlltoallValue sends vs[j] to rank j, and returns what each rank has sent to this one. Every rank gives one
// value for each rank, or else all get ErrCount. T may be a slice, of another length for each rank.
// It carries the values as [BcastValue] does.
func AlltoallValue[T any](c *Comm, vs []T) ([]T, error) {
	return carry(c, "mpi.AlltoallValue", 0, func(team *backend.Team, g *coll.Group) (values []T, err error) {
		out, outSizes, localErr := encodeAll(vs, team.Size())
		inSizes := make([]int, team.Size())
		err = g.Alltoall(layout.SliceOf(outSizes), layout.SliceOf(inSizes))
		in, roomErr := reserve(team, total(inSizes))
		if err = team.Agree(cmp.Or(localErr, err, roomErr)); err != nil {
			return nil, err
		}
		if err = g.Alltoallv(varying(Buf(out), outSizes, nil), varying(Buf(in), inSizes, nil)); err == nil {
			values, err = decodeAll[T](in, inSizes)
		}
		return values, team.Agree(err)
	})
}

// shareSizes returns every rank's size, unless a rank has a local error, or a root that is bad or differs.
func shareSizes(team *backend.Team, root, size int, localErr error) ([]int, error) {
	type header struct{ root, size int }
	headers, err := backend.Exchange(team, header{root, size}, cmp.Or(coll.CheckRoot(root, team.Size()), localErr))
	sizes := make([]int, len(headers))
	for rank, h := range headers {
		if sizes[rank] = h.size; h.root != headers[0].root {
			return nil, errs.New(errs.Root, "the root is %d on rank 0 and %d on rank %d; it must be the same", headers[0].root, h.root, rank)
		}
	}
	return sizes, err
}

// total is the sum of sizes that peers have announced, or else -1, for which no rank has room.
func total(sizes []int) (sum int) {
	for _, size := range sizes {
		if size < 0 || size > math.MaxInt-sum {
			return -1
		}
		sum += size
	}
	return sum
}

// agreeOnRoom fails on every rank if any has no room for size bytes, which is the same on all.
func agreeOnRoom(team *backend.Team, size int) error {
	if size >= 0 && size <= backend.TrustedSize {
		return nil
	}
	return team.Agree(team.Runtime().CheckRoom(size))
}

// reserve is memory for size bytes that peers have announced.
func reserve(team *backend.Team, size int) ([]byte, error) {
	if err := team.Runtime().CheckRoom(size); err != nil {
		return nil, err
	}
	return make([]byte, size), nil
}

// encodeAll encodes a value for each of n ranks, one after another. There are n sizes even after an error.
func encodeAll[T any](vs []T, n int) (all []byte, sizes []int, err error) {
	sizes = make([]int, n)
	if len(vs) != n {
		return nil, sizes, errs.New(errs.Count, "there are %d values; give one for each of the %d ranks", len(vs), n)
	}
	for rank, v := range vs {
		encoded, err := encode(v)
		if err != nil {
			return nil, sizes, err
		}
		all, sizes[rank] = append(all, encoded...), len(encoded)
	}
	return all, sizes, nil
}

func decodeAll[T any](all []byte, sizes []int) (values []T, err error) {
	values = make([]T, len(sizes))
	for rank := 0; rank < len(sizes) && err == nil; rank++ {
		values[rank], err = decode[T](all[:sizes[rank]])
		all = all[sizes[rank]:]
	}
	return values, err
}

// encode gives no bytes for nil, which gob would refuse, or turn into an empty map.
func encode[T any](v T) ([]byte, error) {
	switch value := reflect.ValueOf(&v).Elem(); value.Kind() {
	case reflect.Pointer, reflect.Interface, reflect.Map, reflect.Slice:
		if value.IsNil() {
			return nil, nil
		}
	default:
	}
	var encoded bytes.Buffer
	if err := gob.NewEncoder(&encoded).Encode(&v); err != nil {
		return nil, errs.New(errs.Type, "a value of type %v can't be sent: %v", reflect.TypeFor[T](), err)
	}
	return encoded.Bytes(), nil
}

func decode[T any](encoded []byte) (v T, err error) {
	if len(encoded) == 0 {
		return v, nil
	}
	if err := gob.NewDecoder(bytes.NewReader(encoded)).Decode(&v); err != nil {
		var zero T // v may be half filled
		return zero, errs.New(errs.Type, "what came is no value of type %v: %v", reflect.TypeFor[T](), err)
	}
	return v, nil
}
