package check

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/oriel-rma/oriel/backend/internal/shm"
	"github.com/oriel-rma/oriel/internal/caller"
	"github.com/oriel-rma/oriel/internal/kernel"
)

func fullQuery() *query {
	r := record{
		access: access{By: call{caller.Site{Call: "win.Put", Place: "main.go:3"}, 1}, Mode: atomicWrite, Runs: []run{{0, 8}, {1 << 40, 1<<40 + 8}}},
		kind:   kernel.Int64, issued: stamp{clock{1, 2, 3}, 1, 9}, done: 10, port: 11, active: true, releases: true,
	}
	return &query{
		id: 1, window: 2, records: []record{r, r}, reads: []run{{3, 4}}, maps: true, clock: clock{5}, give: sharedUnlocks, take: everyUnlockAll,
		transfer: &transfer{runs: []run{{8, 10}}, op: kernel.Sum, kind: kernel.Int16, compare: 6, operand: []byte{7, 8}, fetches: true},
		message:  &envelope{1 << 63, 2, 3}, wantsCurrent: true, wantsPart: true,
	}
}

func TestNotesAreReadAsTheyWereWritten(t *testing.T) {
	q, _, err := decodeNote(encodeNote(fullQuery(), nil), 3)
	require.NoError(t, err)
	assert.Equal(t, fullQuery(), q)

	sent := &answer{id: 1, clock: clock{2, 3}, mappers: []int{2}, report: "a race", data: []byte{4}, missing: true}
	sent.part = &part{location: shm.Location{Chunk: shm.ChunkID{Start: 5, Size: 6, Owner: 7}, Offset: 8}, window: 9, base: 10, unlocks: noUnlocks}
	_, a, err := decodeNote(encodeNote(nil, sent), 3)
	require.NoError(t, err)
	assert.Equal(t, sent, a)
}

func TestDamagedNotesAreRefusedOrHarmless(t *testing.T) {
	whole := encodeNote(fullQuery(), nil)
	for length := range whole {
		_, _, err := decodeNote(whole[:length], 3)
		require.Error(t, err, length)
	}
	backwards := fullQuery()
	backwards.records[0].Runs = []run{{8, 16}, {0, 4}}
	_, _, err := decodeNote(encodeNote(backwards, nil), 3)
	require.Error(t, err)
	rapid.Check(t, func(t *rapid.T) {
		note := encodeNote(fullQuery(), nil)
		note[rapid.IntRange(0, len(note)-1).Draw(t, "at")] = rapid.Byte().Draw(t, "byte")
		if q, _, err := decodeNote(note, 3); err == nil {
			for _, r := range q.records {
				require.True(t, r.Mode < modes && len(r.Runs) > 0 && r.issued.Rank < 3)
				newLedger(nil, 0, 3).enter(&part{}, &r)
			}
		}
	})
}
