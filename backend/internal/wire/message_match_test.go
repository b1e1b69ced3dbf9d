package wire

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// steps counts the entries that a search for key passes over.
func (t *table) steps(key Envelope) (n int) {
	for e := *t.bucket(key); e != nil && e.key != key; e = e.chain {
		n++
	}
	return n
}

// So many tags are tried that some share a bucket with the backlog.
func TestMatchingPassesOverNoBacklog(t *testing.T) {
	for _, backlog := range []int{600, 6000} {
		for name, tagOf := range map[string]func(i int) int{"one tag": func(int) int { return 0 }, "a tag each": func(i int) int { return i }} {
			var m matcher
			for i := range backlog {
				m.keep(&message{Envelope: Envelope{1, 1, tagOf(i)}})
				m.post(&message{Envelope: Envelope{1, 2, tagOf(i)}})
			}
			most := 0
			for tag := range 50_000 {
				for _, pattern := range (Envelope{1, 3, backlog + tag}).patterns() {
					most = max(most, m.unexpected.steps(pattern), m.receives.steps(pattern))
				}
			}
			assert.LessOrEqual(t, most, 8, "%d messages and receives, with %s", backlog, name)
		}
	}
}

func TestMatcherAgreesWithASearchInOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var m matcher
		var receives, messages []*message
		envelope := func(t *rapid.T, peers, tags []int) *message {
			return &message{Envelope: Envelope{
				rapid.Uint64Range(0, 9).Draw(t, "context"), rapid.SampledFrom(peers).Draw(t, "peer"), rapid.SampledFrom(tags).Draw(t, "tag"),
			}}
		}
		take := func(list *[]*message, i int) (taken *message) {
			if i >= 0 {
				taken, *list = (*list)[i], slices.Concat((*list)[:i], (*list)[i+1:])
			}
			return taken
		}
		t.Repeat(map[string]func(*rapid.T){
			"arrive": func(t *rapid.T) {
				early := envelope(t, []int{0, 1}, []int{0, 1})
				want := take(&receives, slices.IndexFunc(receives, func(r *message) bool { return r.accepts(early.Envelope) }))
				if require.Same(t, want, m.takeReceive(early.Envelope)); want == nil {
					m.keep(early)
					messages = append(messages, early)
				}
			},
			"receive": func(t *rapid.T) {
				r := envelope(t, []int{0, 1, AnyPeer}, []int{0, 1, AnyTag})
				want := take(&messages, slices.IndexFunc(messages, func(early *message) bool { return r.accepts(early.Envelope) }))
				if require.Same(t, want, m.unexpected.first(r.Envelope)); want != nil {
					m.forget(want)
				} else {
					m.post(r)
					receives = append(receives, r)
				}
			},
			"cancel": func(t *rapid.T) {
				if len(receives) > 0 {
					m.unpost(take(&receives, rapid.IntRange(0, len(receives)-1).Draw(t, "which")))
				}
			},
		})
	})
}
