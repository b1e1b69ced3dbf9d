//go:build ofi && cgo && linux

package backend_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/backend/internal/engine"
	"github.com/oriel-rma/oriel/backend/internal/fabric"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/mpi/comm"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
)

// Frames stand in for RMA without a word, so only this shows that the other suites test it.
func TestFabricUsesRMAAndOrdersIt(t *testing.T) {
	const size = 8 << 20
	ranktest.Run(t, 2, func(t *ranktest.T, world *mpi.Comm) {
		team, err := (*comm.Comm)(world).Team()
		require.NoError(t, err)
		region, err := team.Allocate(size, 1, nil)
		require.NoError(t, err)
		peer := 1 - team.Rank()
		port := region.Target(peer)
		assert.Equal(t, backend.Fabric, region.Engine(peer))
		if os.Getenv("ORIEL_CHECK") == "" { // or else the checker wraps it
			assert.IsType(t, new(fabric.Port), port.Port)
		}
		mem := make([]byte, size)
		for round := range byte(4) {
			mem[size-1] = round + 1
			data := layout.BytesData(mem)
			_, err = port.Put(engine.Span{Shape: data.Shape}, data)
			require.NoError(t, err)
			require.NoError(t, team.Order(peer))
			last, err := port.Load(size-1, 1)
			require.NoError(t, err)
			assert.EqualValues(t, round+1, last.Lo, "a frame overtook a write")
		}
		require.NoError(t, region.Free())
	}, ranktest.Only(func(m ranktest.Mode) bool {
		return m.Engine == backend.Fabric || m.Hosts > 1 && (fabric.StrictBuild || ranktest.Rig() != "")
	}))
}

// keyBytes is what a remote key adds to the description of a part.
const keyBytes = 24
