package backend_test

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/win"
)

var errOnPurpose = errors.New("this rank fails on purpose")

// notes is a folder through which the ranks of a failed job, which can't communicate, speak to each other and to the test.
type notes string

const notesVariable = "ORIEL_TEST_NOTES"

func (n notes) write(name, text string) {
	path := filepath.Join(string(n), name)
	if err := cmp.Or(os.WriteFile(path+".new", []byte(text), 0o600), os.Rename(path+".new", path)); err != nil {
		panic(err)
	}
}

func (n notes) read(name string) string {
	text, _ := os.ReadFile(filepath.Join(string(n), name)) // a note that is missing is empty
	return string(text)
}

// await needs no deadline of its own, because the job has one.
func (n notes) await(name string) {
	for n.read(name) == "" {
		time.Sleep(100 * time.Microsecond)
	}
}

// writeClass notes whether err is ErrProcFailed.
func (n notes) writeClass(name string, err error) {
	if errors.Is(err, mpi.ErrProcFailed) {
		err = mpi.ErrProcFailed
	}
	n.write(name, fmt.Sprint(err))
}

// runFailingJob runs a job in which one rank returns errOnPurpose, and requires that another notes ErrProcFailed as its "error".
func runFailingJob(t *testing.T, ranks int, body func(world *mpi.Comm, n notes) error) {
	ranktest.Each(t, ranks, func(t *testing.T, mode ranktest.Mode) {
		n := notes(os.Getenv(notesVariable))
		if n == "" {
			n = notes(t.TempDir())
		}
		result := ranktest.Job(t, mode, ranks, func(world *mpi.Comm) error { return body(world, n) },
			ranktest.Env(notesVariable+"="+string(n)), ranktest.Deadline(20*time.Second))
		if mode.Processes {
			assert.Contains(t, result.Output, errOnPurpose.Error())
		} else {
			assert.ErrorIs(t, result.Err, errOnPurpose)
		}
		require.Equal(t, mpi.ErrProcFailed.Error(), n.read("error"), "%s", result.Output)
	})
}

// A passiveLoop is what an origin does to a target in each round, after a LockAll if underLockAll is set.
type passiveLoop struct {
	underLockAll bool
	round        func(w *win.Win, value mpi.Buffer, target, disp int) error
}

var passiveLoops = map[string]passiveLoop{
	"LockGetUnlock": {false, func(w *win.Win, value mpi.Buffer, target, disp int) error {
		if err := w.Lock(target, epoch.Shared); err != nil {
			return err
		}
		return cmp.Or(w.Get(value, target, disp), w.Unlock(target))
	}},
	"LockAll": {false, func(w *win.Win, _ mpi.Buffer, _, _ int) error { return cmp.Or(w.LockAll(), w.UnlockAll()) }},
	"PutFlush": {true, func(w *win.Win, value mpi.Buffer, target, disp int) error {
		return cmp.Or(w.Put(value, target, disp), w.Flush(target))
	}},
	"Flush":      {true, func(w *win.Win, _ mpi.Buffer, target, _ int) error { return w.Flush(target) }},
	"FlushLocal": {true, func(w *win.Win, _ mpi.Buffer, target, _ int) error { return w.FlushLocal(target) }},
}

func (l passiveLoop) begin(w *win.Win) error {
	if l.underLockAll {
		return w.LockAll()
	}
	return nil
}

// None of these loops has to wait for the rank that fails, so only its calls can tell it.
func TestLoopsEndInAFailedJob(t *testing.T) {
	for name, loop := range passiveLoops {
		t.Run(name, func(t *testing.T) {
			runFailingJob(t, 2, func(world *mpi.Comm, n notes) error {
				w := mpi.Must(win.Allocate(8, 1, nil, world))
				if world.Rank() == 1 {
					n.await("looping")
					return errOnPurpose
				}
				var value int64
				err := loop.begin(w)
				for round := 0; err == nil; round++ {
					if err = loop.round(w, mpi.Val(&value), 1, 0); round == 5 { // by now there is a lease, if any
						n.write("looping", "yes")
					}
				}
				n.writeClass("error", err)
				return err
			})
		})
	}
}

// Rank 2 fails while rank 0 is in Free, which then gives up its memory though rank 1 is still using it.
func TestWindowFreedByAFailureIsNotTheOriginsFault(t *testing.T) {
	flavors := map[string]func(world *mpi.Comm, mem mpi.Buffer) (w *win.Win, disp int){
		"Create": func(world *mpi.Comm, mem mpi.Buffer) (*win.Win, int) {
			return mpi.Must(win.Create(mem, 1, nil, world)), 0
		},
		"Dynamic": func(world *mpi.Comm, mem mpi.Buffer) (*win.Win, int) {
			w := mpi.Must(win.CreateDynamic(nil, world))
			if err := w.Attach(mem); err != nil {
				panic(err)
			}
			return w, mpi.Must(mpi.BcastValue(world, mpi.Address(mem), 0))
		},
	}
	for flavor, open := range flavors {
		for _, name := range []string{"LockGetUnlock", "PutFlush"} {
			loop := passiveLoops[name]
			t.Run(flavor+name, func(t *testing.T) {
				runFailingJob(t, 3, func(world *mpi.Comm, n notes) error {
					w, disp := open(world, mpi.Buf(make([]int64, 1)))
					switch world.Rank() {
					case 0:
						err := w.Free()
						n.write("freed", "yes")
						n.await("error") // rank 0 goes on serving meanwhile
						return err
					case 1:
						err := loop.begin(w)
						n.write("begun", "yes")
						n.await("freed")
						for err == nil {
							err = loop.round(w, mpi.Val(new(int64)), 0, disp)
						}
						n.writeClass("error", err)
						return err
					}
					n.await("begun")
					return errOnPurpose
				})
			})
		}
	}
}
