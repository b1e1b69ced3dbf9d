// Package pmi is the wire of start-up: PMI-1's lines, and the allgather that
// Oriel's own launcher and rendezvous add to them.
package pmi

import (
	"bufio"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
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
)

// NewSecret returns a secret for a job.
func NewSecret() []byte {
	secret := make([]byte, SecretSize)
	_, _ = rand.Read(secret) // never fails
	return secret
}

// MaxLine is the longest line that a Conn accepts, newline included.
const MaxLine = 4096

// ErrProtocol marks what the other end should not have sent.
var ErrProtocol = errors.New("PMI protocol error")

// Line is one message: words of the form key=value, with a cmd among them.
type Line string

// Lookup finds the first value of key.
func (l Line) Lookup(key string) (value string, ok bool) {
	for word := range strings.SplitSeq(string(l), " ") {
		if k, v, found := strings.Cut(word, "="); found && k == key {
			return v, true
		}
	}
	return "", false
}

// Get is the value of key, or "".
func (l Line) Get(key string) string {
	value, _ := l.Lookup(key)
	return value
}

// Cmd is the line's command.
func (l Line) Cmd() string { return l.Get("cmd") }

// OK reports whether a reply tells of success. Some servers leave out rc=0.
func (l Line) OK() bool {
	rc := l.Get("rc")
	return rc == "" || rc == "0"
}

// Int is the value of key, which must lie between low and high inclusive.
func (l Line) Int(key string, low, high int) (int, error) {
	n, err := strconv.Atoi(l.Get(key))
	if err != nil || n < low || n > high {
		return 0, fmt.Errorf("%w: %s=%.20q is not a number from %d to %d", ErrProtocol, key, l.Get(key), low, high)
	}
	return n, nil
}

// Bytes is the value of key, which Encode made.
func (l Line) Bytes(key string) ([]byte, error) { return Decode(l.Get(key)) }

// Encode spells bytes without the spaces and equals signs that PMI forbids.
func Encode(value []byte) string { return base64.RawStdEncoding.EncodeToString(value) }

// Decode undoes Encode.
func Decode(text string) ([]byte, error) {
	value, err := base64.RawStdEncoding.DecodeString(text)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrProtocol, err)
	}
	return value, nil
}

// Stream is a socket, as a net.Conn or an os.File.
type Stream interface {
	io.ReadWriteCloser
	SetReadDeadline(time.Time) error
	SetWriteDeadline(time.Time) error
}

// Conn carries lines. Any goroutine may send; one at a time receives.
type Conn struct {
	Stream
	in *bufio.Reader
}

// NewConn returns a Conn on s.
func NewConn(s Stream) *Conn { return &Conn{s, bufio.NewReaderSize(s, MaxLine)} }

// Send writes a line in one write, which some servers rely on.
func (c *Conn) Send(format string, args ...any) error {
	_, err := c.Write(append(fmt.Appendf(nil, format, args...), '\n'))
	return err
}

// Receive reads a line.
func (c *Conn) Receive() (Line, error) {
	text, err := c.in.ReadSlice('\n')
	if errors.Is(err, bufio.ErrBufferFull) {
		return "", fmt.Errorf("%w: a line is longer than %d bytes", ErrProtocol, MaxLine)
	}
	if err != nil {
		return "", err
	}
	return Line(text[:len(text)-1]), nil
}

// Expect reads a line, which must be a successful reply of the kind named.
func (c *Conn) Expect(cmd string) (Line, error) {
	line, err := c.Receive()
	switch {
	case err != nil:
		return "", err
	case line.Cmd() != cmd:
		return "", fmt.Errorf("%w: got cmd=%.40q in place of %s", ErrProtocol, line.Cmd(), cmd)
	case !line.OK():
		return "", fmt.Errorf("%w: %s has rc=%.20q msg=%.80q", ErrProtocol, cmd, line.Get("rc"), line.Get("msg"))
	}
	return line, nil
}

// Call sends a request and reads its reply.
func (c *Conn) Call(reply, format string, args ...any) (Line, error) {
	if err := c.Send(format, args...); err != nil {
		return "", err
	}
	return c.Expect(reply)
}
