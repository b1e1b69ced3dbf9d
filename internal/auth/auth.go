// Package auth lets the two ends of a connection prove to each other that they
// know the job's secret, without sending it. It does not protect what follows.
//
// Two ranks exchange three messages, each of a fixed size. The dialer's data may follow the last at once.
//
//	dialer    hello: magic, version, random nonce; ticket: HMAC-SHA256(secret, 'T', that hello, purpose)
//	acceptor  hello; proof: HMAC-SHA256(secret, 'A', both hellos, purpose), or zeros to refuse
//	dialer    proof: HMAC-SHA256(secret, 'D', both hellos, purpose)
//
// A dialer that leaves it to the acceptor whether the connection is kept signs with 'Q' for 'D',
// and waits for a fourth message: HMAC-SHA256(secret, 'K', both hellos, purpose).
//
// Each end's fresh nonce defeats replay, and the role's letter reflection. A ticket can be
// replayed, so it admits nobody. It only keeps the acceptor's proof from a stranger who dials,
// who would otherwise have something to test guesses on.
//
// A launcher or a rendezvous has to understand ranks of every release. Its handshake has no ticket
// and four messages: the two hellos, the dialer's proof, and then the acceptor's.
package auth

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"time"
)

// Version is that of everything ranks say to each other once they have met. Ranks of different
// versions refuse each other. The hello's layout is the same in all versions.
const Version = 3

// BootVersion is that of what a rank says to a launcher or a rendezvous. It does not rise with
// Version: a rendezvous admits ranks of every Version, so that all learn at once of a difference.
const BootVersion = 1

var (
	// ErrSecret means that the other end has another secret or purpose, or is not Oriel.
	ErrSecret = errors.New("the other end did not prove that it knows this job's secret")

	// ErrVersion means that the other end is Oriel, but of another Version.
	ErrVersion = errors.New("protocol versions differ")

	errNoSecret = errors.New("this job's secret is empty, so it would prove nothing")
	errReplayed = errors.New("the other end's hello has been heard before")
)

const (
	magic     = "ORIL"
	versionAt = len(magic)
	nonceAt   = versionAt + 4
	helloSize = nonceAt + 32

	ticketRole   = 'T'
	dialerRole   = 'D'
	acceptorRole = 'A'
	askingRole   = 'Q'
	keptRole     = 'K'
)

type (
	hello [helloSize]byte
	proof [sha256.Size]byte
)

// Prove is the dialer's side, and Guest.Verify the acceptor's. Both ends must give the same secret
// and purpose. Each calls its proceed just before it sends its proof, and gives up if that fails.
// If the dialer's says to ask, Prove succeeds only once the acceptor has kept the connection.
// On success conn has no deadline; on failure the caller closes it.
func Prove(conn net.Conn, secret []byte, purpose string, deadline time.Time, proceed func() (ask bool, err error)) error {
	return handshake{conn, secret, purpose, Version}.run(func(h handshake) error { return h.prove(proceed) }, deadline)
}

// ProveBoot is Prove for a connection to a launcher or a rendezvous, which calls Guest.VerifyBoot.
func ProveBoot(conn net.Conn, secret []byte, purpose string, deadline time.Time) error {
	return handshake{conn, secret, purpose, BootVersion}.run(handshake.proveBoot, deadline)
}

type handshake struct {
	conn    net.Conn
	secret  []byte
	purpose string
	version uint32
}

func (h handshake) run(side func(handshake) error, deadline time.Time) error {
	if len(h.secret) == 0 {
		return errNoSecret
	}
	if err := h.conn.SetDeadline(deadline); err != nil {
		return err
	}
	if err := side(h); err != nil {
		return err
	}
	return h.conn.SetDeadline(time.Time{})
}

func (h handshake) prove(proceed func() (ask bool, err error)) error {
	ours := h.newHello()
	if _, err := h.conn.Write(slices.Concat(ours[:], h.sign(ticketRole, ours, hello{}))); err != nil {
		return err
	}
	theirs, err := h.readHello()
	if err != nil {
		return err
	}
	if err := h.checkVersion(theirs); err != nil {
		return err
	}
	if err := h.expect(h.sign(acceptorRole, ours, theirs)); err != nil {
		return err
	}
	ask, err := proceed()
	if err != nil {
		return err
	}
	if !ask {
		_, err = h.conn.Write(h.sign(dialerRole, ours, theirs))
		return err
	}
	if _, err := h.conn.Write(h.sign(askingRole, ours, theirs)); err != nil {
		return err
	}
	return h.expect(h.sign(keptRole, ours, theirs))
}

func (h handshake) verify(proceed func(theirs hello) error, keep func() error) error {
	theirs, err := h.readHello()
	if err != nil {
		return err
	}
	ours := h.newHello()
	if err = h.checkVersion(theirs); err == nil {
		err = h.expect(h.sign(ticketRole, theirs, hello{}))
	}
	if errors.Is(err, ErrVersion) || errors.Is(err, ErrSecret) {
		// The answer lets the dialer name the cause. It need not hear: the verdict stands either way.
		_, _ = h.conn.Write(slices.Concat(ours[:], new(proof)[:]))
	}
	if err != nil {
		return err
	}
	if err := proceed(theirs); err != nil {
		return err
	}
	if _, err := h.conn.Write(slices.Concat(ours[:], h.sign(acceptorRole, theirs, ours))); err != nil {
		return err
	}
	got, err := h.readProof()
	if err != nil {
		return err
	}
	asked := hmac.Equal(got[:], h.sign(askingRole, theirs, ours))
	if !asked && !hmac.Equal(got[:], h.sign(dialerRole, theirs, ours)) {
		return ErrSecret
	}
	if err := keep(); err != nil || !asked {
		return err
	}
	_, err = h.conn.Write(h.sign(keptRole, theirs, ours))
	return err
}

func (h handshake) proveBoot() error {
	ours := h.newHello()
	if _, err := h.conn.Write(ours[:]); err != nil {
		return err
	}
	theirs, err := h.readHello()
	if err != nil {
		return err
	}
	if err := h.checkVersion(theirs); err != nil {
		return err
	}
	if _, err := h.conn.Write(h.sign(dialerRole, ours, theirs)); err != nil {
		return err
	}
	return h.expect(h.sign(acceptorRole, ours, theirs))
}

func (h handshake) verifyBoot() error {
	theirs, err := h.readHello()
	if err != nil {
		return err
	}
	// Another version gets an answer too, so that it can name ours.
	ours := h.newHello()
	if _, err := h.conn.Write(ours[:]); err != nil {
		return err
	}
	if err := h.checkVersion(theirs); err != nil {
		return err
	}
	if err := h.expect(h.sign(dialerRole, theirs, ours)); err != nil {
		if errors.Is(err, ErrSecret) {
			_, _ = h.conn.Write(new(proof)[:]) // The dialer need not hear: the verdict stands either way.
		}
		return err
	}
	_, err = h.conn.Write(h.sign(acceptorRole, theirs, ours))
	return err
}

func (h handshake) newHello() (m hello) {
	copy(m[:], magic)
	binary.BigEndian.PutUint32(m[versionAt:], h.version)
	_, _ = rand.Read(m[nonceAt:]) // It never fails.
	return m
}

func (h handshake) readHello() (m hello, err error) {
	if _, err := io.ReadFull(h.conn, m[:]); err != nil {
		return m, fmt.Errorf("waiting for the other end's hello: %w", err)
	}
	if string(m[:versionAt]) != magic {
		return m, fmt.Errorf("%w: it does not speak Oriel's protocol", ErrSecret)
	}
	return m, nil
}

func (h handshake) checkVersion(theirs hello) error {
	if v := binary.BigEndian.Uint32(theirs[versionAt:]); v != h.version {
		return fmt.Errorf("%w: this end speaks version %d and the other version %d; build all ranks with one release of Oriel",
			ErrVersion, h.version, v)
	}
	return nil
}

func (h handshake) sign(role byte, dialer, acceptor hello) []byte {
	mac := hmac.New(sha256.New, h.secret)
	mac.Write([]byte{role})
	mac.Write(dialer[:])
	mac.Write(acceptor[:])
	mac.Write([]byte(h.purpose))
	return mac.Sum(nil)
}

func (h handshake) readProof() (got proof, err error) {
	if _, err := io.ReadFull(h.conn, got[:]); err != nil {
		return got, fmt.Errorf("waiting for the other end's proof: %w", err)
	}
	return got, nil
}

func (h handshake) expect(want []byte) error {
	got, err := h.readProof()
	if err == nil && !hmac.Equal(got[:], want) {
		return ErrSecret
	}
	return err
}
