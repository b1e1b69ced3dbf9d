package shmembridge

import (
	"cmp"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/mpi/comm"
	"github.com/oriel-rma/oriel/mpi"
)

// Team names an ordered set of PEs. The handle means something only on the PE that got it.
type Team int32

// The teams that every PE has.
const (
	TeamInvalid Team = -1 // what a split gives the PEs that it leaves out
	TeamWorld   Team = 0  // all PEs
	TeamShared  Team = 1  // those on this host
)

// team is what a Team names.
type team struct {
	members *backend.Team
	public  *comm.Comm // what TeamComm gives
	silent  *mpi.Comm  // see collectives
}

// collectives is the communicator of the bridge's collective calls, the first of which
// makes it. It has no error handler, so that an error meets only the PE's.
func (t *team) collectives() (*mpi.Comm, error) {
	if t.silent == nil {
		members, err := t.members.Dup()
		if err != nil {
			return nil, err
		}
		t.silent = (*mpi.Comm)(t.public.Derive(members))
		t.silent.SetErrhandler(mpi.ErrorsReturn)
	}
	return t.silent, nil
}

// teamTable is a PE's teams. It never reuses a handle, so a stale one stays invalid.
type teamTable struct {
	byName sync.Map // from Team to *team
	made   atomic.Int32
}

func (tt *teamTable) add(parent *comm.Comm, members *backend.Team) Team {
	t := Team(tt.made.Add(1) - 1)
	tt.byName.Store(t, &team{members: members, public: parent.Derive(members)})
	return t
}

// get is nil if there is no such team.
func (tt *teamTable) get(t Team) *team {
	entry, _ := tt.byName.Load(t)
	found, _ := entry.(*team)
	return found
}

func (tt *teamTable) free(t Team) {
	if found := tt.get(t); found != nil {
		tt.byName.Delete(t)
		found.members.Free()
		if silent := inside(found.silent).Members(); silent != nil {
			silent.Free()
		}
	}
}

func (p *PE) team(t Team) (*team, error) {
	if err := p.check(); err != nil {
		return nil, err
	}
	if t == TeamWorld { // spares BarrierAll the table
		return p.world, nil
	}
	if found := p.teams.get(t); found != nil && !found.members.Freed() {
		return found, nil
	}
	return nil, errs.New(errs.Comm, "team %d is invalid or destroyed; use TeamWorld, TeamShared or one that a split gave this PE", t)
}

// enter begins a collective call on t, unless another goroutine is in one. The caller must then leave it.
func (p *PE) enter(t Team) (*team, error) {
	on, err := p.team(t)
	if err != nil {
		return nil, err
	}
	return on, on.members.EnterCollective()
}

// TeamMyPE is the caller's number in t, or -1 if t is invalid.
func (p *PE) TeamMyPE(t Team) int {
	if found, err := p.team(t); err == nil {
		return found.members.Rank()
	}
	return -1
}

// TeamNPEs is the number of PEs in t, or -1 if t is invalid.
func (p *PE) TeamNPEs(t Team) int {
	if found, err := p.team(t); err == nil {
		return found.members.Size()
	}
	return -1
}

// TeamTranslatePE is the number in dest of src's PE pe, or -1 if a team is invalid or lacks it.
func (p *PE) TeamTranslatePE(src Team, pe int, dest Team) int {
	from, _ := p.team(src)
	to, _ := p.team(dest)
	if from == nil || to == nil || pe < 0 || pe >= from.members.Size() {
		return -1
	}
	return to.members.Members().Index(from.members.Member(pe))
}

// TeamPEMapping is TeamTranslatePE to TeamWorld.
func (p *PE) TeamPEMapping(t Team, pe int) int { return p.TeamTranslatePE(t, pe, TeamWorld) }

// TeamComm is the team as a communicator, for collectives and windows. The team
// owns it. It is nil for an invalid team.
func (p *PE) TeamComm(t Team) *mpi.Comm {
	if found, err := p.team(t); err == nil {
		return (*mpi.Comm)(found.public)
	}
	return nil
}

// TeamSplitStrided makes a team of size PEs of parent, from start on and stride
// apart; the stride may be negative. All of parent calls it, with the same numbers.
// The PEs left out get TeamInvalid.
func (p *PE) TeamSplitStrided(parent Team, start, stride, size int) (Team, error) {
	t := TeamInvalid
	err := p.split("TeamSplitStrided", parent, [3]int{start, stride, size}, func(from *team) (err error) {
		if size < 1 || stride == 0 && size > 1 {
			return errs.New(errs.Arg, "the size is %d and the stride %d; a team needs at least one PE, and none twice", size, stride)
		}
		n := from.members.Size()
		for i, pe := 0, start; i < size; i, pe = i+1, pe+stride {
			if pe < 0 || pe >= n {
				return errs.New(errs.Rank, "%d PEs from %d on, %d apart, reach outside the parent, whose PEs are 0 to %d", size, start, stride, n-1)
			}
		}
		t, err = p.subteam(from, start, stride, size)
		return err
	})
	return t, err
}

// TeamSplit2D lays parent's PEs out in rows of xrange, of which the last may be
// short, and returns the caller's row and column. All of parent calls it, with the same xrange.
func (p *PE) TeamSplit2D(parent Team, xrange int) (x, y Team, err error) {
	x, y = TeamInvalid, TeamInvalid
	err = p.split("TeamSplit2D", parent, [3]int{xrange}, func(from *team) (err error) {
		if xrange < 1 {
			return errs.New(errs.Arg, "xrange is %d; it must be at least 1", xrange)
		}
		me, n := from.members.Rank(), from.members.Size()
		width := min(xrange, n)
		column := me % width
		rowStart := me - column
		if x, err = p.subteam(from, rowStart, 1, min(width, n-rowStart)); err != nil {
			return err
		}
		if y, err = p.subteam(from, column, width, (n-column+width-1)/width); err != nil {
			p.teams.free(x)
			x = TeamInvalid
		}
		return err
	})
	return x, y, err
}

// split is collective for the calls that make teams, whose numbers must be the same on all of parent.
func (p *PE) split(call string, parent Team, numbers [3]int, body func(from *team) error) error {
	return p.fail(call, collective(p, call, parent, numbers, nil, func(from *team, all [][3]int) error {
		if pe := slices.IndexFunc(all, func(other [3]int) bool { return other != all[0] }); pe >= 0 {
			return errs.New(errs.Arg, "PEs 0 and %d of the parent give different numbers; all must give the same", pe)
		}
		return body(from)
	}))
}

// subteam makes the team of size PEs of parent, from start on and stride apart. Only those PEs take part.
func (p *PE) subteam(parent *team, start, stride, size int) (Team, error) {
	pes := make([]int, size)
	for i := range pes {
		pes[i] = start + i*stride
	}
	if !slices.Contains(pes, parent.members.Rank()) {
		return TeamInvalid, nil
	}
	members, err := parent.members.Subteam(pes)
	if err != nil {
		return TeamInvalid, err
	}
	return p.teams.add(parent.public, members), nil
}

// TeamDestroy frees a team that a split made, with its communicator and its contexts, whose operations it completes.
// It waits for no other PE's call. For TeamInvalid it does nothing.
func (p *PE) TeamDestroy(t Team) error {
	err := p.checkOutsideBlock()
	switch {
	case err != nil, t == TeamInvalid:
	case t == TeamWorld, t == TeamShared:
		err = errs.New(errs.Comm, "TeamWorld and TeamShared are freed by Close alone")
	default:
		// A team whose communicator the program has freed is invalid, but still has parts to free.
		if _, err = p.enter(t); err == nil || errors.Is(err, errs.Comm) {
			if found := p.teams.get(t); found != nil {
				err = cmp.Or(err, p.symmetric.EndContexts(found.members, errTeamDestroyed))
			}
			p.teams.free(t)
		}
	}
	return p.fail("TeamDestroy", err)
}
