package shm

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/oriel-rma/oriel/internal/errs"
)

// The kernel grants a memfd any size, and kills the process that touches too much of it. So the
// heaps keep books in shared memory, with an account for each limit: the host's, and that of each
// cgroup with a rank in it. A rank books a block under all its limits, and then looks whether each still has
// room for what its ranks have booked and not yet touched. Of ranks that do so at once, the last sees all.

// limit is a bound on the memory of some processes, as the system has just reported it.
type limit struct {
	id               uint64 // never 0, and the same for all processes under it
	name             string
	total, available int
	shared           int // the part of its use that is shared memory, or 0 if that is not known
}

const hostID = 1<<64 - 1

// account is what the ranks under one limit have booked.
type account struct {
	id            atomic.Uint64
	ranks, booked atomic.Int64
}

// maxAccounts bounds the table in shared memory. Beyond it a rank keeps its own books.
const maxAccounts = 256

// firstLimits spares each heap of a process the reading of them at its start.
var firstLimits = sync.OnceValue(systemLimits)

// TotalMemory is what the host and the cgroup have in all, as this process first found it.
var TotalMemory = sync.OnceValue(func() int {
	return slices.MinFunc(firstLimits(), func(a, b limit) int { return a.total - b.total }).total
})

const (
	// A heap may book firstCredit whatever the system says, and at most maxCredit between two looks at it.
	firstCredit, maxCredit = 384 << 10, 8 << 20

	// Under each limit this much stays free for each rank's messages and Go's own growth, but no more than a reserveShare'th.
	reservePerRank, reserveShare = 32 << 20, 16
)

// budget is one heap's side of the books. The heap's lock guards it.
type budget struct {
	space    *Space
	look     func() []limit // the host's comes first
	first    []limit        // as found at the start, until they have been used for a credit
	accounts []*account     // by limit
	booked   int
	credit   int
}

// enter moves what the heap has booked to the accounts of these limits. They change if the process is moved, or a cgroup is given a limit.
func (b *budget) enter(limits []limit) {
	if slices.EqualFunc(b.accounts, limits, func(a *account, l limit) bool { return a.id.Load() == l.id }) {
		return
	}
	former := b.accounts
	b.accounts = nil
	for _, l := range limits {
		a := b.space.usage.account(l.id)
		a.ranks.Add(1)
		a.booked.Add(int64(b.booked))
		b.accounts = append(b.accounts, a)
	}
	for _, a := range former {
		a.ranks.Add(-1)
		a.booked.Add(-int64(b.booked))
	}
}

func (u *Usage) account(id uint64) *account {
	for i := range u.accounts {
		if a := &u.accounts[i]; a.id.CompareAndSwap(0, id) || a.id.Load() == id {
			return a
		}
	}
	own := new(account)
	own.id.Store(id)
	return own
}

func (b *budget) add(size int) {
	b.booked += size
	for _, a := range b.accounts {
		a.booked.Add(int64(size))
	}
}

// isApart reports whether some limit covers only some of the host's ranks.
func (b *budget) isApart() bool {
	ranks := b.accounts[0].ranks.Load()
	for i := range b.space.usage.accounts {
		a := &b.space.usage.accounts[i]
		if a.id.Load() == 0 {
			break
		}
		if under := a.ranks.Load(); under > 0 && under < ranks {
			return true
		}
	}
	return false
}

// share is how much a rank may keep only for speed.
func (b *budget) share() int { return TotalMemory() / 256 / int(b.accounts[0].ranks.Load()) }

// book adds size bytes, unless they are too many.
func (b *budget) book(size int) error {
	if size > b.credit && b.first != nil { // By now the other ranks have entered their accounts.
		credit, _ := b.creditUnder(b.first, 0, 0, 0)
		b.first, b.credit = nil, max(b.credit, credit)
	}
	if size <= b.credit {
		b.credit -= size
		b.add(size)
		return nil
	}
	// A look that counts no booked page as touched is cheap, and usually enough. A page that is touched during
	// any look counts twice, as booked and as used, so a refusal stands only once the count has settled.
	const looks = 8
	err := b.bookUnder(b.look(), size, 0)
	for i, last := 0, 0; err != nil && i < looks; i++ {
		resident := b.space.resident()
		if resident == last {
			break
		}
		err, last = b.bookUnder(b.look(), size, resident), resident
	}
	return err
}

// bookUnder books size bytes if every limit has room, and sets the credit. Of all that is booked, resident bytes have their pages.
func (b *budget) bookUnder(limits []limit, size, resident int) error {
	b.enter(limits)
	b.credit = 0
	// What can't fit is never booked, or another rank might be refused for it meanwhile.
	if _, err := b.creditUnder(limits, size, 0, resident); err != nil {
		return err
	}
	b.add(size)
	credit, err := b.creditUnder(limits, size, size, resident)
	if b.credit = credit; err != nil {
		b.add(-size)
	}
	return err
}

// creditUnder is how much the heap could book unasked after size more bytes, or why those are too many.
// The accounts already have inAccounts of them.
func (b *budget) creditUnder(limits []limit, size, inAccounts, resident int) (int, error) {
	credit := maxCredit
	for i, l := range limits {
		ranks, booked := int(b.accounts[i].ranks.Load()), int(b.accounts[i].booked.Load())-inAccounts
		touched := min(resident, booked)
		if l.shared > 0 && b.space.backing.isShared() {
			touched = min(touched, l.shared)
		}
		reserve := min(ranks*reservePerRank, l.total/reserveShare)
		room := max(l.available-reserve, 0)
		room -= room / 256 // for page tables
		untouched := booked - touched + size
		if untouched > room {
			return 0, errs.New(errs.NoMem, "%d more bytes are too many: %s has %d of its %d MiB left, and its %d ranks would have %d MiB yet to touch",
				size, l.name, room>>20, l.total>>20, ranks, roundUp(untouched, 1<<20)>>20)
		}
		credit = min(credit, min(room-untouched, reserve)/ranks/2) // Memory may run short before the credit does.
	}
	return credit, nil
}
