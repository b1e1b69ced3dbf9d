package boot

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/oriel-rma/oriel/internal/awake"
	"github.com/oriel-rma/oriel/internal/boot/pmi"
	"github.com/oriel-rma/oriel/internal/errs"
)

// supervised is a rank that Oriel's own launcher started.
type supervised struct {
	*link
	givesGrace, takesReports, takesProfiles, endsLingering bool // an older launcher would take such a request for a fault
}

func joinSupervised(conn *pmi.Conn, m member, welcome pmi.Line, timeout time.Duration) (Job, error) {
	if m.secret == nil { // on an inherited socket, which nobody else can read
		m.secret, _ = welcome.Bytes("secret")
	}
	if len(m.secret) != pmi.SecretSize {
		return nil, fmt.Errorf("%w: the launcher gave no secret", pmi.ErrProtocol)
	}
	if err := conn.SetReadDeadline(time.Time{}); err != nil {
		return nil, err
	}
	offers := func(name string) bool { return welcome.Get(name) == "1" }
	return supervised{newLink(conn, m, "the launcher", timeout), offers("grace"), offers("report"), offers("profile"), offers("linger")}, nil
}

func (supervised) Supervised() bool            { return true }
func (s supervised) Orphaned() <-chan struct{} { return s.lost }

func (s supervised) AskForGrace(period time.Duration) {
	if s.givesGrace {
		tell(s.conn, "cmd=grace period=%d", period)
	}
}

func (s supervised) Blame(rank int, cause string) {
	tell(s.conn, "cmd=blame rank=%d cause=%s", rank, pmi.Encode([]byte(cause)))
}

func (s supervised) Entrust(message string) bool {
	tell(s.conn, "cmd=entrust message=%s", pmi.Encode([]byte(message[:min(len(message), pmi.MaxValue)])))
	return true
}

// Report leaves the message to the launcher, which prints only that of the first failure.
func (s supervised) Report(message string) bool {
	select {
	case <-s.done:
		return false
	default:
	}
	if s.takesReports {
		for piece := range slices.Chunk([]byte(message), pmi.MaxValue) {
			tell(s.conn, "cmd=report text=%s", pmi.Encode(piece))
		}
	}
	return s.takesReports
}

// Linger ends when the launcher has heard from every rank. One that is stopped, or cut off, is not waited for long.
func (s supervised) Linger() {
	if !s.endsLingering || s.lingered.Swap(true) {
		return
	}
	tell(s.conn, "cmd=linger")
	patience, cancel := awake.WithTimeout(context.Background(), claimTime)
	defer cancel()
	select {
	case <-s.replies:
	case <-s.done:
	case <-patience.Done():
	}
}

// Close waits for the launcher's word, so that it knows of the finalize before it sees the exit.
func (s supervised) Close() error {
	defer s.link.Close()
	s.closing.Store(true)
	_ = s.conn.Send("cmd=finalize") // if the connection broke, the reader sees it too
	if err := s.await().err; err != nil {
		return errs.New(errs.Other, "the launcher did not acknowledge the end of this rank")
	}
	return nil
}
