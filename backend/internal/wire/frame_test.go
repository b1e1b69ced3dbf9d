package wire_test

import (
	"encoding/binary"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/backend/internal/wire"
	"github.com/oriel-rma/oriel/internal/kernel"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/wait"
)

// sizeOfFields is the size of t without padding.
func sizeOfFields(t reflect.Type) (size uintptr) {
	if t.Kind() != reflect.Struct {
		return t.Size()
	}
	for field := range t.Fields() {
		size += sizeOfFields(field.Type)
	}
	return size
}

func TestFamiliesFitAFrameAndHaveNoPadding(t *testing.T) {
	for _, family := range wire.Families {
		f := reflect.TypeOf(family)
		assert.LessOrEqual(t, f.Size(), uintptr(wire.FrameSize), f.Name())
		assert.Equal(t, f.Size(), sizeOfFields(f), f.Name())
	}
}

// These are the sequences that the package's documentation draws.
func TestFramesOfEachExchange(t *testing.T) {
	type frames = []wire.Summary
	put := func(p *party, offset int) { must(p.static.Put(span(offset, kernel.Uint8, 8), ones(8))) }
	ack := wire.Summary{Kind: "reply"}
	for name, c := range map[string]struct {
		exchange       func(origin *party)
		sent, returned frames
	}{
		"adjacent puts join, and the flush rides on the last": {
			func(p *party) { put(p, 0); put(p, 8); put(p, 32); p.static.Push() },
			frames{{Kind: "put", Length: 16, Count: 16}, {Kind: "put", Length: 8, Offset: 32, Count: 8, WantsAck: true}},
			frames{ack},
		},
		"a flush follows a put that has left": {
			func(p *party) { put(p, 0); p.feed(nil); p.static.Push() },
			frames{{Kind: "put", Length: 8, Count: 8}, {Kind: "flush", WantsAck: true}},
			frames{ack},
		},
		"the reply to a get serves a flush too": {
			func(p *party) { put(p, 0); must(p.static.Get(span(8, kernel.Int32, 1), room(4))); p.static.Push() },
			frames{{Kind: "put", Length: 8, Count: 8}, {Kind: "get", Offset: 8, Count: 4}},
			frames{{Kind: "reply", Length: 4}},
		},
		"a datatype is defined once": {
			func(p *party) {
				must(p.static.Get(derived(0, 1, everyOther), room(32)))
				must(p.static.Get(derived(4, 1, everyOther), room(32)))
			},
			frames{{Kind: "define", Length: len(everyOther.Description())}, {Kind: "get", Count: 1}, {Kind: "get", Offset: 4, Count: 1}},
			frames{{Kind: "reply", Length: 32}, {Kind: "reply", Length: 32}},
		},
		"a fault precedes the acknowledgement": {
			func(p *party) { put(p, staticSize); p.static.Push() },
			frames{{Kind: "put", Length: 8, Offset: staticSize, Count: 8, WantsAck: true}},
			frames{{Kind: "fault"}, ack},
		},
		"a small message is eager": {
			func(p *party) { p.Send(tagged(firstTag), 1, ones(8), wait.Reason{}) },
			frames{{Kind: "eager", Length: 8}},
			nil,
		},
		"a large message goes by rendezvous": {
			func(p *party) { p.Send(tagged(firstTag), 1, longMessage, wait.Reason{}) },
			frames{{Kind: "RTS"}, {Kind: "data", Length: tooLongForEager}},
			frames{{Kind: "CTS"}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			origin, target := newPair(t)
			origin.static.InRange = true
			target.Receive(tagged(firstTag), room(tooLongForEager), wait.Reason{})
			c.exchange(origin)
			sent := origin.take()
			target.feed(sent)
			returned := target.take()
			origin.feed(returned)
			assert.Empty(t, cmp.Diff(c.sent, wire.Summarize(append(sent, origin.take()...))))
			assert.Empty(t, cmp.Diff(c.returned, wire.Summarize(returned)))
		})
	}
}

// A reply's id has only 16 bits.
func TestReplyIDsWrapAround(t *testing.T) {
	origin, target := newPair(t)
	origin.stream.room, target.stream.room = 1<<30, 1<<30
	for round := range uint64(40) {
		binary.LittleEndian.PutUint64(target.arena[margin:], round)
		got := make([]byte, 8)
		for range 2000 {
			must(origin.static.Put(span(8, kernel.Uint8, 8), ones(8)))
			origin.static.Push()
		}
		r := origin.static.Request(must(origin.static.Get(span(0, kernel.Uint8, 8), layout.BytesData(got))))
		converse(origin.rig, target.rig)
		require.NoError(t, outcome(t, r))
		require.Equal(t, round, binary.LittleEndian.Uint64(got))
	}
}

// A message's size is its number, so a status shows which one a receive has taken.
func TestReceiveTakesTheOldestMessageThatItAccepts(t *testing.T) {
	sender, receiver := newPair(t)
	random := rand.New(rand.NewPCG(1, 2))
	type message struct{ tag, size int }
	var waiting []message
	for size := range 500 {
		waiting = append(waiting, message{random.IntN(5), size})
		sender.Send(tagged(waiting[size].tag), 1, ones(size), wait.Reason{})
	}
	converse(sender.rig, receiver.rig)
	for len(waiting) > 0 {
		tag := waiting[random.IntN(len(waiting))].tag
		from := wire.Envelope{Peer: []int{peer, wire.AnyPeer}[random.IntN(2)], Tag: []int{tag, wire.AnyTag}[random.IntN(2)]}
		oldest := slices.IndexFunc(waiting, func(m message) bool { return from.Tag == wire.AnyTag || m.tag == tag })
		r := receiver.Receive(from, room(500), wait.Reason{})
		require.NoError(t, outcome(t, r))
		require.Equal(t, waiting[oldest], message{r.Status().Tag, r.Status().Bytes})
		waiting = slices.Delete(waiting, oldest, oldest+1)
	}
}
