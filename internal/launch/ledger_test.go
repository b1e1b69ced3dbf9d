package launch

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestRanksThatBlameEachOtherLostContact(t *testing.T) {
	l := newLedger(2)
	for rank := range 2 {
		l.blamed(rank, 1-rank)
		l.exited(rank, exit{code: 1})
	}
	assert.Equal(t, verdict{1, "rank 0 stopped answering rank 1"}, l.verdict(0))
}

func TestFirstRefusalOutranksItsEffects(t *testing.T) {
	for first, want := range map[exit]string{
		{code: 1}:                 "rank 1 has no network",
		{signal: syscall.SIGKILL}: "rank 0 was killed by " + signalName(syscall.SIGKILL),
	} {
		l := newLedger(3)
		l.exited(0, first)
		l.entrusted("rank 1 has no network")
		l.entrusted("rank 2 has no network")
		assert.Equal(t, want, l.verdict(0).message)
	}
}
