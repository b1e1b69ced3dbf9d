package host

import (
	"math/bits"
	"sync/atomic"
)

// CPUs is where a rank may run, and for how much of the time. Its size is a whole number of cache lines.
type CPUs struct {
	Mask   [16]uint64 // its affinity
	Quota  float64    // in CPUs, or 0 if it has none
	Cgroup uint64     // equal for ranks that share that quota

	published atomic.Bool
	_         [44]byte
}

// Crowded reports whether a rank with the CPUs c has to take turns with others. All is
// every rank of its host, itself included. Ranks on other cores, or under other quotas, don't count.
func (c *CPUs) Crowded(all []*CPUs) bool {
	var union [len(c.Mask)]uint64
	onCores, inCgroup := 0, 0
	for _, other := range all {
		if other.Cgroup == c.Cgroup {
			inCgroup++
		}
		if other.overlaps(c) {
			onCores++
			for i, word := range other.Mask {
				union[i] |= word
			}
		}
	}
	return onCores > countCores(union) || c.Quota > 0 && inCgroup > 1 && float64(inCgroup) > c.Quota
}

func countCores(mask [16]uint64) (cores int) {
	for _, word := range mask {
		cores += bits.OnesCount64(word)
	}
	return cores
}

func (c *CPUs) overlaps(other *CPUs) bool {
	for i, word := range c.Mask {
		if word&other.Mask[i] != 0 {
			return true
		}
	}
	return false
}

// add puts a CPU into the mask. On a larger host several share a bit, so ranks count as crowded sooner.
func (c *CPUs) add(cpu int) { c.Mask[cpu/64%len(c.Mask)] |= 1 << (cpu % 64) }

// PublishCPUs tells the host's other ranks where self may run.
func (h *Host) PublishCPUs(self int) {
	h.ranks[self].cpus.read()
	h.ranks[self].cpus.published.Store(true)
}

// Crowded reports whether self has to take turns with other ranks. One
// that has yet to call PublishCPUs is taken to run where self does.
func (h *Host) Crowded(self int) bool {
	own := &h.ranks[self].cpus
	var all []*CPUs
	spare := countCores(own.Mask)
	for i := range h.ranks {
		other := &h.ranks[i].cpus
		if !other.published.Load() {
			other = own
		}
		if all = append(all, other); other.Mask == own.Mask {
			if spare--; spare < 0 {
				return true // so a rank of a very crowded host reads only a few of the others' pages
			}
		}
	}
	return own.Crowded(all)
}
