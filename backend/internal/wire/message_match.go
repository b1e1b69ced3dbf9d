package wire

// The wildcards of a receive.
const (
	AnyPeer = -1
	AnyTag  = -2
)

// Envelope is what a message is matched by. That of a receive may have wildcards.
type Envelope struct {
	Context uint64
	Peer    int // in the job
	Tag     int
}

// patterns is how many envelopes of receives accept one message.
const patterns = 4

func (e Envelope) patterns() [patterns]Envelope {
	return [...]Envelope{e, {e.Context, AnyPeer, e.Tag}, {e.Context, e.Peer, AnyTag}, {e.Context, AnyPeer, AnyTag}}
}

func (e Envelope) accepts(m Envelope) bool {
	return e.Context == m.Context && (e.Peer == AnyPeer || e.Peer == m.Peer) && (e.Tag == AnyTag || e.Tag == m.Tag)
}

// matcher pairs messages with receives in MPI's order: a message takes the oldest receive that
// accepts it, and a receive the oldest message. A receive is filed under its envelope, and
// an unexpected message under each of its four patterns, so neither side has to search.
type matcher struct {
	receives, probes, unexpected table
	posts                        uint64
	wildcards                    int // receives that have one
}

func (e Envelope) hasWildcard() bool { return e.Peer == AnyPeer || e.Tag == AnyTag }

func (m *matcher) post(r *message) {
	m.posts++
	r.stage, r.order = posted, m.posts
	m.receives.add(&r.entries[0], r.Envelope, r)
	if r.hasWildcard() {
		m.wildcards++
	}
}

func (m *matcher) postProbe(p *message) {
	p.stage = probing
	m.probes.add(&p.entries[0], p.Envelope, p)
}

// unpost undoes post or postProbe.
func (m *matcher) unpost(r *message) {
	if r.stage == probing {
		m.probes.remove(&r.entries[0])
	} else if m.receives.remove(&r.entries[0]); r.hasWildcard() {
		m.wildcards--
	}
	r.stage = moving
}

// oldestReceive is the receive for a message, or nil.
func (m *matcher) oldestReceive(e Envelope) (oldest *message) {
	if m.wildcards == 0 {
		return m.receives.first(e)
	}
	for _, pattern := range e.patterns() {
		if r := m.receives.first(pattern); r != nil && (oldest == nil || r.order < oldest.order) {
			oldest = r
		}
	}
	return oldest
}

// takeReceive removes and returns the receive for a message, or returns nil.
func (m *matcher) takeReceive(e Envelope) *message {
	r := m.oldestReceive(e)
	if r != nil {
		m.unpost(r)
	}
	return r
}

// keep files a message that no receive has matched, and completes the probes that wait for it.
func (m *matcher) keep(early *message) {
	for i, pattern := range early.patterns() {
		m.unexpected.add(&early.entries[i], pattern, early)
		for p := m.probes.first(pattern); p != nil; p = m.probes.first(pattern) {
			m.unpost(p)
			p.status = early.status
			p.complete()
		}
	}
}

func (m *matcher) forget(early *message) {
	for i := range early.entries {
		m.unexpected.remove(&early.entries[i])
	}
}
