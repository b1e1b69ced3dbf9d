package shmembridge

import (
	"slices"
	"sync"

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

type team struct {
	members *backend.Team
	public  *comm.Comm
	silent  *mpi.Comm // see collectives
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

func (t *team) free() {
	t.members.Free()
	if silent := inside(t.silent).Members(); silent != nil {
		silent.Free()
	}
}

// teamTable is a PE's teams. It never reuses a handle, so a stale one stays invalid.
type teamTable struct {
	mu     sync.RWMutex
	byName map[Team]*team
	next   Team
}

func (tt *teamTable) add(parent *comm.Comm, members *backend.Team) Team {
	tt.mu.Lock()
	defer tt.mu.Unlock()
	if tt.byName == nil {
		tt.byName = map[Team]*team{}
	}
	tt.byName[tt.next] = &team{members: members, public: parent.Derive(members)}
	tt.next++
	return tt.next - 1
}

func (tt *teamTable) get(t Team) *team {
	tt.mu.RLock()
	defer tt.mu.RUnlock()
	return tt.byName[t]
}

func (tt *teamTable) free(t Team) {
	tt.mu.Lock()
	defer tt.mu.Unlock()
	if found := tt.byName[t]; found != nil {
		found.free()
		delete(tt.byName, t)
	}
}

func (tt *teamTable) freeAll() {
	tt.mu.Lock()
	defer tt.mu.Unlock()
	for _, t := range tt.byName {
		t.free()
	}
	clear(tt.byName)
}

func (p *PE) team(t Team) (*team, error) {
	if err := p.check(); err != nil {
		return nil, err
	}
	if found := p.teams.get(t); found != nil && !found.members.Freed() {
		return found, nil
	}
	return nil, errs.New(errs.Comm, "team %d is invalid or destroyed; use TeamWorld, TeamShared or one that a split gave this PE", t)
}

// members is t's PEs. For TeamWorld it takes no lock.
func (p *PE) members(t Team) (*backend.Team, error) {
	if t == TeamWorld && p.check() == nil {
		return p.world, nil
	}
	found, err := p.team(t)
	if err != nil {
		return nil, err
	}
	return found.members, nil
}

// TeamMyPE is the caller's number in t, or -1 if t is invalid.
func (p *PE) TeamMyPE(t Team) int {
	if members, err := p.members(t); err == nil {
		return members.Rank()
	}
	return -1
}

// TeamNPEs is the number of PEs in t, or -1 if t is invalid.
func (p *PE) TeamNPEs(t Team) int {
	if members, err := p.members(t); err == nil {
		return members.Size()
	}
	return -1
}

// TeamTranslatePE is the number in dest of src's PE pe, or -1 if a team is invalid or lacks it.
func (p *PE) TeamTranslatePE(src Team, pe int, dest Team) int {
	from, _ := p.members(src)
	to, _ := p.members(dest)
	if from == nil || to == nil || pe < 0 || pe >= from.Size() {
		return -1
	}
	return slices.Index(to.Members(), from.Members()[pe])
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
	t, err := p.splitStrided(parent, start, stride, size)
	return t, p.fail("TeamSplitStrided", err)
}

func (p *PE) splitStrided(parent Team, start, stride, size int) (Team, error) {
	from, err := p.beginSplit("shmembridge.TeamSplitStrided", parent, [3]int{start, stride, size})
	if err != nil {
		return TeamInvalid, err
	}
	if size < 1 || stride == 0 && size > 1 {
		return TeamInvalid, errs.New(errs.Arg, "the size is %d and the stride %d; a team needs at least one PE, and none twice", size, stride)
	}
	n := from.members.Size()
	for i, pe := 0, start; i < size; i, pe = i+1, pe+stride {
		if pe < 0 || pe >= n {
			return TeamInvalid, errs.New(errs.Rank, "%d PEs from %d on, %d apart, reach outside the parent, whose PEs are 0 to %d", size, start, stride, n-1)
		}
	}
	return p.subteam(from, start, stride, size)
}

// TeamSplit2D lays parent's PEs out in rows of xrange, of which the last may be
// short, and returns the caller's row and column. All of parent calls it, with the same xrange.
func (p *PE) TeamSplit2D(parent Team, xrange int) (x, y Team, err error) {
	if x, y, err = p.split2D(parent, xrange); err != nil {
		return TeamInvalid, TeamInvalid, p.report("TeamSplit2D", err)
	}
	return x, y, nil
}

func (p *PE) split2D(parent Team, xrange int) (x, y Team, err error) {
	from, err := p.beginSplit("shmembridge.TeamSplit2D", parent, [3]int{xrange})
	if err != nil {
		return x, y, err
	}
	if xrange < 1 {
		return x, y, errs.New(errs.Arg, "xrange is %d; it must be at least 1", xrange)
	}
	me, n := from.members.Rank(), from.members.Size()
	xrange = min(xrange, n)
	column := me % xrange
	rowStart := me - column
	if x, err = p.subteam(from, rowStart, 1, min(xrange, n-rowStart)); err != nil {
		return x, y, err
	}
	if y, err = p.subteam(from, column, xrange, (n-column+xrange-1)/xrange); err != nil {
		p.teams.free(x)
	}
	return x, y, err
}

// beginSplit makes sure that all of parent has the same arguments, so that all judge them alike.
func (p *PE) beginSplit(call string, parent Team, args [3]int) (*team, error) {
	from, all, err := exchange(p, call, parent, args, nil)
	if pe := slices.IndexFunc(all, func(other [3]int) bool { return other != all[0] }); pe >= 0 {
		return nil, errs.New(errs.Arg, "PEs 0 and %d of the parent give different numbers; all must give the same", pe)
	}
	return from, err
}

// exchange begins a collective call on t: it returns every member's value, or fails on all if one refuses.
func exchange[T any](p *PE, call string, t Team, value T, localErr error) (*team, []T, error) {
	found, err := p.team(t)
	if err == nil {
		err = found.members.Announce(call)
	}
	if err != nil {
		return nil, nil, err
	}
	all, err := backend.Exchange(found.members, value, localErr)
	return found, all, err
}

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

// TeamDestroy frees a team that a split made, and its communicator. It waits for nobody. For TeamInvalid it does nothing.
func (p *PE) TeamDestroy(t Team) error {
	err := p.check()
	switch {
	case err != nil, t == TeamInvalid:
	case t == TeamWorld, t == TeamShared:
		err = errs.New(errs.Comm, "TeamWorld and TeamShared are freed by Close alone")
	default:
		_, err = p.team(t)
		p.teams.free(t)
	}
	return p.fail("TeamDestroy", err)
}
