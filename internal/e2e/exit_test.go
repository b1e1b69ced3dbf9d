//go:build linux

package e2e

import (
	"fmt"
	"log"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/oriel-rma/oriel/mpi"
	shmem "github.com/oriel-rma/oriel/shmembridge"
)

// globalExit has PE 1 end the job, while PE 3 makes no call and the others would print any error.
func globalExit(args []string) {
	p := mpi.Must(shmem.Open(mpi.Must(mpi.Init())))
	err := p.BarrierAll()
	switch {
	case err != nil:
	case p.MyPE() == 1:
		p.GlobalExit(number(args[0]))
	case p.MyPE() == 3:
		select {}
	default:
		err = p.BarrierAll()
	}
	log.Fatal(err)
}

func TestGlobalExit(t *testing.T) {
	t.Parallel()
	for _, s := range allSetups() {
		inParallel(t, fmt.Sprint(s), func(t *testing.T) {
			j := s.start(t, 4, "global-exit", "0")
			j.succeeds()
			assert.Empty(t, j.String())
		})
	}
	inParallel(t, "copies", func(t *testing.T) {
		j := newJob(t)
		j.spawn([]string{programMarker + "=1", "ORIEL_NP=4", "GOMAXPROCS=1"}, self, "global-exit", "0")
		j.succeeds()
		assert.Empty(t, j.String())
	})
	inParallel(t, "status", func(t *testing.T) {
		j := setup{}.start(t, 4, "global-exit", "5")
		assert.Equal(t, []int{5}, j.wait())
		assert.Equal(t, "rank 1 failed: it called GlobalExit(5)", j.message())
	})
}
