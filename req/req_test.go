package req_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/req"
	"github.com/oriel-rma/oriel/win"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// completion is a function of the package, repeated until it reports something. It returns what that was.
type completion func(rs []req.Request) (indices []int, err error)

var (
	oneAtATime = map[string]completion{
		"Waitany": func(rs []req.Request) ([]int, error) {
			index, err := req.Waitany(rs)
			return []int{index}, err
		},
		"Testany": func(rs []req.Request) ([]int, error) {
			for {
				if index, done, err := req.Testany(rs); done {
					return []int{index}, err
				}
			}
		},
	}
	allThatAreReady = map[string]completion{
		"Waitsome": req.Waitsome,
		"Testsome": func(rs []req.Request) ([]int, error) {
			for {
				if indices, err := req.Testsome(rs); indices == nil || len(indices) > 0 {
					return indices, err
				}
			}
		},
	}
)

func testallUntilDone(rs []req.Request) error {
	for {
		if done, err := req.Testall(rs); done {
			return err
		}
	}
}

func active(rs []req.Request) (indices []int) {
	for i := range rs {
		if rs[i].Active() {
			indices = append(indices, i)
		}
	}
	return indices
}

func isDone(r *req.Request) bool {
	select {
	case <-r.Done():
		return true
	default:
		return false
	}
}

func assertNoneActive(t assert.TestingT, rs []req.Request) {
	assert.Empty(t, active(rs))
	assert.NoError(t, req.Waitall(rs))
	assert.True(t, mpi.Must(req.Testall(rs)))
	for name, complete := range oneAtATime {
		assert.Equal(t, []int{-1}, mpi.Must(complete(rs)), name)
	}
	for name, complete := range allThatAreReady {
		assert.Nil(t, mpi.Must(complete(rs)), name)
	}
	for i := range rs {
		assert.True(t, isDone(&rs[i]))
		assert.True(t, mpi.Must(rs[i].Test()))
		assert.NoError(t, rs[i].Wait())
	}
}

func TestNullRequests(t *testing.T) {
	assertNoneActive(t, nil)
	assertNoneActive(t, make([]req.Request, 3))
	assert.Zero(t, new(req.Request).Status())
}

func TestNilRequestIsNull(t *testing.T) {
	var r *req.Request
	assert.NoError(t, r.Wait())
	assert.True(t, mpi.Must(r.Test()))
	assert.False(t, r.Active())
	assert.True(t, isDone(r))
	assert.Zero(t, r.Status())
}

func TestRequests(t *testing.T) {
	ranktest.Run(t, 2, func(t *ranktest.T, world *mpi.Comm) {
		procNullIsActive(t, world)
		getsAreReportedOnce(t, world)
		otherRequestsTakeAContext(t, world)
		for _, run := range []func(*ranktest.T, sender){
			pendingRequestsStayActive, onlyWhatIsReadyIsReported, doneClosesWithNoCall, errorsAreReportedOnce, oneCopyIsWaitedOn,
			aWaitThatIsGivenUpCanBeResumed, cancelWithdrawsOnlyAnUnmatchedReceive,
		} {
			if s := (sender{t, world}); world.Rank() == 0 {
				run(t, s)
				s.send(stop)
			} else {
				s.serve()
			}
		}
	})
}

func procNullIsActive(t *ranktest.T, world *mpi.Comm) {
	w, data := mpi.Must(win.Allocate(0, 1, nil, world)), mpi.Buf([]int32{1})
	born := func() []req.Request {
		return []req.Request{
			{}, mpi.Must(w.Rput(data, mpi.ProcNull, 0)), {}, mpi.Must(w.Rget(data, mpi.ProcNull, 0)),
			mpi.Must(w.Raccumulate(data, mpi.ProcNull, 0, mpi.Sum)), mpi.Must(world.Irecv(data, mpi.ProcNull, 0)),
		}
	}
	want := []int{1, 3, 4, 5}
	for name, complete := range oneAtATime {
		rs := born()
		for _, i := range want {
			assert.True(t, isDone(&rs[i]) && rs[i].Active(), "Done reports nothing")
			assert.Equal(t, []int{i}, mpi.Must(complete(rs)), name)
		}
		assertNoneActive(t, rs)
	}
	for name, complete := range allThatAreReady {
		rs := born()
		assert.Equal(t, want, mpi.Must(complete(rs)), name)
		assertNoneActive(t, rs)
	}
	require.NoError(t, w.Free())
}

func getsAreReportedOnce(t *ranktest.T, world *mpi.Comm) {
	values := []int{10, 11, 12, 13, 14, 15, 16, 17}
	w := mpi.Must(win.Create(mpi.Buf(values), 8, nil, world))
	require.NoError(t, w.LockAll())
	for _, completions := range []map[string]completion{oneAtATime, allThatAreReady} {
		for name, complete := range completions {
			got, rs := make([]int, len(values)), make([]req.Request, len(values))
			for i := range rs {
				rs[i] = mpi.Must(w.Rget(mpi.Val(&got[i]), i%2, i))
			}
			var reported []int
			for len(reported) < len(rs) {
				for _, i := range mpi.Must(complete(rs)) {
					assert.Equal(t, values[i], got[i], name)
					reported = append(reported, i)
				}
			}
			assert.ElementsMatch(t, []int{0, 1, 2, 3, 4, 5, 6, 7}, reported, name)
			assertNoneActive(t, rs)
		}
	}
	require.NoError(t, w.UnlockAll())
	require.NoError(t, w.Free())
}

// sender is rank 1, which sends rank 0 a message when told to. So rank 0 decides when each receive completes.
type sender struct {
	t     *ranktest.T
	world *mpi.Comm
}

const stop = -1

func (s sender) serve() {
	for tag := 0; ; {
		mpi.Must(s.world.Recv(mpi.Val(&tag), 0, 0))
		if tag == stop {
			return
		}
		require.NoError(s.t, s.world.Send(mpi.Val(new(100+tag)), 0, tag))
	}
}

func (s sender) send(tags ...int) {
	for _, tag := range tags {
		require.NoError(s.t, s.world.Send(mpi.Val(&tag), 1, 0))
	}
}

// receives starts one for each tag below n.
func (s sender) receives(n int) ([]req.Request, []int) {
	rs, values := make([]req.Request, n), make([]int, n)
	for tag := range rs {
		rs[tag] = mpi.Must(s.world.Irecv(mpi.Val(&values[tag]), 1, tag))
	}
	return rs, values
}

func pendingRequestsStayActive(t *ranktest.T, s sender) {
	for _, completeAll := range []func([]req.Request) error{req.Waitall, testallUntilDone} {
		rs, values := s.receives(2)
		assert.False(t, mpi.Must(rs[0].Test()))
		assert.Equal(t, []int{}, mpi.Must(req.Testsome(rs)))
		index, done, err := req.Testany(rs)
		assert.Equal(t, []any{-1, false, nil}, []any{index, done, err})

		s.send(0)
		<-rs[0].Done()
		assert.False(t, mpi.Must(req.Testall(rs)))
		assert.Equal(t, []int{0, 1}, active(rs), "Testall completes all or none")

		s.send(1)
		require.NoError(t, completeAll(rs))
		assert.Equal(t, []int{100, 101}, values)
		assertNoneActive(t, rs)
		assert.Equal(t, req.Status{Source: 1, Tag: 1, Bytes: 8}, rs[1].Status())
	}
}

func onlyWhatIsReadyIsReported(t *ranktest.T, s sender) {
	for name, complete := range oneAtATime {
		rs, values := s.receives(3)
		for _, tag := range []int{2, 0, 1} {
			s.send(tag)
			assert.Equal(t, []int{tag}, mpi.Must(complete(rs)), name)
			assert.Equal(t, 100+tag, values[tag])
		}
	}
	for name, complete := range allThatAreReady {
		rs, _ := s.receives(4)
		s.send(3, 1)
		<-rs[1].Done() // messages keep their order, so 3 is in too
		assert.Equal(t, []int{1, 3}, mpi.Must(complete(rs)), name)
		for _, tag := range []int{2, 0} {
			s.send(tag)
			assert.Equal(t, []int{tag}, mpi.Must(complete(rs)), name)
		}
	}
}

func doneClosesWithNoCall(t *ranktest.T, s sender) {
	rs, values := s.receives(1)
	done := rs[0].Done()
	assert.False(t, isDone(&rs[0]))
	s.send(0)
	<-done
	assert.True(t, rs[0].Active())
	assert.True(t, mpi.Must(rs[0].Test()))
	assert.Equal(t, 100, values[0])
	assertNoneActive(t, rs)
}

func errorsAreReportedOnce(t *ranktest.T, s sender) {
	for name, completeAll := range map[string]func([]req.Request) error{"req.Waitall": req.Waitall, "req.Testall": testallUntilDone} {
		rs, values := s.receives(2)
		rs = append([]req.Request{mpi.Must(s.world.Irecv(mpi.Val(new(byte)), 1, 2))}, rs...)
		s.send(2, 1, 0)
		err := completeAll(rs)
		assert.ErrorIs(t, err, mpi.ErrTruncate)
		assert.ErrorContains(t, err, name)
		assert.Equal(t, []int{100, 101}, values, "the others are completed all the same")
		assertNoneActive(t, rs)
	}
	for _, completions := range []map[string]completion{oneAtATime, allThatAreReady} {
		for name, complete := range completions {
			rs := []req.Request{{}, mpi.Must(s.world.Irecv(mpi.Val(new(byte)), 1, 2))}
			s.send(2)
			indices, err := complete(rs)
			assert.Equal(t, []int{1}, indices, name)
			assert.ErrorIs(t, err, mpi.ErrTruncate, name)
			assertNoneActive(t, rs)
		}
	}
}

func oneCopyIsWaitedOn(t *ranktest.T, s sender) {
	rs, values := s.receives(1)
	duplicate := rs[0]
	s.send(0)
	require.NoError(t, duplicate.Wait())
	assert.Equal(t, 100, values[0])
	assert.False(t, duplicate.Active())
}
