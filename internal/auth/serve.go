package auth

import (
	"context"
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
	waiting := &unproven{limit: limit, left: make(chan struct{}, 1)}
	var handlers sync.WaitGroup
	defer handlers.Wait()
	open, dropAll := context.WithCancel(context.Background())
	defer dropAll()
	for {
		conn, err := l.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(acceptPause)
			continue
		}
		g := waiting.enter(conn)
		handlers.Go(func() {
			defer waiting.drop(g)
			defer context.AfterFunc(open, func() { waiting.drop(g) })()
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

	waiting *unproven
	arrived time.Time
}

// Verify is the acceptor's side of Prove, in the time that the guest has left. It calls keep
// once the dialer has proved itself, and gives up if that fails.
//
// A dialer that has our proof sends data without waiting to hear more. So once proceed has
// succeeded the guest no longer makes way for others. A hello gets that far only once, so a
// stranger who replays what it has overheard can't keep more connections than the ranks have dialled.
func (g *Guest) Verify(secret []byte, purpose string, proceed, keep func() error) error {
	admitted := false
	admit := func(theirs hello) error {
		if _, heard := g.waiting.hellos.LoadOrStore(theirs, nil); heard {
			return errReplayed
		}
		err := proceed()
		if err == nil {
			err = g.admit()
		}
		admitted = err == nil
		return err
	}
	err := handshake{g.Conn, secret, purpose, Version}.run(func(h handshake) error { return h.verify(admit, keep) }, g.deadline())
	if err != nil && admitted {
		_ = g.Conn.Close()
	}
	return err
}

// VerifyBoot is Verify for a dialer that calls ProveBoot.
func (g *Guest) VerifyBoot(secret []byte, purpose string) error {
	if err := (handshake{g.Conn, secret, purpose, BootVersion}).run(handshake.verifyBoot, g.deadline()); err != nil {
		return err
	}
	return g.admit()
}

func (g *Guest) admit() error {
	if !g.waiting.leave(g) {
		return net.ErrClosed // It was dropped at the last moment.
	}
	return nil
}

func (g *Guest) deadline() time.Time { return g.arrived.Add(g.waiting.limit.stay) }

// unproven holds the connections that have yet to give their proof. Whoever takes a guest out owns its Conn.
type unproven struct {
	limit limits
	left  chan struct{} // signalled when a guest leaves

	hellos sync.Map // the set of those that have come with a good ticket

	mu     sync.Mutex
	guests []*Guest // oldest first
}

// enter waits, no longer than the grace, until there is room for conn.
func (u *unproven) enter(conn net.Conn) *Guest {
	for oldest := u.oldestIfFull(); oldest != nil; oldest = u.oldestIfFull() {
		select {
		case <-u.left:
		case <-time.After(time.Until(oldest.arrived.Add(u.limit.grace))):
			u.drop(oldest)
		}
	}
	g := &Guest{Conn: conn, waiting: u, arrived: time.Now()}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.guests = append(u.guests, g)
	return g
}

func (u *unproven) oldestIfFull() *Guest {
	u.mu.Lock()
	defer u.mu.Unlock()
	if len(u.guests) < u.limit.guests {
		return nil
	}
	return u.guests[0]
}

// leave takes g out, and reports whether it was still there.
func (u *unproven) leave(g *Guest) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	i := slices.Index(u.guests, g)
	if i < 0 {
		return false
	}
	u.guests = slices.Delete(u.guests, i, i+1)
	select {
	case u.left <- struct{}{}:
	default:
	}
	return true
}

func (u *unproven) drop(g *Guest) {
	if u.leave(g) {
		_ = g.Conn.Close()
	}
}
