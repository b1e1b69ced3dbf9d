package tcp

import (
	"cmp"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"time"
)

const (
	// pipeBuffer is the size of each of a pipe's two buffers.
	pipeBuffer = 256 << 10

	// farewell is how long Close waits for a peer to hang up in turn.
	farewell = 2 * time.Second
)

// portable is streams on net.Conn, with a reader and a writer goroutine for each
// connection. One lock guards everything but the bytes that they are moving.
type portable struct {
	waker
	timeout time.Duration
	pumps   sync.WaitGroup

	mu      sync.Mutex
	changed sync.Cond     // some pipe may have become due
	peers   map[int]*pipe // by rank
	live    []int         // peers that are open, or whose error read has yet to report
	closing bool
}

type pipe struct {
	conn               *net.TCPConn
	in, out            buffer
	inRoom, outPending sync.Cond
	wantsRoom          bool  // the last write was short
	readErr, writeErr  error // readErr comes after the bytes of in
}

func (p *pipe) readable() bool { return p.in.used > 0 || p.readErr != nil }

func newPortableStreams(config Config) *portable {
	s := &portable{timeout: config.Timeout, peers: map[int]*pipe{}}
	s.changed.L = &s.mu
	s.start(s.await, config.Wake)
	return s
}

func (s *portable) pipe(peer int) *pipe {
	p := s.peers[peer]
	if p == nil {
		p = new(pipe)
		p.inRoom.L, p.outPending.L, s.peers[peer] = &s.mu, &s.mu, p
	}
	return p
}

func (s *portable) await() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for !s.closing && !slices.ContainsFunc(s.live, s.due) {
		s.changed.Wait()
	}
}

func (s *portable) due(peer int) bool {
	p := s.pipe(peer)
	return p.readable() || p.wantsRoom && !p.out.full()
}

func (s *portable) adopt(peer int, conn *net.TCPConn) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.pipe(peer)
	p.conn = conn
	p.in.bytes = make([]byte, pipeBuffer)
	p.out.bytes = make([]byte, pipeBuffer)
	s.live = append(s.live, peer)
	s.changed.Signal()
	s.pumps.Go(func() { s.pumpIn(peer, p) })
	s.pumps.Go(func() { s.pumpOut(peer, p) })
	return nil
}

func (s *portable) fail(peer int, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pipe(peer).readErr = err
	s.live = append(s.live, peer)
	s.changed.Signal()
}

// pumpIn reads until the stream ends, and then closes the connection.
func (s *portable) pumpIn(peer int, p *pipe) {
	defer func() { _ = p.conn.Close() }()
	s.mu.Lock()
	defer s.mu.Unlock()
	for p.readErr == nil {
		if s.closing {
			// Closing on unread bytes would reset the connection, and lose ours.
			s.mu.Unlock()
			_, _ = io.Copy(io.Discard, p.conn)
			s.mu.Lock()
			return
		}
		if p.in.full() {
			p.inRoom.Wait()
			continue
		}
		room := p.in.room()
		s.mu.Unlock()
		n, err := p.conn.Read(room)
		s.mu.Lock()
		p.in.used += n
		if err != nil {
			p.readErr = cmp.Or(p.writeErr, errBroken(peer, err))
			p.outPending.Signal()
		}
		s.changed.Signal()
	}
}

// pumpOut writes until the stream breaks, or is closing and has nothing left.
func (s *portable) pumpOut(peer int, p *pipe) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for p.readErr == nil {
		if p.out.used == 0 {
			if s.closing {
				_ = p.conn.CloseWrite()
				_ = p.conn.SetReadDeadline(time.Now().Add(min(farewell, s.timeout)))
				return
			}
			p.outPending.Wait()
			continue
		}
		front := p.out.front()
		s.mu.Unlock()
		_ = p.conn.SetWriteDeadline(time.Now().Add(s.timeout))
		n, err := p.conn.Write(front)
		s.mu.Lock()
		p.out.drop(n)
		s.changed.Signal()
		if err != nil {
			p.writeErr = errBroken(peer, err)
			if errors.Is(err, os.ErrDeadlineExceeded) {
				_ = p.conn.Close() // The reader meets any other error by itself.
			}
			return
		}
	}
}

func (s *portable) write(peer int, head, body []byte, _ bool) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.pipe(peer)
	if err := cmp.Or(p.writeErr, p.readErr); err != nil {
		p.wantsRoom = false
		return 0, err
	}
	n := p.out.put(head) + p.out.put(body)
	p.wantsRoom = n < len(head)+len(body)
	p.outPending.Signal()
	return n, nil
}

func (s *portable) read(peer int, into []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.pipe(peer)
	if p.in.used > 0 {
		p.inRoom.Signal()
		return p.in.take(into), nil
	}
	if p.readErr != nil {
		s.live = slices.DeleteFunc(s.live, func(other int) bool { return other == peer })
	}
	return 0, p.readErr
}

func (s *portable) ready(peers []int) []int {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, peer := range s.live {
		if s.pipe(peer).readable() {
			peers = append(peers, peer)
		}
	}
	return peers
}

func (s *portable) idle() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.live) == 0
}

func (s *portable) close() {
	s.stop(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.closing = true
		s.changed.Signal()
		for _, peer := range s.live {
			s.pipe(peer).inRoom.Signal()
			s.pipe(peer).outPending.Signal()
		}
		s.live = nil
	})
	s.pumps.Wait()
}
