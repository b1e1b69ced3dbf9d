package proof_test

import (
	"encoding/binary"
	"math/rand/v2"
	"sync"

	"github.com/oriel-rma/oriel/mpi"
)

// model is every part of the window. It runs steps one by one, element by element.
type model [][]byte

// Small values are common, so that logical ops, Min and Max have work to do.
var noise = sync.OnceValue(func() []byte {
	p, random := make([]byte, 512<<10), rand.New(rand.NewPCG(7, 8))
	for i := 0; i < len(p); i += 8 {
		binary.LittleEndian.PutUint64(p[i:], random.Uint64()>>(random.IntN(2)*random.IntN(90)))
	}
	return p
})

// fill gives p contents that depend on seed.
func fill(p []byte, seed int) []byte {
	for rest := p; len(rest) > 0; {
		rest = rest[copy(rest, noise()[seed%(1<<16):]):]
	}
	return p
}

// buffers returns the origin's data and its result buffer, as they are before the step.
func (s step) buffers() (data, result []byte) {
	size := s.local.reach() * s.element.datatype.Size()
	return fill(make([]byte, size), s.values), fill(make([]byte, size), s.values+1)
}

// apply returns the result buffer as it is after the step, and a swap's comparand.
func (m model) apply(s step) (result, comparand []byte) {
	data, result := s.buffers()
	size := s.element.datatype.Size()
	for i := range s.remote.count() {
		local := s.local.index(i) * size
		operand, target := data[local:][:size], m[s.target][s.offset+s.remote.index(i)*size:][:size]
		if s.action != put && s.action != accumulate && s.action != increase {
			copy(result[local:], target)
		}
		switch s.action {
		case get:
		case put:
			copy(target, operand)
		case swap:
			if comparand = append(comparand, target...); s.matches {
				copy(target, operand)
			} else {
				comparand[size-1] ^= 0x80
			}
		default:
			s.element.combine(s.op, target, operand)
		}
	}
	return result, comparand
}

func (e element) combine(op mpi.Op, target, operand []byte) {
	a, b := load(target), load(operand)
	less := b < a
	if unused := 64 - 8*len(target); e.signed {
		less = int64(b<<unused) < int64(a<<unused)
	}
	switch op {
	case mpi.Sum:
		a += b
	case mpi.Prod:
		a *= b
	case mpi.Min, mpi.Max:
		if less == (op == mpi.Min) {
			a = b
		}
	case mpi.Land:
		a = min(a, 1) & min(b, 1)
	case mpi.Lor:
		a = min(a, 1) | min(b, 1)
	case mpi.Lxor:
		a = min(a, 1) ^ min(b, 1)
	case mpi.Band:
		a &= b
	case mpi.Bor:
		a |= b
	case mpi.Bxor:
		a ^= b
	case mpi.Replace:
		a = b
	}
	for i := range target {
		target[i] = byte(a >> (8 * i))
	}
}

func load(p []byte) (value uint64) {
	for i, b := range p {
		value |= uint64(b) << (8 * i)
	}
	return value
}
