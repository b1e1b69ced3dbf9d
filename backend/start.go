package backend

import (
	"cmp"
	"encoding/binary"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/oriel-rma/oriel/backend/internal/host"
	"github.com/oriel-rma/oriel/backend/internal/memory"
	"github.com/oriel-rma/oriel/backend/internal/ring"
	"github.com/oriel-rma/oriel/backend/internal/shm"
	"github.com/oriel-rma/oriel/backend/internal/wire"
	"github.com/oriel-rma/oriel/internal/auth"
	"github.com/oriel-rma/oriel/internal/boot"
	"github.com/oriel-rma/oriel/internal/config"
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/wait"
)

// peerInfo is what a process tells the others at start-up. Every version begins it with Version.
type peerInfo struct {
	Version               uint32
	Engine                uint8
	Check                 bool
	Host, BootstrapSocket [16]byte
}

// place is where a rank runs.
type place struct {
	host  int32 // the lowest rank there
	index int32 // among that host's ranks
}

func newRuntime(job boot.Job, cfg config.Config) (*Runtime, error) {
	forced, err := ParseEngine(cfg.Engine)
	if err != nil {
		return nil, err
	}
	rt := &Runtime{boot: job, rank: job.Rank(), forced: forced}
	rt.teams, rt.failed = map[*Team]struct{}{}, make(chan struct{})
	return rt, nil
}

// Join starts the runtime of a rank that is a process.
func Join(job boot.Job, cfg config.Config) (*Runtime, error) {
	rt, err := newRuntime(job, cfg)
	if err != nil {
		return nil, err
	}
	socket, err := host.OpenBootstrapSocket()
	if err != nil {
		return nil, err
	}
	err = rt.joinHost(socket, cfg)
	socket.Close()
	if err != nil {
		return nil, err
	}
	return rt, rt.start(cfg)
}

func (rt *Runtime) joinHost(socket *host.BootstrapSocket, cfg config.Config) error {
	mine := peerInfo{auth.Version, uint8(rt.forced), cfg.Check, host.Identity(), socket.Name}
	peerInfos, err := exchangePeerInfo(rt.boot, mine)
	if err != nil {
		return err
	}
	next := map[[16]byte]place{}
	for rank, c := range peerInfos {
		p, known := next[c.Host]
		if !known {
			p.host = int32(rank)
		}
		if p.index == config.MaxLocalRanks {
			return errs.New(errs.Arg, "rank %d's host has more than %d ranks, which is the limit", p.host, config.MaxLocalRanks)
		}
		rt.places, next[c.Host] = append(rt.places, p), place{p.host, p.index + 1}
		if c.Host == mine.Host {
			rt.neighbours = append(rt.neighbours, rank)
		}
	}
	rt.index = int(rt.places[rt.rank].index)
	rt.host, err = socket.Join(host.Peers{
		Ranks: rt.neighbours, Self: rt.index, BootstrapSocket: peerInfos[rt.neighbours[0]].BootstrapSocket,
		Secret: rt.boot.Secret(), Deadline: time.Now().Add(cfg.StartTimeout),
	})
	return err
}

func exchangePeerInfo(job boot.Job, mine peerInfo) ([]peerInfo, error) {
	encoded, err := binary.Append(nil, binary.LittleEndian, mine)
	if err != nil {
		return nil, err
	}
	all, err := job.Allgather(encoded)
	if err != nil {
		return nil, err
	}
	peerInfos := make([]peerInfo, len(all))
	for rank, encoded := range all {
		c := &peerInfos[rank]
		_, _ = binary.Decode(encoded, binary.LittleEndian, &c.Version) // a record too short for that has version 0
		if _, err := binary.Decode(encoded, binary.LittleEndian, c); err != nil || c.Version != mine.Version {
			return nil, errs.New(errs.Unsupported,
				"rank %d speaks protocol version %d and rank %d version %d; build all ranks with the same release of Oriel",
				rank, c.Version, job.Rank(), mine.Version)
		}
		if c.Engine != mine.Engine || c.Check != mine.Check {
			return nil, errs.New(errs.Arg, "rank %d has engine %v and checking %t, but rank %d has %v and %t; all ranks must agree",
				rank, Engine(c.Engine), c.Check, job.Rank(), Engine(mine.Engine), mine.Check)
		}
	}
	return peerInfos, nil
}

// StartAll starts the runtimes of a job whose ranks are all in this process.
func StartAll(jobs []boot.Job, cfg config.Config) ([]*Runtime, error) {
	h, err := host.NewPrivate(len(jobs))
	if err != nil {
		return nil, err
	}
	runtimes, places, ranks := make([]*Runtime, len(jobs)), make([]place, len(jobs)), make([]int, len(jobs))
	for rank, job := range jobs {
		rt, err := newRuntime(job, cfg)
		if err != nil {
			return nil, err
		}
		rt.host, rt.index, rt.places, rt.neighbours, rt.siblings = h, rank, places, ranks, runtimes
		runtimes[rank], places[rank], ranks[rank] = rt, place{index: int32(rank)}, rank
	}
	var started sync.WaitGroup
	var firstFailure sync.Once
	for _, rt := range runtimes {
		started.Go(func() {
			if failure := rt.start(cfg); failure != nil {
				firstFailure.Do(func() { err = failure })
				rt.boot.Abort(1)
			}
		})
	}
	started.Wait()
	if err != nil {
		for _, rt := range runtimes {
			rt.Close()
		}
		return nil, err
	}
	return runtimes, nil
}

func (rt *Runtime) start(cfg config.Config) error {
	rt.heap = shm.New(rt.host.Space, rt.index, int(cfg.HeapLimit))
	rt.ring = ring.New(rt.host, rt.index, rt.neighbours)
	ps := runtime.GOMAXPROCS(0)
	rt.waiter = wait.New(wait.Config{
		Door: rt.host.Door(rt.index), Job: (*traffic)(rt), Annotator: &rt.host.Annotator, HostWatchers: rt.host.Watchers(), Sleepy: cfg.Sleep,
		Networked: rt.needsNetwork(), Neighbours: rt.host.Size(), Crowded: rt.host.Size() > runtime.NumCPU(), FewPs: ps == 1 || rt.host.Private && rt.host.Size() > ps,
	})
	rt.atomics = memory.AtomicContext{Waiter: rt.waiter, Stripe: uint(rt.index)}
	err := rt.listen(cfg)
	rt.endpoint = wire.NewEndpoint(wire.Config{
		Rank: rt.rank, Size: rt.Size(), AtomicContext: &rt.atomics, Job: (*failures)(rt), Local: rt.ring, Network: rt.network, IsLocal: rt.onNode,
	})
	if err == nil {
		err = rt.startNetwork()
	}
	if err == nil {
		rt.waiter.Start((*traffic)(rt))
		rt.serving.Store(true)
		rt.wake()
		err = rt.openTeams()
	}
	if err == nil && cfg.Check {
		rt.observer = rt.newChecker()
	}
	if err != nil {
		rt.Fail(1, "it could not start: "+errs.Detail(err))
		rt.Close()
	}
	return err
}

func (rt *Runtime) openTeams() error {
	everyone := make([]int, rt.Size())
	for rank := range everyone {
		everyone[rank] = rank
	}
	var errWorld, errLast, errSelf error
	rt.world, errWorld = rt.openTeam(0, everyone, rt.rank)
	rt.last, errLast = rt.openTeam(0, everyone, rt.rank)
	rt.self, errSelf = rt.openTeam(0, slices.Clip(everyone[rt.rank:rt.rank+1]), 0)
	return cmp.Or(errWorld, errLast, errSelf)
}
