package pmi

import (
	"fmt"
	"math"
	"time"

	"github.com/oriel-rma/oriel/internal/errs"
)

// An allgather takes one round trip:
//
//	cmd=allgather timeout=NANOSECONDS value=BYTES
//
// is answered by cmd=allgather_result rc=0 and a line cmd=part value=BYTES for
// each rank, or by one line cmd=allgather_result rc=ERROR_CLASS why=BYTES.

// SendAllgather asks for an allgather that may take as long as timeout.
func (c *Conn) SendAllgather(value []byte, timeout time.Duration) error {
	return c.Send("cmd=allgather timeout=%d value=%s", timeout, Encode(value))
}

// ReceiveParts reads the values that follow a successful allgather_result.
func (c *Conn) ReceiveParts(size int) ([][]byte, error) {
	values := make([][]byte, size)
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
	r, err := t.arrive(rank, value, 1)
	if err != nil {
		return c.Refuse(err)
	}
	go func() {
		defer r.unsent.Done()
		timeout := time.Duration(nanoseconds)
		t.await(r, timeout)
		stuck := time.AfterFunc(max(timeout, time.Second), func() { _ = c.Close() })
		defer stuck.Stop()
		_, _ = c.Write(r.reply()) // whoever reads c learns that it broke
	}()
	return nil
}

func (r *round) encode() []byte {
	if r.err != nil {
		return errorLine(r.err)
	}
	text := []byte("cmd=allgather_result rc=0\n")
	for _, value := range r.values {
		text = fmt.Appendf(text, "cmd=part value=%s\n", Encode(value))
	}
	return text
}
