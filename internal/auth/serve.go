package auth

import (
	"errors"
	"net"
	"slices"
	"sync"
	"time"
)

// limits is what connections get before their proof.
type limits struct {
	guests int           // how many are held at once
	stay   time.Duration // how long each has for its proof
	grace  time.Duration // how long one is safe from being dropped for a newcomer
}

// acceptPause is the wait after Accept fails, as when descriptors have run out.
const acceptPause = 20 * time.Millisecond

// Serve accepts connections and calls handle for each, on a goroutine of its own.
// If Guest.Verify succeeds the connection is handle's to keep or close; otherwise
// it is closed when handle returns. Once l is closed, Serve drops the unproven
// connections, waits for every handle and returns.
//
// At most 128 connections are unproven at once, each for at most 10 seconds. When
// there is no room the oldest makes way as soon as it has had half a second. So a
// crowd of real ranks only queues, and silent strangers can't hold the door shut.
func Serve(l net.Listener, handle func(*Guest)) {
	serve(l, limits{guests: 128, stay: 10 * time.Second, grace: 500 * time.Millisecond}, handle)
}

func serve(l net.Listener, limit limits, handle func(*Guest)) {
	hall := &lobby{limit: limit, left: make(chan struct{}, 1)}
	var handlers sync.WaitGroup
	defer handlers.Wait()
	defer hall.dropAll()
	for {
		conn, err := l.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(acceptPause)
			continue
		}
		g := hall.enter(conn)
		handlers.Go(func() {
			defer hall.drop(g)
			if conn.SetDeadline(g.deadline()) == nil {
				handle(g)
			}
		})
	}
}

// Guest is an accepted connection that has yet to prove itself.
type Guest struct {
	// Conn comes with a deadline, which Verify clears.
	Conn net.Conn

	hall    *lobby
	arrived time.Time
}

// Verify is the package's Verify, in the time that the guest has left.
func (g *Guest) Verify(secret []byte, purpose string) error {
	if err := Verify(g.Conn, secret, purpose, g.deadline()); err != nil {
		return err
	}
	if !g.hall.leave(g) {
		return net.ErrClosed // It was dropped at the last moment.
	}
	return nil
}

func (g *Guest) deadline() time.Time { return g.arrived.Add(g.hall.limit.stay) }

// lobby holds the unproven connections. Whoever takes a guest out owns its Conn.
type lobby struct {
	limit limits
	left  chan struct{} // signalled when a guest leaves

	mu     sync.Mutex
	guests []*Guest // oldest first
}

// enter waits, no longer than the grace, until there is room for conn.
func (h *lobby) enter(conn net.Conn) *Guest {
	for oldest := h.oldestIfFull(); oldest != nil; oldest = h.oldestIfFull() {
		select {
		case <-h.left:
		case <-time.After(time.Until(oldest.arrived.Add(h.limit.grace))):
			h.drop(oldest)
		}
	}
	g := &Guest{Conn: conn, hall: h, arrived: time.Now()}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.guests = append(h.guests, g)
	return g
}

func (h *lobby) oldestIfFull() *Guest {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.guests) < h.limit.guests {
		return nil
	}
	return h.guests[0]
}

// leave takes g out, and reports whether it was still there.
func (h *lobby) leave(g *Guest) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	i := slices.Index(h.guests, g)
	if i < 0 {
		return false
	}
	h.guests = slices.Delete(h.guests, i, i+1)
	select {
	case h.left <- struct{}{}:
	default:
	}
	return true
}

func (h *lobby) drop(g *Guest) {
	if h.leave(g) {
		_ = g.Conn.Close()
	}
}

func (h *lobby) dropAll() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, g := range h.guests {
		_ = g.Conn.Close()
	}
	h.guests = nil
}
