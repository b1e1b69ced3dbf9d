package remote

import (
	"encoding/gob"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/oriel-rma/oriel/internal/awake"
	"github.com/oriel-rma/oriel/internal/launch"
)

const (
	spareOrders     = 256                    // signals that may wait for a host which takes none
	signalTime      = 200 * time.Millisecond // for a signal to be handed to every ssh
	killTime        = time.Second            // for a host to say that its ranks have been killed
	killTimePerRank = 5 * time.Millisecond
)

// Site is a launch.Site of several hosts.
type Site struct {
	layout  []int
	links   []*link
	next    int // the link that starts the next rank
	changed chan struct{}
	over    chan struct{}

	mu     sync.Mutex // also guards the last fields of each link
	exits  []launch.Exit
	killed bool
}

// link is the launcher's tie to one host.
type link struct {
	site         *Site
	name         string
	first, ranks int

	shell   *shell
	encoder *gob.Encoder
	decoder *gob.Decoder
	input   *yamux.Stream
	streams []rankStreams
	orders  chan queued
	finish  sync.Once

	running     map[int]bool
	descendants bool
	lost        string // why, once the host is
}

// queued is an order on its way to a host.
type queued struct {
	order
	sent chan<- struct{} // if not nil, it has room for a value
}

// Layout is the number of ranks on each host.
func (s *Site) Layout() []int { return s.layout }

// Start only asks the rank's host to start it. If that fails, the rank ends with the cause.
func (s *Site) Start(c launch.Command) (launch.Streams, error) {
	if l := s.links[s.next]; c.Rank == l.first+l.ranks {
		s.next++
	}
	l, stdin := s.links[s.next], c.Stdin
	s.mu.Lock()
	l.running[c.Rank] = true
	l.endIfLost()
	s.mu.Unlock()
	c.Stdin = nil
	l.order(order{Start: &c, Input: stdin != nil}, nil)
	if stdin != nil {
		go func() {
			defer l.input.Close()
			_, _ = io.Copy(l.input, launch.Input(stdin, s.over)) // the rank need not read it all
		}()
	}
	streams := l.streams[c.Rank-l.first]
	return launch.Streams{Stdout: source{streams[0], l}, Stderr: source{streams[1], l}, PMI: source{streams[2], l}}, nil
}

// Changed has a value when a rank has ended.
func (s *Site) Changed() <-chan struct{} { return s.changed }

// Reap reports the ranks that have ended since the last call.
func (s *Site) Reap(ended func(launch.Exit)) {
	s.mu.Lock()
	exits := s.exits
	s.exits = nil
	s.mu.Unlock()
	for _, e := range exits {
		ended(e)
	}
}

// HasDescendants reports whether a rank may have left a process running.
func (s *Site) HasDescendants() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.ContainsFunc(s.links, func(l *link) bool { return l.descendants })
}

// Signal returns once the signal is on its way, since after Ctrl-Z the launcher stops next.
// A host that does not answer SIGKILL is given up.
func (s *Site) Signal(sig syscall.Signal) {
	if sig == syscall.SIGKILL {
		s.mu.Lock()
		s.killed = true
		s.mu.Unlock()
		awake.AfterFunc(killTime+time.Duration(slices.Max(s.layout))*killTimePerRank, s.dropSilentHosts)
	}
	sent, overdue := make(chan struct{}, len(s.links)), time.After(signalTime)
	for _, l := range s.links {
		l.order(order{Signal: sig}, sent)
	}
	for range s.links {
		select {
		case <-sent:
		case <-overdue:
			return
		}
	}
}

func (s *Site) dropSilentHosts() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range s.links {
		if len(l.running) > 0 {
			l.shell.kill()
			l.shell.hangUp()
		}
	}
}

// Close returns when every host's agent has ended what was left there, or has been given up.
func (s *Site) Close() {
	close(s.over)
	var ending sync.WaitGroup
	for _, l := range s.links {
		if l.shell != nil {
			ending.Go(func() { l.shell.end() })
		}
	}
	ending.Wait()
}

// order never waits, so a host that has gone silent can't hold the launcher up.
func (l *link) order(o order, sent chan<- struct{}) {
	select {
	case l.orders <- queued{o, sent}:
	default:
		l.shell.hangUp()
	}
}

func (l *link) send() {
	for {
		select {
		case q := <-l.orders:
			_ = l.encoder.Encode(q.order) // if the session has ended, receive sees it too
			if q.sent != nil {
				q.sent <- struct{}{}
			}
		case <-l.site.over:
			return
		}
	}
}

func (l *link) receive() {
	for {
		var r report
		if l.decoder.Decode(&r) != nil {
			break
		}
		if !r.Idle {
			l.site.mu.Lock()
			l.descendants = r.Descendants
			l.end(r.Exit)
			l.site.mu.Unlock()
		}
	}
	why := l.shell.end()
	l.site.mu.Lock()
	defer l.site.mu.Unlock()
	l.lost, l.descendants = why, false
	l.endIfLost()
}

// endIfLost counts the ranks of a lost host as ended.
func (l *link) endIfLost() {
	if l.lost == "" {
		return
	}
	for _, rank := range slices.Sorted(maps.Keys(l.running)) {
		if l.site.killed {
			l.end(launch.Exit{Rank: rank, Signal: syscall.SIGKILL})
		} else {
			l.end(launch.Exit{Rank: rank, Code: statusFailed, Cause: fmt.Sprintf("lost host %s, which ran rank %d: %s", l.name, rank, l.lost)})
		}
	}
}

func (l *link) end(e launch.Exit) {
	if !l.running[e.Rank] {
		return
	}
	delete(l.running, e.Rank)
	if e.Cause != "" && l.lost == "" {
		e.Cause = refusal{l.name, readiness{Error: e.Cause}}.Error()
	}
	l.site.exits = append(l.site.exits, e)
	select {
	case l.site.changed <- struct{}{}:
	default:
	}
}

// source is a launch.Source on another host.
type source struct {
	*yamux.Stream
	link *link
}

func (s source) Finish() { s.link.finish.Do(func() { s.link.order(order{Finish: true}, nil) }) }
