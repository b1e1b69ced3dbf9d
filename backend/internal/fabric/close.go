//go:build ofi && cgo && linux

package fabric

// Closing an endpoint discards what it has not sent, and rxm may crash on a packet that arrives meanwhile.
// So a rank closes only when each peer has all that was written to it, and will send no more:
//
//	closing rank                 peer
//	goodbye      ------------>   reads up to the end of the stream
//	             <------------   gotAll, which is its last packet
//
// After its goodbye a rank sends nothing but a gotAll. If both close at once, each waits for the other's.

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/oriel-rma/oriel/internal/errs"
)

const (
	// How long Close waits for a silent peer: one that may still read, and one that is closing too or is in a failed job.
	linger, briefLinger = 5 * time.Second, 200 * time.Millisecond
	// lastWords is how long it waits for packets that it can't count on.
	lastWords = 20 * time.Millisecond
)

// Close implements transport.Transport. It waits for any Wake that is running.
func (c *Transport) Close() (err error) {
	c.closeOnce.Do(func() {
		c.mu.Lock()
		c.unusable, c.stopping = errs.New(errs.Other, "the Fabric transport is closed"), true
		c.unlock()
		if c.stopped != nil {
			<-c.stopped
		}
		c.mu.Lock()
		defer c.unlock()
		if c.stopped != nil {
			c.sayGoodbye()
			err = unix.Close(c.bell)
		}
		for _, l := range c.open {
			l.fail(c.unusable)
		}
		c.close()
	})
	return err
}

func (c *Transport) sayGoodbye() {
	longest := min(linger, c.config.Timeout)
	if c.config.Owner.Err() != nil {
		longest = min(longest, briefLinger)
	}
	for _, l := range c.open {
		if l.err() == nil {
			l.owe(goodbye)
		}
	}
	for lastEvent := time.Now(); ; {
		if c.progress() {
			lastEvent = time.Now()
			continue
		}
		var patience time.Duration
		for _, l := range c.open {
			patience = max(patience, l.patience())
		}
		if time.Since(lastEvent) >= min(patience, longest) {
			return
		}
		if c.maySleep() {
			c.doze(c.waitFD, lastNap)
		} else {
			c.doze(-1, firstNap)
		}
	}
}

// patience is how long a silence ends Close's wait for the peer. It is 0 once nothing more can pass either way.
func (l *link) patience() time.Duration {
	gotAllSent := l.leaving && l.arrived == l.end
	switch {
	case !l.proven || l.err() != nil && !gotAllSent:
		return lastWords
	case l.saidGoodbye() && !l.delivered && !l.leaving:
		return linger
	case l.saidGoodbye() && !l.delivered || l.leaving && !gotAllSent:
		return briefLinger
	case l.sending > 0 || l.owesPacket || l.started > l.ended.Load():
		return lastWords
	}
	return 0
}
