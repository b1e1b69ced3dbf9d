package profile

// A record travels as varints, in the order in which its fields are visited below. Setting up
// encoding/json or gob for its types, in each rank and in the launcher, would add a twentieth to a short job.

import (
	"encoding/binary"
	"math"
	"slices"

	"golang.org/x/exp/constraints"
)

// recordVersion changes with the fields, because the launcher may be of another release than the ranks.
const recordVersion = 1

// Encode returns bytes that may be joined to those of other records.
func (r *Record) Encode() []byte {
	const usualSite, usualEvent = 160, 12 // bytes; a buffer that grew from nothing would touch a new page at each step
	fields := codec{data: make([]byte, 0, usualSite*(len(r.Sites)+1)+usualEvent*len(r.Trace))}
	r.visit(&fields)
	return slices.Insert(fields.data, 0, binary.AppendVarint(nil, int64(len(fields.data)))...)
}

// Decode returns the records that can be read.
func Decode(data []byte) (records []*Record) {
	for all := (codec{data: data, decoding: true}); len(all.data) > 0; {
		r, one := new(Record), codec{data: all.cut(), decoding: true}
		if r.visit(&one); !one.broken {
			records = append(records, r)
		}
	}
	return records
}

func (r *Record) visit(c *codec) {
	version := recordVersion
	if numbers(c, &version); version != recordVersion {
		c.fail()
	}
	c.text(&r.Program, &r.Failure)
	c.flag(&r.Crowded)
	numbers(c, &r.Rank, &r.Size, &r.Host)
	numbers(c, &r.Start)
	numbers(c, &r.Elapsed, &r.Waiting, &r.Shortest, &r.Running, &r.Queued)
	list(c, &r.Offsets, func(o *Offset) { numbers(c, &o.At, &o.Ahead) })
	list(c, &r.Sites, func(s *Site) { s.visit(c) })
	list(c, &r.Peers, func(p *Peer) {
		c.text(&p.Engine)
		numbers(c, &p.Rank)
		numbers(c, &p.Sent, &p.Fetched)
	})
	list(c, &r.Locks, func(l *LockUse) {
		c.flag(&l.Exclusive)
		numbers(c, &l.Site, &l.Window, &l.Target)
		numbers(c, &l.Blocked, &l.Holding)
	})
	list(c, &r.Sizes, func(n *int64) { numbers(c, n) })
	list(c, &r.Trace, func(e *Event) {
		numbers(c, &e.Kind)
		numbers(c, &e.Site, &e.Peer)
		numbers(c, &e.Start, &e.Duration)
	})
}

func (s *Site) visit(c *codec) {
	c.text(&s.Call, &s.File)
	numbers(c, &s.Line, &s.Window, &s.Awaited)
	numbers(c, &s.Calls, &s.Bytes, &s.Indirect, &s.Ordinary, &s.LongWaits)
	numbers(c, &s.Moving, &s.Waiting, &s.LongWaiting)
	for k := range s.Steps {
		numbers(c, &s.Steps[k])
	}
	list(c, &s.Collectives, func(u *CollectiveUse) {
		squares := int64(math.Float64bits(u.Squares))
		numbers(c, &u.Size, &u.First, &u.Second, &u.Last)
		numbers(c, &u.Number, &u.Calls, &squares)
		numbers(c, &u.Waiting, &u.Work)
		u.Squares = math.Float64frombits(uint64(squares))
	})
}

// codec appends the values that it is shown to data, or else takes them from there. So one list of fields serves both ways.
type codec struct {
	data             []byte
	decoding, broken bool
}

func (c *codec) fail() { c.data, c.broken = nil, true }

func numbers[T constraints.Signed](c *codec, values ...*T) {
	for _, v := range values {
		if !c.decoding {
			c.data = binary.AppendVarint(c.data, int64(*v))
		} else if value, n := binary.Varint(c.data); n > 0 {
			*v, c.data = T(value), c.data[n:]
		} else {
			c.fail()
		}
	}
}

// length refuses one for which too few bytes are left.
func (c *codec) length(n int) int {
	if numbers(c, &n); c.decoding && (n < 0 || n > len(c.data)) {
		c.fail()
		return 0
	}
	return n
}

func list[T any](c *codec, items *[]T, visit func(*T)) {
	if n := c.length(len(*items)); c.decoding && n > 0 {
		*items = make([]T, n)
	}
	for i := range *items {
		visit(&(*items)[i])
	}
}

// cut decodes a length, and takes that many bytes.
func (c *codec) cut() (b []byte) {
	n := c.length(0)
	b, c.data = c.data[:n], c.data[n:]
	return b
}

func (c *codec) text(texts ...*string) {
	for _, text := range texts {
		if c.decoding {
			*text = string(c.cut())
		} else {
			c.length(len(*text))
			c.data = append(c.data, *text...)
		}
	}
}

func (c *codec) flag(b *bool) {
	n := 0
	if *b {
		n = 1
	}
	numbers(c, &n)
	*b = n != 0
}
