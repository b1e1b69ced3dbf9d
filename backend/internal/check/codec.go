package check

import (
	"encoding/binary"
	"errors"
	"math"

	"golang.org/x/exp/constraints"

	"github.com/oriel-rma/oriel/internal/kernel"
)

// codec writes or reads a note. One function for each type does both, so that the two can't disagree.
// JSON, which the collective checks use, would cost more than the operation that a query is about.
type codec struct {
	data    []byte
	reading bool
	bad     bool
	ranks   int
	known   clock // of the last stamp
}

func encodeNote(q *query, a *answer) []byte {
	c := codec{data: make([]byte, 0, 256), ranks: math.MaxInt}
	c.note(&q, &a)
	return c.data
}

// decodeNote returns a query or an answer, from a job of that many ranks.
func decodeNote(note []byte, ranks int) (q *query, a *answer, err error) {
	c := codec{data: note, reading: true, ranks: ranks}
	if c.note(&q, &a); c.bad || len(c.data) > 0 || (q == nil) == (a == nil) {
		return nil, nil, errors.New("it is neither a query nor an answer")
	}
	return q, a, nil
}

func (c *codec) note(q **query, a **answer) {
	optional(c, q, (*codec).query)
	optional(c, a, (*codec).answer)
}

func (c *codec) require(ok bool) { c.bad = c.bad || !ok }

func number[N constraints.Integer](c *codec, n *N) {
	if !c.reading {
		c.data = binary.AppendUvarint(c.data, uint64(*n))
		return
	}
	if len(c.data) > 0 && c.data[0] < 0x80 { // most take one byte
		*n, c.data = N(c.data[0]), c.data[1:]
		return
	}
	value, size := binary.Uvarint(c.data)
	c.require(size > 0)
	*n, c.data = N(value), c.data[max(size, 0):]
}

func (c *codec) flag(b *bool) {
	var n uint8
	if *b {
		n = 1
	}
	if number(c, &n); c.reading {
		*b = n != 0
	}
}

// length is that of a list, each of whose items takes at least a byte.
func (c *codec) length(n int) int {
	if number(c, &n); c.reading && uint(n) > uint(len(c.data)) {
		c.bad = true
		return 0
	}
	return n
}

func (c *codec) bytes(b *[]byte) {
	if n := c.length(len(*b)); c.reading {
		*b, c.data = c.data[:n:n], c.data[n:]
	} else {
		c.data = append(c.data, *b...)
	}
}

func (c *codec) text(s *string) {
	if n := c.length(len(*s)); c.reading {
		*s, c.data = string(c.data[:n]), c.data[n:]
	} else {
		c.data = append(c.data, *s...)
	}
}

func each[S ~[]T, T any](c *codec, list *S, item func(*codec, *T)) {
	if n := c.length(len(*list)); c.reading && n > 0 {
		*list = make(S, n)
	}
	for i := range *list {
		item(c, &(*list)[i])
	}
}

func optional[T any](c *codec, p **T, item func(*codec, *T)) {
	present := *p != nil
	if c.flag(&present); !present {
		return
	}
	if c.reading {
		*p = new(T)
	}
	item(c, *p)
}

func (c *codec) rank(rank *int) {
	number(c, rank)
	c.require(uint(*rank) < uint(c.ranks))
}

func (c *codec) run(r *run) {
	number(c, &r.Start)
	number(c, &r.End)
	c.require(0 <= r.Start && r.Start < r.End)
}

func (c *codec) stamp(s *stamp) {
	same := !c.reading && len(s.Known) == len(c.known) && (len(s.Known) == 0 || &s.Known[0] == &c.known[0])
	if c.flag(&same); !same {
		each(c, &s.Known, number)
		c.known = s.Known
	} else if c.reading {
		s.Known = c.known
	}
	c.rank(&s.Rank)
	number(c, &s.Tick)
}

func (c *codec) record(r *record) {
	c.text(&r.By.Call)
	c.text(&r.By.Place)
	number(c, &r.By.Rank)
	number(c, &r.Mode)
	each(c, &r.Runs, (*codec).run)
	number(c, &r.kind)
	c.stamp(&r.issued)
	number(c, &r.done)
	number(c, &r.port)
	c.flag(&r.active)
	c.flag(&r.releases)
	c.require(r.Mode < modes && len(r.Runs) > 0 && r.port != 0 && (!r.Mode.atomic() || r.kind.Size() > 0))
	for i := 1; i < len(r.Runs); i++ {
		c.require(r.Runs[i-1].End <= r.Runs[i].Start)
	}
}

func (c *codec) transfer(t *transfer) {
	each(c, &t.runs, (*codec).run)
	number(c, &t.op)
	number(c, &t.kind)
	number(c, &t.compare)
	c.bytes(&t.operand)
	c.flag(&t.fetches)
	c.require(kernel.Supports(t.op, t.kind) && len(t.operand)%t.kind.Size() == 0)
}

func (c *codec) envelope(e *envelope) {
	number(c, &e.context)
	number(c, &e.source)
	number(c, &e.tag)
}

func (c *codec) query(q *query) {
	number(c, &q.id)
	number(c, &q.window)
	each(c, &q.records, (*codec).record)
	optional(c, &q.transfer, (*codec).transfer)
	each(c, &q.reads, (*codec).run)
	c.flag(&q.maps)
	each(c, &q.clock, number)
	number(c, &q.give)
	number(c, &q.take)
	optional(c, &q.message, (*codec).envelope)
	c.flag(&q.wantsCurrent)
	c.flag(&q.wantsPart)
}

func (c *codec) part(s *part) {
	number(c, &s.location.Chunk.Start)
	number(c, &s.location.Chunk.Size)
	number(c, &s.location.Chunk.Owner)
	number(c, &s.location.Offset)
	number(c, &s.window)
	number(c, &s.base)
	number(c, &s.unlocks)
	c.require(s.unlocks == noUnlocks || uint(s.unlocks) < uint(windowsWithUnlocks(c.ranks)) || !c.reading)
}

func (c *codec) answer(a *answer) {
	number(c, &a.id)
	each(c, &a.clock, number)
	each(c, &a.mappers, (*codec).rank)
	c.text(&a.report)
	c.bytes(&a.data)
	c.flag(&a.missing)
	optional(c, &a.part, (*codec).part)
}
