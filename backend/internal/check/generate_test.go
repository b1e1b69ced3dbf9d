package check_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/oriel-rma/oriel/internal/race"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/win"
)

type stepKind int

const (
	putStep stepKind = iota
	getStep
	addStep
	loadStep
	storeStep
	flushStep
	messageStep
	flagStep
	bcastStep
	barrierStep
)

// step is an access by rank to a word of peer's, rank's flush of peer, or a synchronisation from rank to peer.
type step struct {
	kind             stepKind
	rank, peer, word int
}

func (s step) accesses() bool { return s.kind <= storeStep }
func (s step) writes() bool   { return s.kind != getStep && s.kind != loadStep }

func (s step) conflictsWith(o step) bool {
	return s.accesses() && o.accesses() && s.peer == o.peer && s.word == o.word && (s.writes() || o.writes()) && (s.kind != addStep || o.kind != addStep)
}

// script is the steps of all ranks, in an order in which they could run.
type script []step

// informed is the oracle. It follows the news that step i is complete through the steps before j, and says whether it has reached j's rank.
// Steps from completeAtOnce on need no flush. By the rules an accumulate needs one, but the checker can't tell if that is missing.
func (s script) informed(i, j int, completeAtOnce stepKind) bool {
	var knows [ranks]bool
	knows[s[i].rank] = s[i].kind >= completeAtOnce
	for _, next := range s[i+1 : j] {
		switch next.kind {
		case flushStep:
			knows[next.rank] = knows[next.rank] || next.rank == s[i].rank && next.peer == s[i].peer
		case messageStep, flagStep:
			knows[next.peer] = knows[next.peer] || knows[next.rank]
		case bcastStep, barrierStep:
			if knows[next.rank] || next.kind == barrierStep && slices.Contains(knows[:], true) {
				knows = [ranks]bool{true, true, true}
			}
		}
	}
	return knows[s[j].rank]
}

// rival is an earlier step that races with step j, or -1.
func (s script) rival(j int) int {
	for i := range j {
		if s[i].conflictsWith(s[j]) && !s.informed(i, j, loadStep) {
			return i
		}
	}
	return -1
}

// races reports whether s has a race that is within reach, and whether it has one between two operations.
func (s script) races() (some, ofOperations bool) {
	for j := range s {
		for i := range j {
			if s[i].conflictsWith(s[j]) && !s.informed(i, j, addStep) {
				some, ofOperations = true, ofOperations || s[i].kind < loadStep && s[j].kind < loadStep
			}
		}
	}
	return some, ofOperations
}

// generate returns a script that has no race: before each access it puts the flushes and synchronisations that this needs.
func generate(random *rand.Rand) (s script) {
	flags := 0
	for range 16 {
		next := step{stepKind(random.IntN(int(storeStep) + 1)), random.IntN(ranks), 1 + random.IntN(ranks-1), random.IntN(2)}
		if next.kind >= loadStep {
			next.rank = next.peer
		}
		for {
			i := append(s, next).rival(len(s))
			if i < 0 {
				break
			}
			if s[i].kind < loadStep {
				s = append(s, step{flushStep, s[i].rank, s[i].peer, 0})
			}
			if s[i].rank == next.rank {
				continue
			}
			edge := step{messageStep + stepKind(random.IntN(4)), s[i].rank, next.rank, flagWord + flags}
			if edge.kind == flagStep && edge.word >= trialWords {
				edge.kind = messageStep
			} else if edge.kind == flagStep {
				flags++
			}
			s = append(s, edge)
		}
		s = append(s, next)
	}
	return s
}

// without returns s less one flush or synchronisation that it needs, or nil. Without the detector the race has to be one of operations.
func (s script) without(random *rand.Rand) (racy script, plain bool) {
	for _, i := range random.Perm(len(s)) {
		racy = slices.Delete(slices.Clone(s), i, i+1)
		if some, ofOperations := racy.races(); !s[i].accesses() && (ofOperations || some && race.Enabled) {
			return racy, !ofOperations
		}
	}
	return nil, false
}

func (s script) run(t *trial) {
	t.do(t.LockAll())
	for _, next := range s {
		a, at := actors{from: next.rank, to: next.peer}, t.at(next.word)
		switch mine, theirs := t.rank == next.rank, t.rank == next.peer; {
		case next.kind == barrierStep:
			t.do(t.world.Barrier())
		case next.kind == bcastStep:
			t.do(t.world.Bcast(values(0), next.rank))
		case next.kind == messageStep && theirs:
			receive(t, a)
		case next.kind == flagStep && theirs:
			t.poll(t.rank, next.word, 1)
		case !mine:
		case next.kind == messageStep:
			send(t, a)
		case next.kind == flagStep:
			t.do(win.Store(t.Win, int64(1), next.peer, at))
		case next.kind == flushStep:
			t.do(t.Flush(next.peer))
		case next.kind == putStep:
			t.do(t.Put(values(1), next.peer, at))
		case next.kind == getStep:
			t.do(t.Get(values(0), next.peer, at))
		case next.kind == addStep:
			t.do(t.Accumulate(values(1), next.peer, at, mpi.Sum))
		case next.kind == loadStep:
			load(&t.mem[next.word])
		case next.kind == storeStep:
			t.mem[next.word] = 1
		}
	}
	t.do(t.UnlockAll())
}

func TestGeneratedProgramsRaceOnlyWithoutANeededSynchronisation(t *testing.T) {
	var pairs []pair
	for seed := range programs {
		random := rand.New(rand.NewPCG(uint64(seed), 0))
		clean := generate(random)
		racy, plain := clean.without(random)
		pairs = append(pairs, pair{name: fmt.Sprint("seed ", seed), plain: plain, clean: racy == nil, body: func(t *trial) { either(t, racy, clean).run(t) }})
	}
	ranktest.Each(t, ranks, func(t *testing.T, mode ranktest.Mode) {
		requireFound(t, pairs, verdicts(t, mode, pairs, 1), 1, 0.95)
	}, ranktest.Only(eachWayToTalk))
}
