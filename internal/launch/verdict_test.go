package launch

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestRanksThatBlameEachOtherLostContact(t *testing.T) {
	m := newMonitor(2)
	for rank := range 2 {
		m.blamed(rank, 1-rank, "")
		m.exited(Exit{Rank: rank, Code: 1})
	}
	assert.Equal(t, verdict{1, "rank 0 stopped answering rank 1"}, m.verdict(0))
}

func TestFirstStartErrorOutranksItsEffects(t *testing.T) {
	for first, want := range map[Exit]string{
		{Code: 1}:                 "rank 1 has no network",
		{Signal: syscall.SIGKILL}: "rank 0 was killed by " + signalName(syscall.SIGKILL),
	} {
		m := newMonitor(3)
		m.exited(first)
		m.entrusted("rank 1 has no network")
		m.entrusted("rank 2 has no network")
		assert.Equal(t, want, m.verdict(0).message)
	}
}

func TestLingeringEndsWhenEveryRankKnows(t *testing.T) {
	m := newMonitor(5)
	for _, word := range []func(){
		func() { m.blamed(0, 2, "its process ended") },
		func() { m.lingers(0) },
		func() { m.exited(Exit{Rank: 1, Code: 1}) },
		func() { m.aborted(3, 1) },
		func() { m.lingers(4) },
	} {
		assert.NoError(t, m.allKnow.Err())
		word()
	}
	assert.Error(t, m.allKnow.Err())
}
