package shmembridge

import (
	"cmp"
	"slices"

	"github.com/oriel-rma/oriel/internal/layout"
)

// fitsWord reports whether a Target moves a value of this size by itself.
func fitsWord(size int) bool { return size == 8 || size == 4 || size == 2 || size == 1 || size == 16 }

// P puts one element, and is complete at the target on return.
func P[T any](p *PE, dest *T, value T, pe int) error { return store(p, "P", dest, value, pe) }

// IntP is P for an int32.
func (p *PE) IntP(dest *int32, value int32, pe int) error { return store(p, "IntP", dest, value, pe) }

func store[T any](p *PE, call string, dest *T, value T, pe int) error {
	if size := sizeOf[T](); fitsWord(size) {
		if to, offset, err := p.heap().Resolve(addressOf(dest), size, pe); err == nil {
			return p.fail(call, to.Store(offset, size, layout.ToWord(value)))
		}
	}
	return p.fail(call, moveElement(p, dest, &value, pe, put))
}

// G gets one element.
func G[T any](p *PE, source *T, pe int) (T, error) {
	if size := sizeOf[T](); fitsWord(size) {
		if from, offset, err := p.heap().Resolve(addressOf(source), size, pe); err == nil {
			word, err := from.Load(offset, size)
			return layout.FromWord[T](word), p.fail("G", err)
		}
	}
	var value T
	err := moveElement(p, source, &value, pe, get)
	return value, p.fail("G", err)
}

// moveElement is the slow path of P and G, and finds their errors. The element goes through a pooled buffer, so that local can stay on its stack.
func moveElement[T any](p *PE, sym, local *T, pe int, how mode) error {
	size := sizeOf[T]()
	if err := cmp.Or(p.checkPE(pe), layout.Of[T]().Err()); err != nil || size == 0 {
		return err
	}
	to, offset, err := p.heap().Resolve(addressOf(sym), size, pe)
	if err != nil {
		return err
	}
	bounce, _ := p.bounces.Get().(*[]byte)
	if bounce == nil {
		bounce = new([]byte)
	}
	*bounce = slices.Grow((*bounce)[:0], size)[:size]
	copy(*bounce, bytesOfValue(local))
	t := transfer{to: to, offset: offset, local: *bounce}
	if err := t.run(how); err != nil {
		return err // the port may still have the buffer
	}
	copy(bytesOfValue(local), *bounce)
	p.bounces.Put(bounce)
	return nil
}
