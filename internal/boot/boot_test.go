package boot

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/oriel-rma/oriel/internal/auth"
	"github.com/oriel-rma/oriel/internal/boot/pmi"
	"github.com/oriel-rma/oriel/internal/config"
	"github.com/oriel-rma/oriel/internal/errs"
)

const testTimeout = 20 * time.Second

func TestMain(m *testing.M) {
	if role := os.Getenv("ORIEL_TEST_ROLE"); role != "" {
		if err := actAsRank(role); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	goleak.VerifyTestMain(m)
}

// exchange checks several rounds of Allgather, with values from empty to the longest, and rounds in which one rank wants them.
func exchange(job Job) error {
	for _, length := range []int{0, 1, 100, MaxValue} {
		valueOf := func(rank int) []byte { return bytes.Repeat([]byte{byte(rank + '\n')}, max(length-rank, 0)) }
		values, err := job.Allgather(valueOf(job.Rank()))
		if err != nil {
			return err
		}
		for rank := range job.Size() {
			if !bytes.Equal(values[rank], valueOf(rank)) {
				return fmt.Errorf("rank %d's value came as %q", rank, values[rank])
			}
		}
	}
	for asker := range job.Size() {
		if job.Rank() != asker {
			if err := job.Contribute([]byte{byte(job.Rank())}); err != nil {
				return err
			}
		} else if values, err := job.Allgather([]byte{byte(asker)}); err != nil || int(values[job.Size()-1][0]) != job.Size()-1 {
			return fmt.Errorf("rank %d alone asked, and got %q: %w", asker, values, err)
		}
	}
	secrets, err := job.Allgather(job.Secret())
	if err == nil && (len(job.Secret()) != 32 || !bytes.Equal(secrets[0], job.Secret())) {
		return fmt.Errorf("rank %d has another secret than rank 0", job.Rank())
	}
	return err
}

func eachRank(n int, f func(rank int)) {
	var ranks sync.WaitGroup
	for rank := range n {
		ranks.Go(func() { f(rank) })
	}
	ranks.Wait()
}

func rendezvousConfig(t *testing.T) config.Config {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer l.Close()
	return config.Config{Addr: l.Addr().String(), Token: "token of " + t.Name(), StartTimeout: testTimeout}
}

func joinAll(t *testing.T, n int, join func(place) (Job, error)) []Job {
	jobs, failures := make([]Job, n), make([]error, n)
	eachRank(n, func(rank int) { jobs[rank], failures[rank] = join(place{rank, n}) })
	for rank, job := range jobs {
		require.NoError(t, failures[rank])
		t.Cleanup(func() { assert.NoError(t, job.Close()) })
	}
	return jobs
}

func onEachWay(t *testing.T, test func(t *testing.T, start func(n int) []Job)) {
	t.Run("in process", func(t *testing.T) { test(t, InProcess) })
	t.Run("rendezvous", func(t *testing.T) {
		cfg := rendezvousConfig(t)
		test(t, func(n int) []Job {
			return joinAll(t, n, func(at place) (Job, error) { return joinRendezvous(cfg, at) })
		})
	})
	t.Run("local socket", func(t *testing.T) {
		if !auth.KnowsPeerUser {
			t.Skip("this system can't tell a socket's user")
		}
		t.Setenv("PMIX_NAMESPACE", fmt.Sprint(t.Name(), os.Getpid()))
		test(t, func(n int) []Job {
			return joinAll(t, n, func(at place) (Job, error) { return joinOpenMPI(at, testTimeout) })
		})
	})
}

func TestAllgather(t *testing.T) {
	onEachWay(t, func(t *testing.T, start func(int) []Job) {
		jobs := start(5)
		eachRank(5, func(rank int) { assert.NoError(t, exchange(jobs[rank])) })
		assert.NotEqual(t, jobs[0].Secret(), start(2)[0].Secret(), "each job has its own secret")
	})
}

func TestAllgatherEndsWhenARankGoes(t *testing.T) {
	onEachWay(t, func(t *testing.T, start func(int) []Job) {
		for _, leave := range []func(Job){func(j Job) { j.Abort(3) }, func(j Job) { _ = j.Close() }} {
			for _, leaver := range []int{0, 2} {
				jobs := start(3)
				eachRank(3, func(rank int) {
					if rank == leaver {
						leave(jobs[rank])
						return
					}
					_, err := jobs[rank].Allgather(nil)
					assert.ErrorIs(t, err, errs.ProcFailed)
					assert.ErrorContains(t, err, fmt.Sprint("rank ", leaver))
				})
			}
		}
	})
}

func TestOneRankOfARendezvousReportsAFailure(t *testing.T) {
	for first := range 2 {
		cfg := rendezvousConfig(t)
		jobs := joinAll(t, 3, func(at place) (Job, error) { return joinRendezvous(cfg, at) })
		assert.False(t, jobs[first].Report("first"))
		assert.True(t, jobs[1-first].Report("second"))
		require.NoError(t, jobs[0].Close())
		assert.True(t, jobs[2].Report("after rank 0 has gone"))
	}
	cfg := rendezvousConfig(t)
	jobs := joinAll(t, 2, func(at place) (Job, error) { return joinRendezvous(cfg, at) })
	require.NoError(t, jobs[0].Close())
	assert.False(t, jobs[1].Report("nobody else can"))
}

func TestRendezvousNamesWhoNeverCame(t *testing.T) {
	cfg := rendezvousConfig(t)
	cfg.StartTimeout = 700 * time.Millisecond
	eachRank(2, func(i int) {
		_, err := joinRendezvous(cfg, place{2 * i, 4})
		assert.ErrorContains(t, err, "ranks 1, 3 of 4 did not arrive at start-up within 700ms")
	})
	cfg.StartTimeout = 20 * time.Millisecond
	_, err := joinRendezvous(cfg, place{1, 2})
	assert.ErrorContains(t, err, "rank 0 did not arrive at "+cfg.Addr)
}

func TestRendezvousTurnsOthersAway(t *testing.T) {
	cfg := rendezvousConfig(t)
	var strangers []net.Conn
	intrude := func() {
		wrongToken := cfg
		wrongToken.Token = "a guess"
		_, err := joinRendezvous(wrongToken, place{1, 2})
		assert.ErrorContains(t, err, "another ORIEL_TOKEN")
		_, err = joinRendezvous(cfg, place{1, 3})
		assert.ErrorContains(t, err, "size to be 3, but rank 0 takes it to be 2")
		for i := range 150 { // more than there are places for
			conn, err := net.Dial("tcp", cfg.Addr)
			if !assert.NoError(t, err) {
				return
			}
			strangers = append(strangers, conn)
			if i < 5 {
				_, _ = io.WriteString(conn, strings.Repeat("rubbish\n", 100))
			}
		}
	}
	jobs := joinAll(t, 2, func(at place) (Job, error) {
		if at.rank == 1 {
			intrude()
		}
		return joinRendezvous(cfg, at)
	})
	eachRank(2, func(rank int) { assert.NoError(t, exchange(jobs[rank])) })
	for _, conn := range strangers {
		require.NoError(t, conn.SetDeadline(time.Now().Add(testTimeout)))
		_, err := io.Copy(io.Discard, conn)
		require.NotErrorIs(t, err, os.ErrDeadlineExceeded)
		require.NoError(t, conn.Close())
	}
	again, err := net.Listen("tcp", cfg.Addr)
	require.NoError(t, err, "the port is free once all are in")
	require.NoError(t, again.Close())
}

func TestRendezvousRefusesARankTwice(t *testing.T) {
	h := newHost(3, testTimeout, noListener{})
	_, err := h.register("cmd=hello rank=1 size=3")
	require.NoError(t, err)
	_, err = h.register("cmd=hello rank=1 size=3")
	assert.ErrorContains(t, err, "joined as rank 1 already")
}

// setEnvironment leaves only the given marks of a launcher, for the length of the test.
func setEnvironment(t *testing.T, entries string) {
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		for _, prefix := range []string{"ORIEL_", "PMI", "OMPI_", "SLURM_", "FLUX_", "RANK", "WORLD_SIZE", "MASTER_ADDR", "TORCHELASTIC_"} {
			if strings.HasPrefix(name, prefix) {
				t.Setenv(name, "")
			}
		}
	}
	t.Setenv(joinedVariable, "")
	for entry := range strings.FieldsSeq(entries) {
		name, value, _ := strings.Cut(entry, "=")
		t.Setenv(name, value)
	}
}

func join() (Job, error) {
	cfg, err := config.Load()
	if err != nil {
		return nil, err
	}
	return Join(cfg)
}

func TestJoinWithoutAJob(t *testing.T) {
	const step = "SLURM_JOB_ID=7 SLURM_PROCID=1 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=4 "
	const torch = "RANK=1 WORLD_SIZE=2 MASTER_ADDR=127.0.0.1 "
	for env, want := range map[string]string{
		"":                    "",
		"RANK=captain":        "",
		"RANK=1 WORLD_SIZE=2": "",
		"RANK=0 WORLD_SIZE=1 MASTER_ADDR=127.0.0.1 TORCHELASTIC_RUN_ID=none": "",
		torch + joinedVariable + "=0":                                        "",
		torch:                                                                "MASTER_ADDR started this process as rank 1",
		torch + "TORCHELASTIC_RUN_ID=none":                                   "set ORIEL_ADDR (a HOST:PORT on rank 0's host) and ORIEL_TOKEN",
		torch + "TORCHELASTIC_RUN_ID=none SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1": "torchrun started this process as rank 1",
		"SLURM_JOB_ID=7 SLURM_PROCID=0 SLURM_NTASKS=4":                           "",
		"SLURM_JOB_ID=7 SLURM_PROCID=0 ORIEL_ADDR=127.0.0.1:1":                   "",
		"SLURM_PROCID=0 SLURM_STEP_ID=4294967290 SLURM_STEP_NUM_TASKS=4":         "",
		"SLURM_PROCID=0 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=1 PMIX_RANK=0":      "",
		step + "SLURM_PTY_PORT=1":                                                "",
		step:                                                                     "srun --mpi=pmi2",
		step + "PMIX_RANK=1":                                                     "srun --mpi=pmi2",
		step + "ORIEL_ADDR=127.0.0.1:1":                                          "ORIEL_TOKEN is not set",
		"PMIX_RANK=0":                                                            "only PMIx",
		"PMI_RANK=0 PMI_SIZE=2":                                                  "without PMI_FD",
		"OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=4 OMPI_COMM_WORLD_LOCAL_SIZE=2 PMIX_NAMESPACE=x": "set ORIEL_ADDR",
		"OMPI_COMM_WORLD_RANK=x OMPI_COMM_WORLD_SIZE=4":                                               `OMPI_COMM_WORLD_RANK="x"`,
		"PMI_FD=999 PMI_RANK=0 PMI_SIZE=2":                                                            "PMI_FD=999 is not the launcher's socket",
		"ORIEL_RANK=0":                                                                                "ORIEL_SIZE is not set",
		"ORIEL_SIZE=2":                                                                                "ORIEL_RANK is not set",
		"ORIEL_RANK=0 ORIEL_SIZE=2 ORIEL_ADDR=127.0.0.1:1":                                            "ORIEL_TOKEN is not set",
		"ORIEL_RANK=0 ORIEL_SIZE=2 ORIEL_TOKEN=t":                                                     "ORIEL_ADDR is not set",
		"ORIEL_RANK=2 ORIEL_SIZE=2":                                                                   "rank 2 is outside a job of 2 ranks",
	} {
		t.Run(env, func(t *testing.T) {
			setEnvironment(t, env)
			job, err := join()
			assert.Nil(t, job)
			if want == "" {
				assert.NoError(t, err)
			} else {
				assert.ErrorContains(t, err, want)
			}
		})
	}
}

func TestSlurmGivesRankAndSizeToTheRendezvous(t *testing.T) {
	cfg := rendezvousConfig(t)
	cfg.Rank = config.NoRank
	setEnvironment(t, "SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2 ORIEL_TOKEN=t")
	jobs := joinAll(t, 2, func(at place) (Job, error) {
		if at.rank == 0 {
			return joinRendezvous(cfg, at)
		}
		return Join(cfg)
	})
	assert.Equal(t, 1, jobs[1].Rank())
	assert.Empty(t, os.Getenv("SLURM_PROCID")+os.Getenv("ORIEL_TOKEN"), "children must not see them")
	_, err := Join(cfg)
	assert.ErrorContains(t, err, "only once")
}

type noListener struct{ net.Listener }

func (noListener) Close() error { return nil }

// script is a stream whose other end has said all that it will.
type script struct{ io.Reader }

func (script) Write(p []byte) (int, error)      { return len(p), nil }
func (script) Close() error                     { return nil }
func (script) SetReadDeadline(time.Time) error  { return nil }
func (script) SetWriteDeadline(time.Time) error { return nil }

// FuzzMessages plays the same bytes to rank 0 at a rendezvous, to a caller, and
// to a rank under another launcher.
func FuzzMessages(f *testing.F) {
	f.Add("cmd=hello rank=1 size=2\ncmd=allgather timeout=1000 value=YQ\ncmd=abort exitcode=3\n")
	f.Add("cmd=allgather_result rc=0\ncmd=part value=YQ\ncmd=part value=\n")
	f.Add("cmd=allgather_result rc=29 why=YQ\n")
	f.Add("cmd=response_to_init\ncmd=maxes vallen_max=64\ncmd=my_kvsname kvsname=k\ncmd=barrier_out\n" +
		"cmd=get_result value=e" + pmi.Encode(make([]byte, 32)) + "\ncmd=put_result\ncmd=barrier_out\ncmd=barrier_out\n" +
		"cmd=get_result value=mYQ.\ncmd=get_result value=eYQ\n")
	f.Fuzz(func(t *testing.T, text string) {
		hearing := func() *pmi.Conn { return pmi.NewConn(script{strings.NewReader(text)}) }
		h := newHost(2, testTimeout, noListener{})
		h.serve(hearing())
		require.NoError(t, h.Close())
		require.LessOrEqual(t, len(h.joined), 2)

		second := member{place: place{1, 2}}
		jobs := []Job{newLink(hearing(), second, "rank 0", testTimeout)}
		if job, err := greet(hearing(), second, testTimeout); err == nil {
			jobs = append(jobs, job)
		}
		for _, job := range jobs {
			if values, err := job.Allgather(nil); err == nil {
				require.Len(t, values, 2)
			}
			_ = job.Close()
		}
	})
}
