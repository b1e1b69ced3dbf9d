package pmi

import (
	"errors"
	"net"
	"sync"
	"time"
)

const (
	// Version numbers what Oriel's launcher adds to PMI-1.
	Version = "1"
	// Purpose keeps a proof made at start-up from serving anywhere else.
	Purpose = "start-up"
	// SecretVariable holds the job's secret where Oriel's launcher offers a port.
	SecretVariable = "ORIEL_INTERNAL_SECRET" // a name, not a secret
	// SecretSize is the length of a job's secret.
	SecretSize = 32

	maxUnproven = 128
	proofTime   = 5 * time.Second
	fairTime    = 250 * time.Millisecond // what a proof gets when others queue behind it
	acceptPause = 10 * time.Millisecond
)

type candidate struct {
	conn    net.Conn
	arrival time.Time
	judged  chan struct{}
	settle  sync.Once // either admitted or dropped, whichever comes first
}

// Admit accepts connections until l is closed, and runs serve on each one that
// passes verify, which must leave it without a deadline. It returns when all
// others have been dropped.
//
// Unproven connections sit in a ring of fixed size, where a newcomer displaces
// the oldest. So strangers cost bounded memory and can't keep ranks out by
// holding their places.
func Admit(l net.Listener, verify func(net.Conn, time.Time) error, serve func(*Conn)) {
	var ring [maxUnproven]*candidate
	for next := 0; ; {
		ring[next].drop(fairTime)
		conn, err := l.Accept()
		if errors.Is(err, net.ErrClosed) {
			break
		}
		if err != nil { // out of descriptors, until some stranger's time is up
			time.Sleep(acceptPause)
			continue
		}
		c := &candidate{conn: conn, arrival: time.Now(), judged: make(chan struct{})}
		ring[next], next = c, (next+1)%len(ring)
		go func() {
			if c.judge(verify) {
				serve(NewConn(conn))
			}
		}()
	}
	for _, c := range ring {
		c.drop(0)
	}
}

func (c *candidate) judge(verify func(net.Conn, time.Time) error) (admitted bool) {
	defer close(c.judged)
	if verify(c.conn, c.arrival.Add(proofTime)) == nil {
		c.settle.Do(func() { admitted = true })
	}
	c.settle.Do(func() { _ = c.conn.Close() })
	return admitted
}

// drop closes the connection if it is still unproven at the given age.
func (c *candidate) drop(age time.Duration) {
	if c == nil {
		return
	}
	select {
	case <-c.judged:
	case <-time.After(time.Until(c.arrival.Add(age))):
		c.settle.Do(func() { _ = c.conn.Close() })
		<-c.judged
	}
}
