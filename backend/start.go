package backend

import (
	"runtime"
	"sync"

	"github.com/oriel-rma/oriel/backend/internal/memory"
	"github.com/oriel-rma/oriel/backend/internal/ring"
	"github.com/oriel-rma/oriel/backend/internal/shm"
	"github.com/oriel-rma/oriel/backend/internal/wire"
	"github.com/oriel-rma/oriel/internal/boot"
	"github.com/oriel-rma/oriel/internal/config"
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/group"
	"github.com/oriel-rma/oriel/internal/race"
	"github.com/oriel-rma/oriel/internal/wait"
)

func newRuntime(job boot.Job, cfg config.Config) (*Runtime, error) {
	forced, err := ParseEngine(cfg.Engine)
	if err != nil {
		return nil, err
	}
	rt := &Runtime{boot: job, rank: job.Rank(), forced: forced}
	rt.teams, rt.failed = map[*Team]struct{}{}, make(chan struct{})
	return rt, nil
}

// StartAll starts the runtimes of a job whose ranks are all in this process.
func StartAll(jobs []boot.Job, cfg config.Config) ([]*Runtime, error) {
	runtimes, err := placeAll(jobs, cfg)
	if err != nil {
		return nil, err
	}
	addresses, err := listenAll(runtimes, cfg)
	if err != nil {
		return nil, err
	}
	var started sync.WaitGroup
	var firstFailure sync.Once
	for _, rt := range runtimes {
		started.Go(func() {
			if failure := rt.start(cfg, addresses); failure != nil {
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

func (rt *Runtime) start(cfg config.Config, addresses addressBook) error {
	rt.heap = shm.New(rt.host.Space, rt.index, int(cfg.HeapLimit))
	rt.ring = ring.New(rt.host, rt.index, rt.neighbours)
	rt.host.PublishCPUs(rt.index)
	ps := runtime.GOMAXPROCS(0)
	rt.waiter = wait.New(wait.Config{
		Door: rt.host.Door(rt.index), Job: (*traffic)(rt), Annotator: &rt.host.Annotator, HostWatchers: rt.host.Watchers(),
		Sleepy:    cfg.Sleep || cfg.Check && race.Enabled, // spinning would overwrite the race detector's history
		Networked: rt.needsNetwork(), Neighbours: rt.host.Size(), Index: rt.index, Cores: rt.host.Cores(),
		Crowded: rt.host.Size() > runtime.NumCPU(), FewPs: ps == 1 || rt.host.Private && rt.host.Size() > ps,
	})
	rt.atomics = memory.AtomicContext{Waiter: rt.waiter, Stripe: uint(rt.index)}
	rt.batch.Atomics, rt.batch.Fail = &rt.atomics, rt.failBatch
	rt.endpoint = wire.NewEndpoint(wire.Config{
		Rank: rt.rank, Size: rt.Size(), AtomicContext: &rt.atomics, Job: (*failures)(rt), Local: rt.ring, Network: rt.network, IsLocal: rt.onNode,
	})
	err := rt.startNetwork(addresses)
	if err == nil {
		rt.waiter.Start((*traffic)(rt))
		rt.serving.Store(true)
		rt.wake()
		err = rt.openTeams()
		rt.waiter.SetCrowded(rt.host.Crowded(rt.index))
	}
	if err == nil && cfg.Check {
		rt.observer = rt.newChecker()
	}
	if err == nil && cfg.Profile != "" {
		err = rt.startProfile()
	}
	if err != nil {
		rt.Fail(1, "it could not start: "+errs.Detail(err))
		rt.Close()
	}
	return err
}

// lastTeamID is that of Finalize's team. No rank's count of teams gives it.
const lastTeamID = taggedContext - 1

// openTeams crosses the network once, which leaves the leaders connected, so that a failure anywhere reaches every host.
func (rt *Runtime) openTeams() (err error) {
	world := rt.newTeam(0, group.Range(0, rt.Size()), rt.rank)
	world.ConnectLeaders()
	rt.last = world.twin()
	rt.last.id = lastTeamID
	if err := rt.last.openOnNode(); err != nil {
		return err
	}
	if rt.world, err = world.open(nil); err != nil {
		return err
	}
	rt.self, err = rt.world.Subteam([]int{rt.rank})
	return err
}

// openOnNode gives its block to a team that needs no id from its members. Other nodes don't learn of an error.
func (t *Team) openOnNode() (err error) {
	var block []byte
	if t.leads() {
		if block, err = t.rt.allocBlock(t.topology.Node.Len()); err != nil {
			return err
		}
	}
	blocks, err := allgather(t, t.rt.host.Space.Locate(block), thisNode)
	if err != nil {
		return err
	}
	return t.mapBlock(blocks[0].value)
}
