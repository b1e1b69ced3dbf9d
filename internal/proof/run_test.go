package proof_test

import (
	"bytes"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/internal/race"
	"github.com/oriel-rma/oriel/internal/ranktest"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/req"
	"github.com/oriel-rma/oriel/win"
)

const programRanks, usualPrograms = 4, 40

func TestProgramsAgreeWithTheModel(t *testing.T) {
	count := usualPrograms * *scale
	if race.Enabled {
		count /= 4
	}
	ranktest.Run(t, programRanks, func(t *ranktest.T, world *mpi.Comm) {
		generator := programs(programRanks)
		for seed := *firstSeed; seed < *firstSeed+count; seed++ {
			p := generator.Example(seed)
			(&runner{trial: trial{t, seed, p}, program: p}).run(world)
		}
	}, jobOptions()...)
}

func TestUsualProgramsUseEverything(t *testing.T) {
	flavors, syncs, locks := map[flavor]bool{}, map[synchronisation]bool{}, map[locking]bool{}
	actions, ops, styles, completions := map[action]bool{}, map[mpi.Op]bool{}, map[style]bool{}, map[completion]bool{}
	longest := 0
	for seed := range usualPrograms {
		p := programs(programRanks).Example(seed + 1)
		flavors[p.flavor] = true
		for _, ph := range p.phases {
			syncs[ph.sync] = true
			for _, s := range ph.steps {
				if ph.sync == passive {
					locks[ph.locks[s.origin]] = true
				}
				actions[s.action], ops[s.op], styles[s.remote.style], completions[s.then] = true, true, true, true
				longest = max(longest, s.remote.count()*s.element.datatype.Size())
			}
		}
	}
	assert.Equal(t, []int{6, 3, 3, 7, 13, 6, 6},
		[]int{len(flavors), len(syncs), len(locks), len(actions), len(ops), len(styles), len(completions)})
	assert.Greater(t, longest, 16<<10)
}

// runner is one rank running a program, beside its own copy of the model.
type runner struct {
	trial
	*program
	model model

	comm  *mpi.Comm
	rank  int
	w     *win.Win
	mem   []byte
	bases []int

	phaseIndex int
	pending    []pending
}

// pending is a step whose buffers still belong to the library.
type pending struct {
	index, target      int
	data, result, want []byte
}

func (r *runner) run(world *mpi.Comm) {
	var err error
	r.comm, err = world.Create(mpi.Must(world.Group().Incl(r.members...)))
	if r.ok(err); r.comm == nil {
		return
	}
	r.rank = r.comm.Rank()
	r.open()
	for _, size := range r.sizes {
		r.model = append(r.model, make([]byte, size))
	}
	r.phaseIndex = -1
	r.underOwnLock(r.inspect)
	for i, ph := range r.phases {
		r.phaseIndex = i
		map[synchronisation]func(phase){fence: r.fence, generalActive: r.generalActive, passive: r.passive}[ph.sync](ph)
	}
	r.ok(r.w.Free())
	if r.flavor == createdOnHeap || r.flavor == attachedOnHeap {
		r.ok(mpi.FreeMem(r.comm, r.mem))
	}
	r.ok(r.comm.Free())
}

func (r *runner) open() {
	size, unit := r.sizes[r.rank], r.units[r.rank]
	var err error
	if r.mem = make([]byte, size); r.flavor == createdOnHeap || r.flavor == attachedOnHeap {
		r.mem, err = mpi.AllocMem[byte](r.comm, size)
		r.ok(err)
	}
	switch {
	case r.flavor.dynamic():
		r.w, err = win.CreateDynamic(nil, r.comm)
	case r.flavor == shared && r.Hosts == 1:
		r.w, err = win.AllocateShared(size, unit, nil, r.comm)
	case r.flavor == shared || r.flavor == allocated:
		r.w, err = win.Allocate(size, unit, nil, r.comm)
	default:
		r.w, err = win.Create(mpi.Buf(r.mem), unit, nil, r.comm)
	}
	r.ok(err)
	r.bases = make([]int, len(r.members))
	if !r.flavor.dynamic() {
		r.mem = r.w.Memory()
		return
	}
	r.ok(r.w.Attach(mpi.Buf(r.mem)))
	r.ok(r.comm.Allgather(mpi.Buf([]int{mpi.Address(mpi.Buf(r.mem))}), mpi.Buf(r.bases)))
}

// inspect compares this rank's part with the model, and then stores new contents in both.
func (r *runner) inspect() {
	if want := r.model[r.rank]; !bytes.Equal(want, r.mem) {
		require.Failf(r, "wrong memory", "after phase %d, rank %d's part differs from byte %d", r.phaseIndex, r.rank, mismatch(want, r.mem))
	}
	for rank, part := range r.model {
		fill(part, 1000*(r.phaseIndex+1)+100*rank)
	}
	copy(r.mem, r.model[r.rank])
}

func mismatch(a, b []byte) (i int) {
	for i < min(len(a), len(b)) && a[i] == b[i] {
		i++
	}
	return i
}

func (r *runner) underOwnLock(f func()) {
	r.ok(r.w.Lock(r.rank, epoch.Exclusive))
	f()
	r.ok(r.w.Unlock(r.rank))
}

// peers lists in rising order the targets of this rank in a phase, and the origins that have it for one.
func (r *runner) peers(ph phase) (targets, origins []int) {
	for _, s := range ph.steps {
		if s.origin == r.rank {
			targets = append(targets, s.target)
		}
		if s.target == r.rank {
			origins = append(origins, s.origin)
		}
	}
	slices.Sort(targets)
	slices.Sort(origins)
	return slices.Compact(targets), slices.Compact(origins)
}

func (ph phase) promise(a epoch.Assert) epoch.Assert {
	if ph.asserts {
		return a
	}
	return 0
}

func (r *runner) fence(ph phase) {
	r.ok(r.w.Fence(ph.promise(epoch.NoPrecede)))
	r.issue(ph)
	r.ok(r.w.Fence(ph.promise(epoch.NoSucceed | epoch.NoStore)))
	r.completed(everyTarget)
	r.inspect()
}

func (r *runner) generalActive(ph phase) {
	targets, origins := r.peers(ph)
	r.ok(r.w.Post(mpi.Must(r.w.Group().Incl(origins...)), ph.promise(epoch.NoCheck)))
	if ph.asserts {
		r.ok(r.comm.Barrier())
	}
	r.ok(r.w.Start(mpi.Must(r.w.Group().Incl(targets...)), ph.promise(epoch.NoCheck)))
	r.issue(ph)
	r.ok(r.w.Complete())
	r.completed(everyTarget)
	if (r.rank+r.phaseIndex)%2 == 0 {
		r.ok(r.w.Wait())
	} else {
		for done := false; !done; {
			var err error
			done, err = r.w.Test()
			r.ok(err)
		}
	}
	r.inspect()
}

// passive takes locks in rank order, so that it can't deadlock.
func (r *runner) passive(ph phase) {
	r.ok(r.w.Sync())
	r.ok(r.comm.Barrier())
	var assert epoch.Assert
	if !slices.Contains(ph.locks, lockExclusive) {
		assert = ph.promise(epoch.NoCheck)
	}
	if ph.locks[r.rank] == lockAll {
		r.ok(r.w.LockAll(assert))
		r.issue(ph)
		r.ok(r.w.UnlockAll())
		r.completed(everyTarget)
	} else {
		targets, _ := r.peers(ph)
		for _, target := range targets {
			r.ok(r.w.Lock(target, map[locking]epoch.LockType{lockShared: epoch.Shared, lockExclusive: epoch.Exclusive}[ph.locks[r.rank]], assert))
		}
		r.issue(ph)
		for _, target := range targets {
			r.ok(r.w.Unlock(target))
			r.completed(target)
		}
	}
	r.ok(r.comm.Barrier())
	r.underOwnLock(r.inspect)
}

func (r *runner) issue(ph phase) {
	for i, s := range ph.steps {
		want, comparand := r.model.apply(s)
		if s.origin != r.rank {
			continue
		}
		p := pending{index: i, target: s.target, want: want}
		p.data, p.result = s.buffers()
		request := r.start(s, p.data, p.result, comparand)
		if s.then == byRequest {
			r.ok(request.Wait())
			r.takeBack(p)
			continue
		}
		r.pending = append(r.pending, p)
		switch s.then {
		case flush, flushLocal:
			r.ok(map[completion]func(int) error{flush: r.w.Flush, flushLocal: r.w.FlushLocal}[s.then](s.target))
			r.completed(s.target)
		case flushAll, flushLocalAll:
			r.ok(map[completion]func() error{flushAll: r.w.FlushAll, flushLocalAll: r.w.FlushLocalAll}[s.then]())
			r.completed(everyTarget)
		}
	}
}

func (r *runner) start(s step, data, result, comparand []byte) (request req.Request) {
	w, t, disp := r.w, s.element.datatype, r.bases[s.target]+s.offset/r.units[s.target]
	count, datatype := s.local.datatype(t)
	from, into, at := mpi.Buf(data).As(count, datatype), mpi.Buf(result).As(count, datatype), win.As(s.remote.datatype(t))
	var err error
	switch requested := s.then == byRequest; {
	case s.action == put && requested:
		request, err = w.Rput(from, s.target, disp, at)
	case s.action == put:
		err = w.Put(from, s.target, disp, at)
	case s.action == get && requested:
		request, err = w.Rget(into, s.target, disp, at)
	case s.action == get:
		err = w.Get(into, s.target, disp, at)
	case s.action == accumulate && requested:
		request, err = w.Raccumulate(from, s.target, disp, s.op, at)
	case s.action == accumulate:
		err = w.Accumulate(from, s.target, disp, s.op, at)
	case s.action == getAccumulate && requested:
		request, err = w.RgetAccumulate(from, into, s.target, disp, s.op, at)
	case s.action == getAccumulate:
		err = w.GetAccumulate(from, into, s.target, disp, s.op, at)
	case s.action == fetchAndOp:
		err = w.FetchAndOp(from, into, s.target, disp, s.op)
	case s.action == swap:
		err = w.CompareAndSwap(from, mpi.Buf(comparand).As(1, t), into, s.target, disp)
	case s.action == increase:
		counter := make([]byte, len(data))
		r.ok(w.Get(mpi.Buf(counter), s.target, disp))
		r.ok(w.Flush(s.target))
		s.element.combine(mpi.Sum, counter, data)
		err = w.Put(mpi.Buf(counter), s.target, disp)
	}
	r.ok(err)
	return request
}

const everyTarget = -1

func (r *runner) completed(target int) {
	r.pending = slices.DeleteFunc(r.pending, func(p pending) bool {
		over := target == everyTarget || target == p.target
		if over {
			r.takeBack(p)
		}
		return over
	})
}

// takeBack checks a step's result, gaps included, and spoils its data, which nothing may need any more.
func (r *runner) takeBack(p pending) {
	if !bytes.Equal(p.want, p.result) {
		require.Failf(r, "wrong result", "step %d of phase %d differs from byte %d", p.index, r.phaseIndex, mismatch(p.want, p.result))
	}
	clear(p.data)
}
