// Package coll holds the algorithms of the collective calls.
//
// A rank that finds a fault, in its arguments or in a message, still goes through
// the call: it sends empty messages that name the fault, and drops what it gets.
// So those who depend on it fail too, nobody hangs, and no message is left for a
// later call. For that to work, who talks to whom never depends on a size that a
// faulty rank may not know.
package coll

import (
	"errors"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/internal/request"
)

// Group is what a communicator keeps between collective calls, which a rank makes
// one at a time. The zero Group is ready for [Group.On].
type Group struct {
	team *backend.Team
	lane backend.Lane
	topology
	scratch    scratch
	value      []byte
	pending    []request.Request
	edges      []edge
	parts      []layout.Data
	offsets    []int
	held, out  parcels
	background *background // runs the calls that don't wait

	// The call under way.
	number     int
	signature  int // of what all ranks must agree on
	large      bool
	heardLarge bool
	err        error
	culprit    int  // the rank on which err arose
	broken     bool // the job has failed, so no message is worth a wait
}

// On returns g, which from the first call on belongs to team.
func (g *Group) On(team *backend.Team) *Group {
	if g.team == nil {
		g.join(team)
	}
	return g
}

func (g *Group) join(team *backend.Team) {
	g.team, g.lane, g.topology = team, backend.CollectiveLane, survey(team.Topology(), team.Rank(), team.Size())
	team.ConnectLeaders()
}

// A tag holds the call's number, two flags, and a detail: the call's signature or,
// with failedFlag, the culprit and the error's class.
const (
	classBits  = 5
	detailMask = 1<<15 - 1
	failedFlag = 1 << 15
	largeFlag  = 1 << 16
	numberUnit = 1 << 17

	farCulprit = detailMask >> classBits // stands for every rank from here on
)

type call int

const (
	bcastCall call = iota
	reduceCall
	allreduceCall
	reduceScatterCall
	scanCall
	exscanCall
	gatherCall
	gathervCall
	scatterCall
	scattervCall
	allgatherCall
	alltoallCall
	alltoallvCall
	ibarrierCall
	ibcastCall
)

func (g *Group) begin() {
	g.number = (g.number + numberUnit) & backend.MaxTag
	g.large, g.err, g.broken = false, nil, false
}

// sign says what the ranks must agree on. It comes before the call's first message.
func (g *Group) sign(c call, root, bytes int) {
	const prime = 32749
	g.signature = (bytes%prime + 2053*int(c) + 131*root) % prime
}

func (g *Group) end() error {
	g.settle()
	g.scratch.reset()
	clear(g.parts) // they point into the program's memory
	g.parts = g.parts[:0]
	g.held.reset()
	g.out.reset()
	return g.err
}

// check keeps the call's first error, and reports whether there has been none.
func (g *Group) check(err error) bool {
	if err != nil && g.err == nil {
		g.err, g.culprit = err, g.team.Rank()
	}
	return g.err == nil
}

// checkRoot ends a call whose root is no rank. Such a rank can't know who waits for it, so it tells all.
func (g *Group) checkRoot(root int) bool {
	if g.check(CheckRoot(root, g.team.Size())) {
		return true
	}
	for peer := range g.team.Size() {
		if peer != g.team.Rank() {
			g.team.Send(g.lane, layout.Data{}, peer, g.tag()) // not waited for: it may never be wanted
		}
	}
	return false
}

// CheckRoot gives ErrRoot unless root is one of size ranks.
func CheckRoot(root, size int) error {
	if root < 0 || root >= size {
		return errs.New(errs.Root, "the root is %d; it must be in 0..%d", root, size-1)
	}
	return nil
}

func (g *Group) tag() int {
	tag := g.number
	if g.large {
		tag |= largeFlag
	}
	if g.err != nil {
		return tag | failedFlag | min(g.culprit, farCulprit)<<classBits | int(errs.ClassOf(g.err))
	}
	return tag | g.signature
}

// sendData starts a message, whose memory must stay as it is until settle.
func (g *Group) sendData(peer int, data layout.Data) {
	if g.err != nil {
		data = layout.Data{}
	}
	g.post(peer, data)
}

// post is sendData even if the call has failed.
func (g *Group) post(peer int, data layout.Data) {
	if !g.broken && !g.team.SendEagerly(g.lane, data, peer, g.tag()) {
		g.pending = append(g.pending, g.team.Send(g.lane, data, peer, g.tag()))
	}
}

// expect starts a receive, which settle ends, so that many can be under way at once.
// It is for a message whose sender is known to have found no fault, and to send just what fits.
func (g *Group) expect(peer int, data layout.Data) {
	g.pending = append(g.pending, g.team.Receive(g.lane, data, peer, g.tag()))
}

func (g *Group) settle() {
	for i := range g.pending {
		if err := g.pending[i].Wait(); g.note(err) {
			g.check(err)
		}
	}
	g.pending = g.pending[:0]
}

// note takes the outcome of a message.
func (g *Group) note(err error) (truncated bool) {
	if err == nil {
		return false
	}
	if errors.Is(err, errs.Truncate) {
		return true
	}
	g.err, g.broken = err, true
	return false
}

// receiveData waits for peer's next message of this call. It passes over those of
// earlier calls, which only a bad root leaves behind.
func (g *Group) receiveData(peer int, data layout.Data) {
	if g.err != nil {
		data = layout.Data{}
	}
	for !g.broken {
		status, err := g.team.ReceiveNow(g.lane, data, peer, backend.AnyTag)
		if truncated := g.note(err); !g.broken && g.isCurrent(status) {
			g.heardLarge = status.Tag&largeFlag != 0
			if g.err == nil && (truncated || status.Bytes != data.Bytes() || !g.isSigned(status)) {
				g.reject(status, truncated)
			}
			return
		}
	}
}

func (g *Group) isCurrent(message request.Status) bool {
	return message.Tag&^(numberUnit-1) == g.number
}

// isSigned reports whether a message's sender has found no fault, and agrees with this rank.
func (g *Group) isSigned(message request.Status) bool {
	return message.Tag&(failedFlag|detailMask) == g.signature
}

func (g *Group) reject(message request.Status, truncated bool) {
	const rule = "all ranks must make the same call, with the same root and sizes that match"
	switch detail := message.Tag & detailMask; {
	case message.Tag&failedFlag != 0:
		class := errs.Class(detail % (1 << classBits))
		if g.culprit = detail >> classBits; g.culprit == farCulprit {
			g.err = errs.New(class, "the call failed on another rank, whose error says why")
		} else {
			g.err = errs.New(class, "the call failed on rank %d, whose error says why", g.culprit)
		}
	case truncated:
		g.check(errs.New(errs.Truncate, "rank %d sent more than the %d bytes expected; %s", message.Source, message.Bytes, rule))
	default:
		g.check(errs.New(errs.Count, "rank %d sent %d bytes that don't fit this call; %s", message.Source, message.Bytes, rule))
	}
}

func (g *Group) send(peer int, mem []byte)    { g.sendData(peer, layout.BytesData(mem)) }
func (g *Group) receive(peer int, mem []byte) { g.receiveData(peer, layout.BytesData(mem)) }

// exchange is safe however the two ranks' sends are buffered.
func (g *Group) exchange(peer int, out, in []byte) {
	g.send(peer, out)
	g.receive(peer, in)
	g.settle()
}
