package shmembridge

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"

	"github.com/oriel-rma/oriel/internal/cpu"
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/race"
	"github.com/oriel-rma/oriel/internal/shmemop"
	"github.com/oriel-rma/oriel/internal/wait"
)

var forWrite = wait.Reason{Text: "a write to its symmetric memory", Mode: wait.OnMemory}

// blocking says whether a call is a wait or a test.
type blocking bool

const (
	block blocking = true
	poll  blocking = false
)

// until waits for done, which depends on watched alone. A test instead looks before and after one
// round of progress. A test that succeeds at once is a poll too, since a program may loop until it fails.
func (p *PE) until(ctx context.Context, how blocking, watched []byte, done func() bool) error {
	switch {
	case how == block && p.block == nil:
		return p.waiter.UntilContext(ctx, forWrite.OnElement(watched), nil, done)
	case how == block:
		var interruption error
		err := p.waiter.UntilContext(ctx, forWrite.OnElement(watched), nil, func() bool {
			if done() {
				return true
			}
			interruption = p.interruption()
			return interruption != nil
		})
		return cmp.Or(err, interruption)
	case done():
		return p.waiter.Polled()
	}
	err := p.waiter.Step()
	if !done() && err == nil {
		return p.interruption()
	}
	return err
}

// observe reads an element that others may be writing. Whatever came before that write is then visible.
func (p *PE) observe(mem []byte, offset, size int) uint64 {
	p.waiter.Annotator.Enter()
	bits := peek(mem, offset, size)
	p.waiter.Annotator.Leave()
	cpu.Acquire()
	return bits
}

// watchOne is a wait or a test on one element. It returns the bits that it saw last.
func watchOne[T Number](p *PE, ivar *T, cmp Cmp, value T, how blocking) (seen uint64, met bool, err error) {
	return watchOneContext(context.Background(), p, ivar, cmp, value, how)
}

func watchOneContext[T Number](ctx context.Context, p *PE, ivar *T, cmp Cmp, value T, how blocking) (seen uint64, met bool, err error) {
	if _, _, err = p.heap().Resolve(addressOf(ivar), sizeOf[T](), p.MyPE()); err == nil {
		err = shmemop.Cmp(cmp).Check()
	}
	if err != nil {
		return 0, false, err
	}
	p.waiter.Profile.Called()
	mem, k, wanted := bytesOfValue(ivar), kindOf[T](), layout.ToWord(value).Lo
	if how == block && !race.Enabled { // fast path: a handover that is over within a moment, before a poll would be
		seen = peek(mem, 0, len(mem))
		if shmemop.Cmp(cmp).Holds(k, seen, wanted) || p.waiter.SpinOnElement(mem, &seen) && shmemop.Cmp(cmp).Holds(k, seen, wanted) {
			cpu.Acquire()
			return seen, true, p.context.Saw(addressOf(ivar), len(mem))
		}
	}
	err = p.until(ctx, how, mem, func() bool {
		seen = p.observe(mem, 0, len(mem))
		met = shmemop.Cmp(cmp).Holds(k, seen, wanted)
		return met
	})
	if err == nil {
		err = p.context.Saw(addressOf(ivar), len(mem))
	}
	return seen, met, err
}

// waitSet is the elements of a wait or a test on many, and their condition.
type waitSet struct {
	p      *PE
	ivars  []byte
	n      int
	kind   kernel.Kind
	status []int
	cmp    shmemop.Cmp
	value  uint64
	values []byte // if each element has its own
	how    blocking
	err    error // why the set can't be used
}

func setOf[T Number](p *PE, ivars []T, status []int, cmp Cmp, value T) waitSet {
	s := waitSet{p: p, ivars: layout.BytesOf(ivars), n: len(ivars), kind: kindOf[T](), status: status, cmp: shmemop.Cmp(cmp), value: layout.ToWord(value).Lo}
	s.err = s.check()
	return s
}

func vectorOf[T Number](p *PE, ivars []T, status []int, cmp Cmp, values []T) waitSet {
	var unused T
	s := setOf(p, ivars, status, cmp, unused)
	if s.values = layout.BytesOf(values); s.err == nil && len(values) < s.n {
		s.err = errs.New(errs.Count, "there are %d elements and %d values; each element needs one", s.n, len(values))
	}
	return s
}

func (s *waitSet) check() error {
	err := s.p.check()
	if err == nil && s.n > 0 {
		_, _, err = s.p.heap().Resolve(addressOfSlice(s.ivars), len(s.ivars), s.p.MyPE())
	}
	switch {
	case err != nil:
		return err
	case s.status != nil && len(s.status) < s.n:
		return errs.New(errs.Count, "there are %d elements and %d entries in status; each element needs one, unless status is nil", s.n, len(s.status))
	}
	return s.cmp.Check()
}

func (s *waitSet) includes(i int) bool { return s.status == nil || s.status[i] == 0 }

func (s *waitSet) empty() bool {
	return s.n == 0 || s.status != nil && !slices.Contains(s.status[:s.n], 0)
}

// met reports whether element i takes part and meets its condition.
func (s *waitSet) met(i int) bool {
	if !s.includes(i) {
		return false
	}
	size, wanted := s.kind.Size(), s.value
	if s.values != nil {
		wanted = peek(s.values, i*size, size)
	}
	met := s.cmp.Holds(s.kind, s.p.observe(s.ivars, i*size, size), wanted)
	if met || s.how == poll { // a test that fails tells the program something too
		_ = s.p.context.Saw(addressOf(&s.ivars[i*size]), size) // it fails only if the job has
	}
	return met
}

// watch is until for a set, as the call named. It does nothing if no element takes part.
func (s *waitSet) watch(call string, how blocking, done func() bool) error {
	s.how = how
	err := s.err
	if err == nil && !s.empty() {
		s.p.waiter.Profile.Called()
		err = s.p.until(context.Background(), how, s.ivars, done)
	}
	return s.p.fail(call, err)
}

// all needs each element to have met its condition once, not all at the same time.
func (s waitSet) all(call string, how blocking) (met bool, err error) {
	met, next := s.err == nil, 0
	err = s.watch(call, how, func() bool {
		for next < s.n && (!s.includes(next) || s.met(next)) {
			next++
		}
		met = next == s.n
		return met
	})
	return met, err
}

// any starts at a random element, so that a series of calls returns each one that meets its condition.
func (s waitSet) any(call string, how blocking) (index int, err error) {
	index, first := -1, rand.IntN(max(s.n, 1))
	err = s.watch(call, how, func() bool {
		for i := first; i < first+s.n && index < 0; i++ {
			if s.met(i % s.n) {
				index = i % s.n
			}
		}
		return index >= 0
	})
	return index, err
}

// fewIndices is the room that a Some call makes. Each is inlined, so that room lies in its caller's frame.
const fewIndices = 64

func some[T Number](p *PE, ivars []T, status []int, cmp Cmp, value T, how blocking, room *[fewIndices]int) ([]int, error) {
	call := "TestSome"
	if how == block {
		call = "WaitUntilSome"
	}
	return setOf(p, ivars, status, cmp, value).some(call, how, room[:0])
}

func someVector[T Number](p *PE, ivars []T, status []int, cmp Cmp, values []T, how blocking, room *[fewIndices]int) ([]int, error) {
	call := "TestSomeVector"
	if how == block {
		call = "WaitUntilSomeVector"
	}
	return vectorOf(p, ivars, status, cmp, values).some(call, how, room[:0])
}

// some appends to indices, and returns nil if it finds none.
func (s waitSet) some(call string, how blocking, indices []int) ([]int, error) {
	first := -1
	err := s.watch(call, how, func() bool {
		for i := 0; i < s.n && first < 0; i++ {
			if s.met(i) {
				first = i
			}
		}
		return first >= 0
	})
	if first < 0 {
		return nil, err
	}
	indices = append(indices, first)
	for i := first + 1; i < s.n; i++ {
		if s.met(i) {
			indices = append(indices, i)
		}
	}
	return indices, err
}
