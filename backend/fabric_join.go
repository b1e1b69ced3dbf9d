//go:build ofi && cgo && linux

package backend

// That a card opens does not show that it reaches the other hosts. So ranks try Fabric before they rely on it:
//
//  1. Each names its nearest cards, and those of a host that name the same take them in turn.
//  2. Each opens an endpoint, and they exchange addresses.
//  3. Each greets two ranks of the next host, and they vote on the outcome.
//
// Cards may be on networks apart, one for each rail. So if ranks that are spread fail, all try their first card.

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/oriel-rma/oriel/backend/internal/fabric"
	"github.com/oriel-rma/oriel/internal/config"
	"github.com/oriel-rma/oriel/internal/errs"
)

// longestGreeting bounds the wait for an answer, and so how much later a job starts that falls back to TCP.
const longestGreeting = 10 * time.Second

// startFabric gives a job of several hosts a started Fabric network, or else leaves cfg fit for TCP.
func (j joining) startFabric(cfg *config.Config) error {
	if !j.allHaveFabric() {
		return nil
	}
	// Ranks that have had their answers wait for the vote, which must not time out first.
	wish, patience := j.fabricConfig(*cfg), min(longestGreeting, cfg.PeerTimeout, cfg.StartTimeout/2)
	card, spread, err := j.takeCard(wish)
	if err == nil {
		err = j.tryFabric(wish, card, patience)
	}
	if why, ok := errors.AsType[objection](err); ok && spread {
		if err = j.tryFabric(wish, "", patience); err == nil && j.rank == 0 {
			fmt.Fprintf(os.Stderr, "oriel: warning: all ranks use their host's first card, since they failed on several: %s\n", why)
		}
	}
	why, ok := errors.AsType[objection](err)
	switch {
	case !ok:
		return err
	case j.forced == Fabric:
		return errs.New(errs.Unsupported, "the engine fabric was asked for, but does not work on %s", why)
	case fabric.IsCard(cfg.Iface):
		cfg.Iface = "" // TCP knows no cards
	}
	j.warnOfTCP(string(why))
	return nil
}

// takeCard also reports whether any rank had a choice.
func (j joining) takeCard(wish fabric.Config) (card string, spread bool, err error) {
	all, nearest, mine := fabric.Cards(wish)
	digest := sha256.Sum256(fmt.Append(nil, nearest))
	// A value is the number of all cards and of the nearest, and a digest of those.
	// The table has each neighbour's turn, and then the most cards.
	table, err := j.vote(append([]byte{byte(min(len(all), 255)), byte(min(len(nearest), 255))}, digest[:8]...), mine, func(values [][]byte) (turns []byte) {
		taken := map[string]int{}
		for _, rank := range j.neighbours {
			turns = append(turns, byte(taken[string(values[rank])]%max(int(values[rank][1]), 1)))
			taken[string(values[rank])]++
		}
		return append(turns, slices.MaxFunc(values, slices.Compare)[0])
	})
	if err != nil {
		return "", false, err
	}
	if len(nearest) > 0 {
		card = nearest[table[j.index]]
	}
	return card, table[len(j.neighbours)] > 1, nil
}

// tryFabric starts the network on every rank or on none.
func (j joining) tryFabric(wish fabric.Config, card string, patience time.Duration) error {
	wish.Card = card
	c, mine := fabric.Listen(wish)
	var address []byte
	if mine == nil {
		address = c.Address()
	}
	addresses, err := j.gatherAddresses(address, mine)
	if err == nil {
		if mine = c.Start(addresses.all(j.Size())); mine == nil {
			mine = c.Greet(j.toGreet(), patience)
		}
		_, err = j.vote(nil, mine, func([][]byte) []byte { return nil })
	}
	if err == nil {
		j.network, j.networkEngine = c, Fabric
	} else if c != nil {
		_ = c.Close() // it has carried nothing
	}
	return err
}

// toGreet is the rank of the next host that has this one's index there, and the rank after that. Where cards are taken
// in turn, the first is on the same rail and the second on another. The hosts make a ring, which crosses any partition.
func (j joining) toGreet() []int {
	next := int32(0)
	if i := slices.IndexFunc(j.places, func(p place) bool { return p.host > j.places[j.rank].host }); i >= 0 {
		next = j.places[i].host
	}
	var ranks []int
	for rank, p := range j.places {
		if p.host == next {
			ranks = append(ranks, rank)
		}
	}
	return []int{ranks[j.index%len(ranks)], ranks[(j.index+1)%len(ranks)]}
}
