package wire

import "github.com/oriel-rma/oriel/internal/cpu"

const (
	// Fewer frames than prefetchFrom have too few misses to overlap.
	prefetchFrom = 4
	// prefetchSize is how much of an operation's target is fetched. The CPU itself follows a longer run.
	prefetchSize = 128
)

// prefetch starts to fetch the targets of the operations among the frames in p, so that their cache misses
// overlap. It changes nothing and checks nothing but its own reads: the handlers refuse what is wrong.
func (c *conn) prefetch(p []byte) {
	for next, last := c.in.left, 0; next+frameSize <= len(p); {
		f := as[accessFrame](frameAt(p[next:])) // an atomic has its region and offset in the same place
		next += frameSize + int(f.length)
		if f.kind > atomicKind || uint(f.offset-last+prefetchSize) <= 2*prefetchSize {
			continue
		}
		r := c.e.regions.find(f.region)
		if last = f.offset; r == nil {
			continue
		}
		switch a := r.Table.Find(f.offset); {
		case a == nil:
		case f.kind == getKind:
			cpu.WillReadLines(a.Pointer(f.offset), min(max(f.count, 1), prefetchSize))
		default:
			cpu.WillWriteLines(a.Pointer(f.offset), min(max(int(f.length), 1), prefetchSize))
		}
	}
}
