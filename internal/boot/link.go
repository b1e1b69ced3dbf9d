package boot

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/oriel-rma/oriel/internal/awake"
	"github.com/oriel-rma/oriel/internal/boot/pmi"
	"github.com/oriel-rma/oriel/internal/errs"
)

const (
	replyTime = time.Second            // how long past the start timeout a rank waits to hear who is missing
	claimTime = 400 * time.Millisecond // how long it waits to hear who reports a failure, or that all know of it
)

// link is a rank's connection to one of Oriel's own servers: the launcher, or
// rank 0 at a rendezvous. A goroutine reads all the time, to see the server die.
type link struct {
	member
	conn    *pmi.Conn
	server  string // its name in messages
	timeout time.Duration

	replies  chan reply
	reporter chan int // the rank that rank 0 has chosen to report the job's failure
	closing  atomic.Bool
	lingered atomic.Bool
	lost     chan struct{} // closed if the connection ends before closing is set
	done     chan struct{} // closed when the reader returns
}

type reply struct {
	values [][]byte
	err    error
}

func newLink(conn *pmi.Conn, m member, server string, timeout time.Duration) *link {
	l := &link{
		member: m, conn: conn, server: server, timeout: timeout,
		replies: make(chan reply, 1), reporter: make(chan int, 1), lost: make(chan struct{}), done: make(chan struct{}),
	}
	go l.read()
	return l
}

func (l *link) read() {
	defer close(l.done)
	for {
		r, err := l.receiveReply()
		if err != nil {
			if !l.closing.Load() {
				close(l.lost)
			}
			return
		}
		select {
		case l.replies <- r:
		default: // nobody asked
		}
	}
}

func (l *link) receiveReply() (r reply, err error) {
	line, err := l.conn.Receive()
	if line.Cmd() == "reporter" && len(l.reporter) == 0 {
		rank, _ := line.Int("rank", 0, l.size-1)
		l.reporter <- rank
		line, err = l.conn.Receive()
	}
	switch {
	case err != nil || line.Cmd() == "finalize_ack" || line.Cmd() == "linger_ack":
	case line.Cmd() == "profile_dir_result":
		if !line.OK() {
			r.err = line.Err()
		}
	case line.Cmd() != "allgather_result":
		err = pmi.ErrProtocol
	case line.OK():
		r.values, err = l.conn.ReceiveParts(line, l.size)
	default:
		r.err = line.Err()
	}
	return r, err
}

func (l *link) await() reply {
	patience, cancel := awake.WithTimeout(context.Background(), max(l.timeout, l.timeout+replyTime)) // the sum may overflow
	defer cancel()
	select {
	case r := <-l.replies:
		return r
	case <-l.done:
		if len(l.replies) > 0 { // the server's last words
			return <-l.replies
		}
		return reply{err: errs.New(errs.ProcFailed, "%s went away during start-up", l.server)}
	case <-patience.Done():
		_ = l.Close() // a late reply must not pass for the next one
		return reply{err: errs.New(errs.Other, "%s did not answer within %v (ORIEL_START_TIMEOUT)", l.server, l.timeout)}
	}
}

func (l *link) Allgather(value []byte) ([][]byte, error) { return l.gather(value, l.size) }

func (l *link) Contribute(value []byte) error {
	_, err := l.gather(value, 0)
	return err
}

// gather returns the values of at least the first parts ranks.
func (l *link) gather(value []byte, parts int) ([][]byte, error) {
	if err := pmi.CheckValue(value); err != nil {
		return nil, err
	}
	_ = l.conn.SendAllgather(value, parts, l.timeout) // if the connection broke, the reader sees it too
	r := l.await()
	if r.err == nil && len(r.values) < parts {
		return nil, errs.New(errs.Other, "%s answered out of turn during start-up", l.server)
	}
	return r.values, r.err
}

// Report asks rank 0 who is to print. With no answer this rank does, as two messages are better than none.
func (l *link) Report(string) bool {
	tell(l.conn, "cmd=claim")
	patience, cancel := awake.WithTimeout(context.Background(), claimTime)
	defer cancel()
	select {
	case rank := <-l.reporter:
		return rank != l.rank
	case <-l.done:
	case <-patience.Done():
	}
	return len(l.reporter) > 0 && <-l.reporter != l.rank
}

func (l *link) Abort(status int) { tell(l.conn, "cmd=abort exitcode=%d", status) }

func (l *link) Close() error {
	l.closing.Store(true)
	_ = l.conn.Close() // nothing is unsent, and it may be closed already
	<-l.done
	return nil
}
