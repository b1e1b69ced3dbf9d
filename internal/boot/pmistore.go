package boot

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/oriel-rma/oriel/internal/awake"
	"github.com/oriel-rma/oriel/internal/boot/pmi"
	"github.com/oriel-rma/oriel/internal/errs"
)

// Marks on the pieces of a stored text, which also keep any value from being empty.
const (
	morePieces = "m"
	lastPiece  = "e"
)

// store is a rank under another project's launcher, where all there is is
// PMI-1's key-value store and barrier.
type store struct {
	member
	conn      *pmi.Conn
	timeout   time.Duration
	name      string
	pieceSize int
	round     int
}

func joinStore(conn *pmi.Conn, m member, timeout time.Duration) (Job, error) {
	const (
		longestRequest = 1023
		longestName    = 256
		putOverhead    = 64 // the words of a put, with our longest key
	)
	maxes, err := conn.Call("maxes", "cmd=get_maxes")
	if err != nil {
		return nil, err
	}
	valueMax, err := maxes.Int("vallen_max", 16, math.MaxInt)
	if err != nil {
		return nil, err
	}
	reply, err := conn.Call("my_kvsname", "cmd=get_my_kvsname")
	if err != nil {
		return nil, err
	}
	s := &store{member: m, conn: conn, timeout: timeout, name: reply.Get("kvsname")}
	if s.name == "" || len(s.name) > longestName {
		return nil, fmt.Errorf("%w: the store's name has %d bytes, not 1 to %d", pmi.ErrProtocol, len(s.name), longestName)
	}
	s.pieceSize = min(valueMax-1, longestRequest-putOverhead-len(s.name)) - len(lastPiece)

	text, err := s.broadcast("oriel-secret", pmi.Encode(pmi.NewSecret()))
	if err != nil {
		return nil, err
	}
	if s.secret, err = pmi.Decode(text); err != nil || len(s.secret) != pmi.SecretSize {
		return nil, fmt.Errorf("%w: the job's secret came back damaged", pmi.ErrProtocol)
	}
	return s, nil
}

func (s *store) Allgather(value []byte) ([][]byte, error) { return s.gather(value, true) }

func (s *store) Contribute(value []byte) error {
	_, err := s.gather(value, false)
	return err
}

func (s *store) gather(value []byte, wanted bool) ([][]byte, error) {
	if err := pmi.CheckValue(value); err != nil {
		return nil, err
	}
	values, err := s.allgather(value, wanted)
	if err != nil {
		return nil, pmiError(err, s.timeout)
	}
	return values, nil
}

// allgather has rank 0 collect the values and store them end to end. The others, if they want them,
// then need a round trip for each full line, and not one for each rank.
func (s *store) allgather(value []byte, wanted bool) ([][]byte, error) {
	defer s.limit()()
	s.round++
	key := func(owner any) string { return fmt.Sprintf("oriel-%d-%v", s.round, owner) }
	err := s.put(key(s.rank), pmi.Encode(value))
	if err == nil {
		err = s.barrier()
	}
	var parts []string
	for rank := 0; s.rank == 0 && rank < s.size && err == nil; rank++ {
		var part string
		part, err = s.get(key(rank))
		parts = append(parts, part)
	}
	if err != nil {
		return nil, err
	}
	if !wanted && s.rank != 0 {
		return nil, s.barrier()
	}
	all, err := s.broadcast(key("all"), strings.Join(parts, "."))
	if err != nil {
		return nil, err
	}
	return splitValues(all, s.size)
}

func splitValues(all string, size int) (values [][]byte, err error) {
	parts := strings.Split(all, ".")
	if len(parts) != size {
		return nil, fmt.Errorf("%w: got %d values for %d ranks", pmi.ErrProtocol, len(parts), size)
	}
	values = make([][]byte, size)
	for rank, part := range parts {
		if values[rank], err = pmi.Decode(part); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// broadcast returns rank 0's text.
func (s *store) broadcast(key, text string) (string, error) {
	if s.rank == 0 {
		if err := s.put(key, text); err != nil {
			return "", err
		}
		return text, s.barrier()
	}
	if err := s.barrier(); err != nil {
		return "", err
	}
	return s.get(key)
}

// limit gives the launcher the start timeout for its answers, until stop is called.
func (s *store) limit() (stop func() bool) {
	_ = s.conn.SetReadDeadline(time.Time{}) // if the connection is closed, the next read says so
	return awake.AfterFunc(s.timeout, func() { _ = s.conn.SetReadDeadline(time.Now()) })
}

func (s *store) barrier() error {
	_, err := s.conn.Call("barrier_out", "cmd=barrier_in")
	return err
}

func (s *store) put(key, text string) error {
	for i := 0; ; i++ {
		mark, n := morePieces, s.pieceSize
		if len(text) <= n {
			mark, n = lastPiece, len(text)
		}
		_, err := s.conn.Call("put_result", "cmd=put kvsname=%s key=%s-%d value=%s%s", s.name, key, i, mark, text[:n])
		if err != nil || mark == lastPiece {
			return err
		}
		text = text[n:]
	}
}

func (s *store) get(key string) (string, error) {
	var text strings.Builder
	for i := 0; text.Len() <= 2*pmi.MaxValue*s.size; i++ {
		reply, err := s.conn.Call("get_result", "cmd=get kvsname=%s key=%s-%d", s.name, key, i)
		if err != nil {
			return "", err
		}
		if piece, last := strings.CutPrefix(reply.Get("value"), lastPiece); last {
			return text.String() + piece, nil
		}
		piece, more := strings.CutPrefix(reply.Get("value"), morePieces)
		if !more {
			break
		}
		text.WriteString(piece)
	}
	return "", fmt.Errorf("%w: the value of %s came back damaged", pmi.ErrProtocol, key)
}

func (s *store) Abort(status int) {
	awaitErrorsRead() // on an abort, MPICH's mpiexec drops what it has yet to read
	tell(s.conn, "cmd=abort exitcode=%d", status)
}

func (s *store) Close() error {
	defer s.conn.Close()
	defer s.limit()()
	if _, err := s.conn.Call("finalize_ack", "cmd=finalize"); err != nil {
		return errs.New(errs.Other, "the launcher did not acknowledge the end of this rank: %v", err)
	}
	return nil
}
