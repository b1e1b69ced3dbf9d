package mpi

import (
	"bytes"
	"encoding/gob"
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

// BcastValue returns root's v, which may be any value that encoding/gob can carry,
// or nil. If it can't be carried, the call fails on every rank.
func BcastValue[T any](c *Comm, v T, root int) (T, error) {
	var result T
	err := c.collective("mpi.BcastValue", root, func(g *coll.Group) error {
		v, err := bcastValue(c.inner().Members(), g, v, root)
		if err == nil {
			result = v
		}
		return err
	})
	return result, err
}

func bcastValue[T any](team *backend.Team, g *coll.Group, v T, root int) (T, error) {
	type header struct{ root, size int }
	var encoded []byte
	err := coll.CheckRoot(root, team.Size())
	if team.Rank() == root {
		encoded, err = encode(v)
	}
	headers, err := backend.Exchange(team, header{root, len(encoded)}, err)
	if err != nil {
		return v, err
	}
	for rank, h := range headers {
		if h.root != headers[0].root {
			return v, errs.New(errs.Root, "the root is %d on rank 0 and %d on rank %d; it must be the same", headers[0].root, h.root, rank)
		}
	}
	if team.Rank() != root {
		encoded = make([]byte, headers[root].size)
	}
	if err = g.Bcast(layout.SliceOf(encoded), root); err == nil && team.Rank() != root {
		v, err = decode[T](encoded)
	}
	return v, team.Agree(err)
}

// AllgatherValue returns every rank's v, in order. It carries them as [BcastValue] does.
func AllgatherValue[T any](c *Comm, v T) ([]T, error) {
	var values []T
	err := c.collective("mpi.AllgatherValue", 0, func(g *coll.Group) (err error) {
		values, err = allgatherValue(c.inner().Members(), g, v)
		return err
	})
	return values, err
}

func allgatherValue[T any](team *backend.Team, g *coll.Group, v T) ([]T, error) {
	own, err := encode(v)
	sizes, err := backend.Exchange(team, len(own), err)
	if err != nil {
		return nil, err
	}
	total := 0
	for _, size := range sizes {
		total += size
	}
	all, values := make([]byte, total), make([]T, len(sizes))
	err = g.Allgatherv(layout.SliceOf(own), varying(Buf(all), sizes, nil))
	for rank := 0; rank < len(sizes) && err == nil; rank++ {
		values[rank], err = decode[T](all[:sizes[rank]])
		all = all[sizes[rank]:]
	}
	if err := team.Agree(err); err != nil {
		return nil, err
	}
	return values, nil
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
		return v, errs.New(errs.Type, "what came is no value of type %v: %v", reflect.TypeFor[T](), err)
	}
	return v, nil
}
