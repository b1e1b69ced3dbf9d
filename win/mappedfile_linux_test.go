package win_test

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/internal/race"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/win"
)

const mappedSize, mappedAt = 1 << 20, 64 << 10

// mapFile maps a file of zeros read-only, or maps it and then truncates it.
func mapFile(truncated bool) []byte {
	f := mpi.Must(os.CreateTemp("", "oriel-test-"))
	defer f.Close()
	protection := map[bool]int{false: unix.PROT_READ, true: unix.PROT_READ | unix.PROT_WRITE}[truncated]
	err := cmp.Or(os.Remove(f.Name()), f.Truncate(mappedSize))
	mem := mpi.Must(unix.Mmap(int(f.Fd()), 0, mappedSize, protection, unix.MAP_SHARED))
	if truncated {
		err = cmp.Or(err, f.Truncate(0))
	}
	return mpi.Must(mem, err)
}

func TestReadOnlyWindowsCanBeRead(t *testing.T) {
	ranktest.Run(t, 2, once(func(r *rank) {
		w, got := mpi.Must(win.Create(mpi.Buf(mapFile(false)), 1, nil, r.world)), []int64{1, 2, 3}
		byFence(r, w, func() {
			r.ok(w.Get(mpi.Buf(got[:2]), r.next(), 0), w.FetchAndOp(mpi.Buffer{}, mpi.Val(&got[2]), r.next(), 0, mpi.NoOp))
		})
		assert.Equal(r, []int64{0, 0, 0}, got)
		r.ok(w.Free())
	}))
}

func TestInaccessibleWindowsEndTheJobWithAShortError(t *testing.T) {
	skipIfChecking(t, "reads a window itself")
	put := func(size int) func(*win.Win, int) error {
		return func(w *win.Win, disp int) error { return w.Put(mpi.Buf(make([]byte, size)), 1, disp) }
	}
	get := func(size int) func(*win.Win, int) error {
		return func(w *win.Win, disp int) error { return w.Get(mpi.Buf(make([]byte, size)), 1, disp) }
	}
	sum := func(count int) func(*win.Win, int) error {
		return func(w *win.Win, disp int) error { return w.Accumulate(mpi.Buf(make([]int64, count)), 1, disp, mpi.Sum) }
	}
	scattered := func(w *win.Win, disp int) (err error) { // The get maps the memory, so that Direct can batch the rest.
		err = get(8)(w, disp)
		for i := 1; i < 10; i++ {
			err = cmp.Or(err, sum(1)(w, disp+i*4096))
		}
		return err
	}
	for name, c := range map[string]struct {
		access             func(w *win.Win, disp int) error
		origin             int
		truncated, dynamic bool
		byRMA              bool
	}{
		"put":                 {access: put(8)},
		"large put":           {access: put(mappedSize / 2), dynamic: true},
		"put to oneself":      {access: put(8), origin: 1},
		"atomic":              {access: sum(1)},
		"scattered atomics":   {access: scattered},
		"accumulate":          {access: sum(100)},
		"truncated get":       {access: get(100), truncated: true},
		"truncated large get": {access: get(mappedSize / 2), truncated: true, byRMA: true},
	} {
		t.Run(name, func(t *testing.T) {
			if race.Enabled && strings.Contains(name, "atomic") {
				t.Skip("the race detector makes atomics in C, where Go can't recover from a signal")
			}
			if c.truncated && os.Getenv("ORIEL_TEST_EXEC") != "" {
				t.Skip("an emulator does not pass on the address of a SIGBUS")
			}
			ranktest.Each(t, 2, func(t *testing.T, mode ranktest.Mode) {
				want := fmt.Sprintf(`(from|to|by) rank %d .*reached (byte \d+|address 0x\w+) of rank 1's window from \S*mappedfile_linux_test.go:\d+; .*read-only`, c.origin)
				var options []ranktest.Option
				if c.byRMA && mode.Engine == backend.Fabric { // The fault is then the provider's, which may tell nobody.
					if os.Getenv("FI_PROVIDER") != "tcp" {
						t.Skip("other software providers copy the bytes in C, where Go can't recover from a signal")
					}
					want += "|the link to rank [01] on libfabric"
					options = append(options, ranktest.Env("ORIEL_PEER_TIMEOUT=2s"))
				}
				result := ranktest.Job(t, mode, 2, func(world *mpi.Comm) (err error) {
					var w *win.Win
					mem, disp, rank := mpi.Buf(mapFile(c.truncated)), mappedAt, world.Rank()
					if c.dynamic {
						w, disp = mpi.Must(win.CreateDynamic(nil, world)), disp+mpi.Must(mpi.BcastValue(world, mpi.Address(mem), 1))
						err = w.Attach(mem)
					} else {
						w = mpi.Must(win.Create(mem, 1, nil, world))
					}
					if err = cmp.Or(err, w.Fence()); err == nil && rank == c.origin {
						err = c.access(w, disp)
					}
					if err = cmp.Or(err, w.Fence(), world.Barrier()); err == nil {
						fmt.Println("nothing failed")
					}
					return err
				}, options...)
				message := strings.TrimSpace(result.Output)
				if !mode.Processes {
					require.Error(t, result.Err)
					message = result.Err.Error()
				}
				assert.Equal(t, mode.Processes, result.Status == 1)
				assert.NotContains(t, message, "\n")
				assert.Regexp(t, want, message)
			})
		})
	}
}
