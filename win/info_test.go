package win_test

import (
	"maps"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/win"
)

func TestInfo(t *testing.T) {
	ranktest.Run(t, 2, onEveryMemory(infoHasDefaults, valuesIgnoreCaseAndSpaces, badValuesAreRefused, noLocksForbidsLocks))
}

var defaultInfo = mpi.Info{
	"no_locks": "false", "same_size": "false", "same_disp_unit": "false", "alloc_shared_noncontig": "false",
	"accumulate_ordering": "rar,raw,war,waw", "accumulate_ops": "same_op_no_op",
}

func infoHasDefaults(r *rank) {
	w := openWithInfo[int64](r, 1, mpi.Info{"colour": "blue"})
	clear(w.Info()) // it is the caller's copy
	assert.Equal(r, defaultInfo, w.Info())
	w.free()
}

func valuesIgnoreCaseAndSpaces(r *rank) {
	w := openWithInfo[int64](r, 1, mpi.Info{
		"no_locks": " TRUE ", "same_size": "True", "same_disp_unit": "true\t", "alloc_shared_noncontig": "tRue",
		"accumulate_ordering": " RAR , waw", "accumulate_ops": "Same_Op",
	})
	want := mpi.Info{
		"no_locks": "true", "same_size": "true", "same_disp_unit": "true", "alloc_shared_noncontig": "true",
		"accumulate_ordering": "rar,waw", "accumulate_ops": "same_op",
	}
	assert.Equal(r, want, w.Info())

	r.ok(w.SetInfo(mpi.Info{"accumulate_ordering": "None", "alloc_shared_noncontig": "false"}))
	maps.Copy(want, mpi.Info{"accumulate_ordering": "none"}) // it is too late to move the parts
	assert.Equal(r, want, w.Info())
	passesRound(w)
	w.free()
}

func badValuesAreRefused(r *rank) {
	w := openWindow[int64](r, 1)
	for key := range defaultInfo {
		for _, value := range []string{"maybe", "", "rar,none"} {
			info := mpi.Info{"accumulate_ops": "same_op"}
			info[key] = value
			r.refused(w.SetInfo(info), mpi.ErrInfoValue, key, `"`+value+`"`, "it takes")
		}
	}
	assert.Equal(r, defaultInfo, w.Info())
	w.free()

	_, err := win.CreateDynamic([]mpi.Info{nil, {"no_locks": "2"}}[r.me], r.world)
	r.refused(err, mpi.ErrInfoValue, "no_locks", `"2"`)
}

func noLocksForbidsLocks(r *rank) {
	w := openWithInfo[int64](r, 1, mpi.Info{"no_locks": "true"})
	r.refused(w.Lock(r.next(), epoch.Shared), mpi.ErrRMASync, "no_locks")
	r.refused(w.LockAll(), mpi.ErrRMASync, "no_locks")
	passesRound(w)
	r.ok(w.SetInfo(mpi.Info{"no_locks": "false"}))
	byLock(r, w.Win, func() { w.store(3, r.next(), 0) })
	w.holds(r.me, 3)
	w.free()
}
