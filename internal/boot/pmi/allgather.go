package pmi

import (
	"fmt"
	"math"
	"time"

	"github.com/oriel-rma/oriel/internal/awake"
	"github.com/oriel-rma/oriel/internal/errs"
)

// An allgather takes one round trip:
//
//	cmd=allgather timeout=NANOSECONDS parts=N value=BYTES
//
// is answered by cmd=allgather_result rc=0 parts=N and a line cmd=part value=BYTES for each of the
// first N ranks, or by one line cmd=allgather_result rc=ERROR_CLASS why=BYTES. The first release
// knows nothing of parts, so a line without that word means all ranks.

// SendAllgather asks for an allgather that may take as long as timeout, and for the values of the first parts ranks.
func (c *Conn) SendAllgather(value []byte, parts int, timeout time.Duration) error {
	return c.Send("cmd=allgather timeout=%d parts=%d value=%s", timeout, parts, Encode(value))
}

func (l Line) parts(size int) (int, error) {
	if _, given := l.Lookup("parts"); !given {
		return size, nil
	}
	return l.Int("parts", 0, size)
}

// ReceiveParts reads the values that follow result, a successful allgather_result in a job of that size.
func (c *Conn) ReceiveParts(result Line, size int) ([][]byte, error) {
	parts, err := result.parts(size)
	if err != nil {
		return nil, err
	}
	values := make([][]byte, parts)
	for rank := range values {
		line, err := c.Expect("part")
		if err != nil {
			return nil, err
		}
		if values[rank], err = line.Bytes("value"); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// Refuse answers an allgather with err.
func (c *Conn) Refuse(err error) error {
	_, err = c.Write(errorLine(err))
	return err
}

func errorLine(err error) []byte {
	return fmt.Appendf(nil, "cmd=allgather_result rc=%d why=%s\n", int(errs.ClassOf(err)), Encode([]byte(errs.Detail(err))))
}

// Err is the error that an unsuccessful allgather_result carries.
func (l Line) Err() error {
	class, err := l.Int("rc", int(errs.Buffer), int(errs.ProcFailed))
	if err != nil {
		return err
	}
	why, err := l.Bytes("why")
	if err != nil {
		return err
	}
	return errs.New(errs.Class(class), "%s", why)
}

// Serve takes the allgather request of the rank at c. It answers in the
// background, so that the caller can read on and see the rank die.
func (t *Table) Serve(c *Conn, rank int, request Line) error {
	nanoseconds, err := request.Int("timeout", 1, math.MaxInt)
	if err != nil {
		return err
	}
	value, err := request.Bytes("value")
	if err != nil {
		return err
	}
	parts, err := request.parts(t.size)
	if err != nil {
		return err
	}
	r, err := t.arrive(rank, value, 1)
	if err != nil {
		return c.Refuse(err)
	}
	go func() {
		defer r.unsent.Done()
		timeout := time.Duration(nanoseconds)
		t.await(r, timeout)
		defer awake.AfterFunc(max(timeout, time.Second), func() { _ = c.Close() })()
		_, _ = c.Write(r.reply(parts)) // whoever reads c learns that it broke
	}()
	return nil
}

func (r *round) reply(parts int) []byte {
	if parts == len(r.values) {
		return r.whole()
	}
	return r.encode(parts)
}

func (r *round) encode(parts int) []byte {
	if r.err != nil {
		return errorLine(r.err)
	}
	text := fmt.Appendf(nil, "cmd=allgather_result rc=0 parts=%d\n", parts)
	for _, value := range r.values[:parts] {
		text = fmt.Appendf(text, "cmd=part value=%s\n", Encode(value))
	}
	return text
}
