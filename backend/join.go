package backend

// A rank that is a process learns of the others in rounds of the launcher's allgather: one for where they
// run, one more for their addresses if there is a network, and others to agree on Fabric if all have libfabric. In each round
// only a host's convener takes the values. It leaves a table in shared memory, so a rank's cost does not grow with the job.

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/oriel-rma/oriel/backend/internal/host"
	"github.com/oriel-rma/oriel/backend/internal/shm"
	"github.com/oriel-rma/oriel/backend/internal/tcp"
	"github.com/oriel-rma/oriel/internal/auth"
	"github.com/oriel-rma/oriel/internal/boot"
	"github.com/oriel-rma/oriel/internal/config"
	"github.com/oriel-rma/oriel/internal/errs"
)

// peerInfo is what a process tells the others at start-up. Every version begins it with Version.
type peerInfo struct {
	Version       uint32
	Engine        uint8
	Check, Fabric bool
	Profile       bool
	Convener      int32
	Machine       uint64 // from a convener only
}

// place is where a rank runs.
type place struct {
	host  int32 // the lowest rank there
	index int32 // among that host's ranks
}

// census is what the job is like as a whole. In a table it is followed by each rank's place, and then by the ranks of the host.
type census struct {
	neighbours int
	oneMachine bool // it has one host, or several that reach each other over loopback
	withFabric int  // how many ranks' builds have libfabric
}

// Join starts the runtime of a rank that is a process.
func Join(job boot.Job, cfg config.Config) (*Runtime, error) {
	rt, err := newRuntime(job, cfg)
	if err != nil {
		return nil, err
	}
	meeting, err := host.Meet(rt.rank, job.Secret(), cfg.StartTimeout)
	if err != nil {
		return nil, err
	}
	addresses, err := joining{rt, meeting}.join(cfg)
	if err != nil {
		if meeting.Close(); rt.network != nil {
			_ = rt.network.Close() // it has carried nothing
		}
		return nil, err
	}
	return rt, rt.start(cfg, addresses)
}

// joining is a runtime that has yet to open its host.
type joining struct {
	*Runtime
	meeting *host.Meeting
}

func (j joining) join(cfg config.Config) (addresses addressBook, err error) {
	if err := j.findPlaces(cfg); err != nil {
		return nil, err
	}
	if !j.oneHost() && j.forced != TCP {
		if err := j.startFabric(&cfg); err != nil {
			return nil, err
		}
	}
	if j.needsNetwork() && j.network == nil {
		if err := j.listen(cfg); err != nil {
			return nil, err
		}
		if addresses, err = j.gatherAddresses(j.network.Address(), nil); err != nil {
			return nil, err
		}
	}
	j.host, err = j.meeting.Open(j.neighbours, j.index)
	return addresses, err
}

// round brings value to an allgather, and returns the table that the convener makes of all values.
func (j joining) round(value []byte, tabulate func(values [][]byte) ([]byte, error)) ([]byte, error) {
	if j.rank != j.meeting.Convener {
		if err := j.boot.Contribute(value); err != nil {
			return nil, err
		}
	}
	return j.meeting.Share(func() ([]byte, error) {
		values, err := j.boot.Allgather(value)
		if err != nil {
			return nil, err
		}
		return tabulate(values)
	})
}

func (j joining) findPlaces(cfg config.Config) error {
	mine := peerInfo{
		Version: auth.Version, Engine: uint8(j.forced), Check: cfg.Check, Fabric: hasFabric, Profile: cfg.Profile != "",
		Convener: int32(j.meeting.Convener),
	}
	if j.rank == j.meeting.Convener && j.boot.Size() > 1 {
		mine.Machine = tcp.Machine()
	}
	value, _ := binary.Append(nil, binary.LittleEndian, mine) // its size is fixed
	table, err := j.round(value, func(values [][]byte) ([]byte, error) { return tabulatePlaces(values, j.rank, mine) })
	if err != nil {
		return err
	}
	heads, table := shm.Carve[census](table, 1)
	j.census = heads[0]
	j.places, table = shm.Carve[place](table, j.boot.Size())
	j.neighbours, _ = shm.Carve[int](table, j.census.neighbours)
	j.index = int(j.places[j.rank].index)
	return nil
}

// tabulatePlaces runs on the convener self, whose value is mine.
func tabulatePlaces(values [][]byte, self int, mine peerInfo) ([]byte, error) {
	whole := census{oneMachine: true}
	places, next := make([]place, len(values)), map[int32]place{}
	var neighbours []int
	for rank, value := range values {
		theirs, err := mine.check(self, rank, value)
		if err != nil {
			return nil, err
		}
		p, known := next[theirs.Convener]
		if !known {
			p.host = int32(rank)
		}
		if p.index == config.MaxLocalRanks {
			return nil, errs.New(errs.Arg, "rank %d's host has more than %d ranks, which is the limit", p.host, config.MaxLocalRanks)
		}
		places[rank], next[theirs.Convener] = p, place{p.host, p.index + 1}
		if theirs.Convener == mine.Convener {
			neighbours = append(neighbours, rank)
		}
		if theirs.Fabric {
			whole.withFabric++
		}
		whole.oneMachine = whole.oneMachine && (int(theirs.Convener) != rank || theirs.Machine == mine.Machine)
	}
	whole.neighbours = len(neighbours)
	table := make([]byte, shm.SizeOf[census](1)+shm.SizeOf[place](len(places))+shm.SizeOf[int](len(neighbours)))
	store(store(store(table, whole), places...), neighbours...)
	return table, nil
}

// store puts values at the start of table, and returns the rest of it.
func store[T any](table []byte, values ...T) []byte {
	room, rest := shm.Carve[T](table, len(values))
	copy(room, values)
	return rest
}

// check decodes rank's value, and refuses a rank that can't work with self.
func (mine peerInfo) check(self, rank int, value []byte) (theirs peerInfo, err error) {
	_, _ = binary.Decode(value, binary.LittleEndian, &theirs.Version) // a record too short for that has version 0
	if _, err := binary.Decode(value, binary.LittleEndian, &theirs); err != nil || theirs.Version != mine.Version {
		return theirs, errs.New(errs.Unsupported,
			"rank %d speaks protocol version %d and rank %d version %d; build all ranks with the same release of Oriel",
			rank, theirs.Version, self, mine.Version)
	}
	if theirs.Engine != mine.Engine || theirs.Check != mine.Check {
		return theirs, errs.New(errs.Arg, "rank %d has engine %v and checking %t, but rank %d has %v and %t; all ranks must agree",
			rank, Engine(theirs.Engine), theirs.Check, self, Engine(mine.Engine), mine.Check)
	}
	if theirs.Profile != mine.Profile {
		return theirs, errs.New(errs.Arg, "only one of ranks %d and %d has a profile; give ORIEL_PROFILE to all ranks or to none", self, rank)
	}
	return theirs, nil
}

// objection is why a rank can't go on as the others propose. All ranks get the same one.
type objection string

func (o objection) Error() string { return string(o) }

// vote is a round to which a rank may bring an error instead. It then returns the objection of the lowest such rank.
// The last byte of each value, and of the table, says which it is.
func (j joining) vote(value []byte, mine error, tabulate func(values [][]byte) []byte) ([]byte, error) {
	const agrees, objects = 0, 1
	if value = append(slices.Clip(value), agrees); mine != nil {
		text := errs.Detail(mine)
		value = append([]byte(text[:min(len(text), boot.MaxValue-1)]), objects)
	}
	table, err := j.round(value, func(votes [][]byte) ([]byte, error) {
		values := make([][]byte, len(votes))
		for rank, vote := range votes {
			if len(vote) == 0 || vote[len(vote)-1] != agrees {
				return fmt.Appendf(nil, "rank %d: %s%c", rank, bytes.TrimSuffix(vote, []byte{objects}), objects), nil
			}
			values[rank] = vote[:len(vote)-1]
		}
		return append(tabulate(values), agrees), nil
	})
	if err != nil {
		return nil, err
	}
	table, verdict := table[:len(table)-1], table[len(table)-1]
	if verdict == objects {
		return nil, objection(table)
	}
	return table, nil
}

// gatherAddresses is a vote. Its table has where each address starts, where the last one ends, and the addresses.
func (j joining) gatherAddresses(address []byte, mine error) (addressBook, error) {
	table, err := j.vote(address, mine, func(addresses [][]byte) []byte {
		starts := make([]int32, len(addresses)+1)
		for rank, address := range addresses {
			starts[rank+1] = starts[rank] + int32(len(address))
		}
		table := make([]byte, shm.SizeOf[int32](len(starts))+int(starts[len(addresses)]))
		copy(store(table, starts...), bytes.Join(addresses, nil))
		return table
	})
	if err != nil {
		return nil, err
	}
	starts, text := shm.Carve[int32](table, j.Size()+1)
	return func(rank int) []byte { return text[starts[rank]:starts[rank+1]] }, nil
}
