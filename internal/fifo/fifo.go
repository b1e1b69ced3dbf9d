// Package fifo is a queue that allocates only while it grows.
package fifo

// Queue numbers its items from 0 in the order pushed. The zero Queue is empty.
type Queue[T any] struct {
	items      []T // a power of two of them
	head, tail uint64
}

// Len is the number of items in the queue.
func (q *Queue[T]) Len() int { return int(q.tail - q.head) }

// Next is the number that the next item pushed will have.
func (q *Queue[T]) Next() uint64 { return q.tail }

// Push adds a zero item and returns it. A pointer to an item holds until the next Push.
func (q *Queue[T]) Push() *T {
	if q.Len() == len(q.items) {
		q.grow()
	}
	q.tail++
	return q.item(q.tail - 1)
}

// At is the item with that number, or nil if it is not in the queue.
func (q *Queue[T]) At(number uint64) *T {
	if number < q.head || number >= q.tail {
		return nil
	}
	return q.item(number)
}

// Front is the oldest item, or nil.
func (q *Queue[T]) Front() *T { return q.At(q.head) }

// Pop drops the oldest item, and with it all that it points to.
func (q *Queue[T]) Pop() {
	var zero T
	*q.item(q.head) = zero
	q.head++
}

func (q *Queue[T]) item(number uint64) *T { return &q.items[number&uint64(len(q.items)-1)] }

func (q *Queue[T]) grow() {
	old := *q
	q.items = make([]T, max(4, 2*len(old.items)))
	for n := q.head; n < q.tail; n++ {
		*q.item(n) = *old.item(n)
	}
}
