package proof_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/internal/race"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
)

type verb int64

const (
	read verb = iota
	add
	exchange
	compareSwap
	blindAdd // these two learn nothing
	blindWrite
	numVerbs
)

var verbNames = [numVerbs]string{"read", "add", "exchange", "compare-and-swap", "add without a result", "write"}

// call is one atomic on a register. All fields have one type, so that it can be sent as it is.
type call struct {
	rank, way, verb, operand, comparand, found, start, end int64
}

func (c call) after(value int64) int64 {
	switch verb(c.verb) {
	case add, blindAdd:
		return value + c.operand
	case exchange, blindWrite:
		return c.operand
	case compareSwap:
		if value == c.comparand {
			return c.operand
		}
	}
	return value
}

// history is what all ranks did to one register, which started at 0.
type history struct {
	register *register
	calls    []call
}

func (h *history) check() porcupine.CheckResult {
	operations := make([]porcupine.Operation, len(h.calls))
	for i, c := range h.calls {
		operations[i] = porcupine.Operation{ClientId: int(c.rank), Input: c, Call: c.start, Return: c.end}
	}
	return porcupine.CheckOperationsTimeout(porcupine.Model{
		Init: func() any { return int64(0) },
		Step: func(state, input, _ any) (bool, any) {
			c, value := input.(call), state.(int64)
			return verb(c.verb) >= blindAdd || c.found == value, c.after(value)
		},
	}, operations, 30*time.Second)
}

func (h *history) String() string {
	var b strings.Builder
	fmt.Fprintln(&b, "on", h.register.name)
	for _, c := range h.calls {
		fmt.Fprintf(&b, "%d..%d rank %d by %s: %s %d (if %d) found %d\n", c.start-h.calls[0].start, c.end-h.calls[0].start,
			c.rank, h.register.ways[c.way].name, verbNames[c.verb], c.operand, c.comparand, c.found)
	}
	return b.String()
}

const historyRanks, callsPerRank = 4, 60

func TestAtomicsAreLinearizable(t *testing.T) {
	count := historyRanks * *scale // each rank is the owner in turn
	if race.Enabled {
		count /= 2
	}
	ranktest.Run(t, historyRanks, func(t *ranktest.T, world *mpi.Comm) {
		registers := openRegisters(t, world)
		for seed := *firstSeed; seed < *firstSeed+count; seed++ {
			for _, r := range registers {
				h := &history{register: r}
				h.record(&trial{t, seed, h}, world)
			}
		}
	}, append(jobOptions(), ranktest.Env("ORIEL_CHECK=0"))...) // it mixes ops on one element, which only Oriel allows
}

func (h *history) record(t *trial, world *mpi.Comm) {
	rank, owner, ways := world.Rank(), t.seed%world.Size(), h.register.ways
	random := rand.New(rand.NewPCG(uint64(t.seed), uint64(rank)))
	t.ok(world.Barrier())
	if rank == owner {
		_, err := ways[0].do(call{verb: int64(exchange)}, owner)
		t.ok(err)
	}
	t.ok(world.Barrier())
	mine := make([]call, callsPerRank)
	var guess int64
	for i := range mine {
		if i%10 == 9 {
			t.ok(world.Barrier()) // or else the ranks with the fast engines would be through before the others began
		}
		c := call{rank: int64(rank), way: random.Int64N(int64(len(ways))), verb: random.Int64N(int64(numVerbs))}
		if c.operand, c.comparand = random.Int64N(1<<40), guess; verb(c.verb) == compareSwap && ways[c.way].bulk {
			c.verb = int64(add)
		}
		var err error
		c.start = now()
		c.found, err = ways[c.way].do(c, owner)
		c.end = now()
		t.ok(err)
		mine[i], guess = c, c.after(c.found)
	}
	all := make([]call, world.Size()*len(mine))
	t.ok(world.Gather(mpi.Buf(mine), mpi.Buf(all), owner))
	if rank == owner {
		h.calls = all
		require.Equal(t, porcupine.Ok, h.check())
	}
}

func TestHistoryWithALostAdditionIsRejected(t *testing.T) {
	for found, want := range []porcupine.CheckResult{porcupine.Illegal, porcupine.Ok} {
		h := history{calls: []call{
			{rank: 0, verb: int64(add), operand: 1, found: int64(found), start: 1, end: 3},
			{rank: 1, verb: int64(add), operand: 1, start: 2, end: 4},
		}}
		assert.Equal(t, want, h.check())
	}
}
