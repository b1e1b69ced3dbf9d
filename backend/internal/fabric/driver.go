//go:build ofi && cgo && linux

package fabric

import (
	"encoding/binary"
	"fmt"
	"os"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// A provider may need a call that no event asks for, to connect or to send again.
	// While that may be so the driver looks after firstNap, and then ever less often.
	firstNap, lastNap = 50 * time.Microsecond, time.Millisecond

	// beats is how many times in a Timeout the driver looks for silent peers.
	beats = 8
)

// driver is the goroutine that makes progress when the owner doesn't: most providers
// move nothing, RMA included, unless they are called. While the owner polls and
// is not armed, the driver naps where no packet can wake it.
//
// Invariant: whoever unlocks the transport, and leaves the sleeping driver something
// that it would not wake for in time, rouses it.
type driver struct {
	bell    int           // an eventfd
	tap     chan struct{} // ends a nap, which is in Go so as to hold no processor
	stopped chan struct{}

	armed, polled, stopping bool
	sleep                   sleep
}

// sleep is what the driver is doing.
type sleep uint8

const (
	working  sleep = iota // or about to be
	napping               // briefly, and deaf to the provider
	watching              // briefly
	resting               // until an event or the next beat
)

func (c *Transport) startDriver() (err error) {
	if c.bell, err = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK); err != nil {
		return os.NewSyscallError("eventfd", err)
	}
	c.tap, c.stopped = make(chan struct{}, 1), make(chan struct{})
	go c.drive()
	return nil
}

// Arm implements transport.Transport.
func (c *Transport) Arm() {
	c.mu.Lock()
	defer c.unlock()
	c.armed = true
}

func (c *Transport) unlock() {
	completed := c.completed
	c.completed = false
	if c.sleep != working && (c.stopping || c.sleep == resting && c.inFlight > 0 || c.armed && (c.sleep == napping || c.hasNews())) {
		c.rouse()
	}
	c.mu.Unlock()
	if completed {
		c.config.Owner.Completed()
	}
}

func (d *driver) rouse() {
	if d.sleep == napping {
		select {
		case d.tap <- struct{}{}:
		default:
		}
	} else {
		var one [8]byte
		binary.NativeEndian.PutUint64(one[:], 1)
		_, _ = unix.Write(d.bell, one[:]) // It can't fill up.
	}
	d.sleep = working
}

// hasNews reports whether there is something to read, or room after a short Write.
func (c *Transport) hasNews() bool {
	return len(c.stillReadable()) > 0 || slices.ContainsFunc(c.cramped, func(l *link) bool { return l.room() > 0 })
}

func (c *Transport) drive() {
	defer close(c.stopped)
	beat := max(c.config.Timeout/beats, lastNap)
	nextBeat, nap := time.Now().Add(beat), firstNap
	timer := time.NewTimer(lastNap)
	defer timer.Stop()
	for stirred := false; ; {
		c.mu.Lock()
		if c.sleep = working; c.stopping {
			c.mu.Unlock()
			return
		}
		if stirred {
			c.falseAlarms++
		}
		moved := c.progress()
		if now := time.Now(); now.After(nextBeat) {
			nextBeat = now.Add(beat)
			c.checkPulses()
		}
		wake := c.armed && (c.completed || c.hasNews())
		c.armed = c.armed && !wake
		next := working
		if !wake {
			next = c.chooseSleep(moved)
		}
		c.sleep = next
		c.unlock()

		if stirred {
			c.config.Owner.WakeWatchers()
		}
		if wake {
			c.config.Wake()
		}
		if nap = min(2*nap, lastNap); moved || stirred {
			nap = firstNap
		}
		switch stirred = false; next {
		case working:
			runtime.Gosched()
		case napping:
			timer.Reset(lastNap)
			select {
			case <-c.tap:
			case <-timer.C:
			}
		case watching:
			stirred = c.doze(c.waitFD, nap)
		case resting:
			stirred = c.doze(c.waitFD, time.Until(nextBeat))
		}
	}
}

func (c *Transport) chooseSleep(moved bool) sleep {
	polled := c.polled
	switch c.polled = false; {
	case polled && !c.armed:
		return napping
	case moved:
		return working
	case c.waitFD < 0:
		return watching
	case !c.maySleep():
		return working
	case c.inFlight > 0 || len(c.busy) > 0:
		return watching
	}
	return resting
}

// doze waits for the bell, the limit, or fd if that is not negative. It reports whether fd ended it.
func (c *Transport) doze(fd int, limit time.Duration) bool {
	runtime.Gosched() // A system call keeps its processor for a while, so first let whoever we woke run.
	fds := [2]unix.PollFd{{Fd: int32(c.bell), Events: unix.POLLIN}, {Fd: int32(fd), Events: unix.POLLIN}}
	timeout := unix.NsecToTimespec(int64(max(limit, 0)))
	_, _ = unix.Ppoll(fds[:], &timeout, nil) // To return early is harmless.
	if fds[0].Revents != 0 {
		var count [8]byte
		_, _ = unix.Read(c.bell, count[:])
	}
	return fds[1].Revents != 0
}

// checkPulses finds dead peers, of which datagrams tell nothing. It counts beats
// and not time, so that a job that was suspended as a whole can go on.
func (c *Transport) checkPulses() {
	for _, l := range c.open {
		if l.started > l.ended.Load() {
			l.stall++
		}
		switch l.silence++; {
		case l.err() != nil:
		case l.silence > beats && l.proven:
			l.fail(fmt.Errorf("it has been silent for ORIEL_PEER_TIMEOUT=%v", c.config.Timeout))
		case l.silence > beats:
			l.fail(fmt.Errorf("it can't be reached, or has another secret (ORIEL_IFACE=%q, ORIEL_PEER_TIMEOUT=%v)", c.config.Iface, c.config.Timeout))
		case l.stall > 2*beats: // A software provider drops a transfer whose memory faults. A dead peer is found sooner, above.
			l.fail(fmt.Errorf("an RMA transfer has made no progress for twice ORIEL_PEER_TIMEOUT=%v; is its memory a file that was truncated?", c.config.Timeout))
		case l.silence > 1:
			l.owe(wantsReply)
		}
	}
}
