package host

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestCrowdingCountsTheRanksThatShareCoresOrAQuota(t *testing.T) {
	on := func(cpus ...int) *CPUs {
		c := new(CPUs)
		for _, cpu := range cpus {
			c.add(cpu)
		}
		return c
	}
	under := func(cgroup uint64, quota float64) *CPUs {
		c := on(0, 1, 2, 3)
		c.Cgroup, c.Quota = cgroup, quota
		return c
	}
	for name, c := range map[string]struct {
		ranks []*CPUs
		want  []bool
	}{
		"a core each":         {[]*CPUs{on(0), on(70)}, []bool{false, false}},
		"unbound":             {[]*CPUs{on(0, 1), on(0, 1)}, []bool{false, false}},
		"too many":            {[]*CPUs{on(0, 1), on(0, 1), on(0, 1)}, []bool{true, true, true}},
		"two of three on one": {[]*CPUs{on(0), on(0), on(1, 2, 3)}, []bool{true, true, false}},
		"one small quota":     {[]*CPUs{under(1, 1.5), under(1, 1.5)}, []bool{true, true}},
		"one large quota":     {[]*CPUs{under(1, 2), under(1, 2)}, []bool{false, false}},
		"a quota each":        {[]*CPUs{under(1, 1), under(2, 0.5)}, []bool{false, false}},
	} {
		for rank, own := range c.ranks {
			assert.Equal(t, c.want[rank], own.Crowded(c.ranks), "%s: rank %d", name, rank)
		}
	}
}
