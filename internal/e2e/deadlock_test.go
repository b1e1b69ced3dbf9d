//go:build linux

package e2e

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/mpi"
)

// awaitTimer has both ranks wait for a message, which a timer sends once the file args[0] exists.
func awaitTimer(args []string) {
	body := func(world *mpi.Comm) error {
		var look func()
		sent := make(chan error, 1)
		look = func() {
			if _, err := os.Stat(args[0]); err != nil {
				time.AfterFunc(time.Second, look)
			} else {
				sent <- world.Send(mpi.Buffer{}, 1-world.Rank(), 0)
			}
		}
		look()
		_, err := world.Recv(mpi.Buffer{}, 1-world.Rank(), 0)
		return errors.Join(err, <-sent)
	}
	if len(args) == 1 {
		mpi.Main(body)
	} else if err := mpi.Run(2, body); err != nil {
		panic(err)
	}
}

// No search can see whether a timer is pending, so the report must not end a program that sets one.
func TestDeadlockIsReportedAndATimerMayStillEndIt(t *testing.T) {
	t.Parallel()
	check := func(t *testing.T, s setup, processes int, args ...string) {
		file := filepath.Join(t.TempDir(), "go on")
		j := s.start(t, processes, append([]string{"await-timer", file}, args...)...)
		j.await(2, `\s*rank [01]: blocked in mpi.Recv at \S*deadlock_test.go:\d+: waits for a message, from rank [01]`)
		require.NoError(t, os.WriteFile(file, nil, 0o600))
		for _, status := range j.wait() {
			assert.Zero(t, status, "%s", j)
		}
		assert.Len(t, j.lines("oriel: deadlock: every goroutine of every rank waits.*"), 1, "%s", j)
		assert.Len(t, j.lines(`\s*The job goes on waiting, because \S+awaitTimer\S* may have set a timer.*`), 1, "%s", j)
	}
	for _, s := range placements(true) {
		inParallel(t, s.String(), func(t *testing.T) { check(t, s, 2) })
	}
	inParallel(t, "Run", func(t *testing.T) { check(t, setup{}, 1, "as goroutines") })
}
