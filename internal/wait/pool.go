package wait

// pool reuses values and knows which are in use. Unlike a sync.Pool it keeps them
// through a collection, so that sleeping allocates nothing. Its owner has the lock.
type pool[T any] struct {
	entries []*pooled[T] // the first n are in use
	n       int
}

type pooled[T any] struct {
	value T
	index int
}

func (p *pool[T]) take(fresh func() T) *pooled[T] {
	if p.n == len(p.entries) {
		p.entries = append(p.entries, &pooled[T]{fresh(), p.n})
	}
	p.n++
	return p.entries[p.n-1]
}

func (p *pool[T]) give(e *pooled[T]) {
	p.n--
	last := p.entries[p.n]
	p.entries[e.index], p.entries[p.n] = last, e
	last.index, e.index = e.index, p.n
}

func (p *pool[T]) taken() []*pooled[T] { return p.entries[:p.n] }
