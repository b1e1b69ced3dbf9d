package pmi

import (
	"bytes"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/internal/errs"
)

// script is a Stream whose other end has said all that it will.
type script struct{ io.Reader }

func (script) Write(p []byte) (int, error)      { return len(p), nil }
func (script) Close() error                     { return nil }
func (script) SetReadDeadline(time.Time) error  { return nil }
func (script) SetWriteDeadline(time.Time) error { return nil }

func hearing(text string) *Conn { return NewConn(script{strings.NewReader(text)}) }

func TestExpect(t *testing.T) {
	line, err := hearing("cmd=get_result  rc=0 msg=success value=a=b \n").Expect("get_result")
	require.NoError(t, err)
	assert.Equal(t, "a=b", line.Get("value"))

	for text, want := range map[string]string{
		"cmd=other\n":                  `got cmd="other" in place of maxes`,
		"cmd=maxes rc=-1 msg=no\n":     `rc="-1" msg="no"`,
		"cmd=maxes":                    "EOF",
		strings.Repeat("x", 2*MaxLine): "longer than 4096 bytes",
	} {
		_, err := hearing(text).Expect("maxes")
		assert.ErrorContains(t, err, want)
	}
}

func TestTimeoutNamesTheAbsent(t *testing.T) {
	table := NewTable(8)
	for _, rank := range []int{2, 3} {
		_, err := table.arrive(rank, nil, 0)
		require.NoError(t, err)
	}
	_, err := table.Gather(0, nil, time.Millisecond)
	assert.ErrorContains(t, err, "ranks 1, 4-7 of 8 did not arrive")
}

func TestValueTooLong(t *testing.T) {
	_, err := NewTable(1).Gather(0, make([]byte, MaxValue+1), 0)
	assert.ErrorIs(t, err, errs.Arg)
}

func FuzzLines(f *testing.F) {
	f.Add([]byte("cmd=allgather timeout=1000 value=YWJj\n"))
	f.Add([]byte("cmd=part value=YQ\ncmd=part value=\n"))
	f.Add(errorLine(errs.New(errs.ProcFailed, "rank 1 left")))
	f.Add([]byte("= == cmd rc=99999999999999999999\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		decoded, err := Line("value=" + Encode(data)).Bytes("value")
		require.NoError(t, err)
		require.True(t, bytes.Equal(data, decoded))

		if parts, err := hearing(string(data)).ReceiveParts("cmd=allgather_result rc=0", 2); err == nil {
			require.Len(t, parts, 2)
		}
		conn, table := hearing(string(data)), NewTable(1)
		for line, err := conn.Receive(); err == nil; line, err = conn.Receive() {
			require.Less(t, len(line), MaxLine)
			require.NotContains(t, line.Cmd(), " ")
			require.Error(t, line.Err())
			_ = table.Serve(conn, 0, line)
		}
	})
}

func TestARankGetsOnlyThePartsThatItAsksFor(t *testing.T) {
	r := &round{values: make([][]byte, 1000)}
	assert.Equal(t, "cmd=allgather_result rc=0 parts=0\n", string(r.reply(0)))
	assert.Equal(t, "cmd=allgather_result rc=0 parts=1\ncmd=part value=\n", string(r.reply(1)))
}
