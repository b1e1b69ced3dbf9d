package check

import "math/bits"

// A ledger finds its entries by address in a hierarchical hash grid. Each level divides memory into cells, eight times as long as
// those of the level below. An entry belongs to the cell in which it starts, on the lowest level whose cells are at least as long as it is.
// Unlike a tree, the grid finds a word among many scattered ones with a load or two, and a new entry changes only its bucket.
// A bucket lists its entries from the newest, so those that leave the ring need not be taken out.

const bucketsPerEntry = 2

// levels says where a search has to look.
type levels struct {
	occupied uint64 // a bit for each
	all      [21]level
}

type level struct {
	bounds   run // of all its entries
	overhang int // the most that any reaches beyond its cell
}

func levelOf(bytes run) int { return (bits.Len(uint(bytes.End-bytes.Start-1)|1) - 1) / 3 }

// cellBits is the logarithm of the length of a level's cells.
func cellBits(level int) uint { return uint(3+3*level) % 64 }

// bucket keeps neighbouring cells together, for the searches that pass many.
func (l *ledger) bucket(level, cell int) *link {
	group := uint64(cell>>6<<5+level) * 0x9e3779b97f4a7c15 >> 40
	return &l.buckets[(int(group)+cell)&(len(l.buckets)-1)]
}

func (l *ledger) bucketOf(bytes run) *link {
	level := levelOf(bytes)
	return l.bucket(level, bytes.Start>>cellBits(level))
}

// cover makes searches look where an entry is. It stores only what changes, since all origins read it.
func (s *levels) cover(bytes run) {
	i := levelOf(bytes)
	l := level{bytes, max(bytes.End-1-(bytes.Start|(1<<cellBits(i)-1)), 0)}
	if old := s.all[i]; s.occupied&(1<<i) != 0 {
		l = level{run{min(old.bounds.Start, bytes.Start), max(old.bounds.End, bytes.End)}, max(old.overhang, l.overhang)}
	}
	if l != s.all[i] {
		s.all[i], s.occupied = l, s.occupied|1<<i
	}
}

// file adds an entry to the grid, which has none that is newer.
func (l *ledger) file(at link, what extent) {
	e := l.entry(at)
	e.extent = what
	l.levels.cover(e.bounds)
	first := l.bucketOf(e.bounds)
	e.next, *first = *first, at
}

// few is room on the stack for the result of most searches.
type few [8]link

// overlapping returns the entries whose bounds share a byte with these addresses, and may repeat one.
// It is hidden from the race detector, since a long search would push the program's own accesses out of its history.
//
//go:norace
func (l *ledger) overlapping(bytes run, room *few) []link {
	found, oldest := room[:0], l.oldest()
	for rest := l.levels.occupied; rest != 0; rest &= rest - 1 {
		i := bits.TrailingZeros64(rest)
		level := &l.levels.all[i]
		if !level.bounds.overlaps(bytes) {
			continue
		}
		first, last := max(bytes.Start-level.overhang, level.bounds.Start)>>cellBits(i), (min(bytes.End, level.bounds.End)-1)>>cellBits(i)
		if last-first > int(l.newest-oldest) { // there are more cells than entries
			found = found[:0]
			for at := oldest; at <= l.newest; at++ {
				if l.entry(at).touches(bytes) {
					found = append(found, at)
				}
			}
			break
		}
		for cell := first; cell <= last; cell++ {
			for at := *l.bucket(i, cell); at >= oldest; {
				e := l.entry(at)
				if e.touches(bytes) {
					found = append(found, at)
				}
				at = e.next
			}
		}
	}
	return found
}

func (e *entry) touches(bytes run) bool { return e.runs > 0 && e.bounds.overlaps(bytes) }
