package cpu

import (
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
)

func TestQuotaNamesTheCgroupThatSetsIt(t *testing.T) {
	for own, want := range map[string][]any{"max": {1.5, "sys/fs/cgroup/job"}, "50000": {0.5, "sys/fs/cgroup/job/task"}} {
		cpus, cgroup := Quota(fstest.MapFS{
			"proc/self/cgroup":               {Data: []byte("0::/job/task\n")},
			"sys/fs/cgroup/job/cpu.max":      {Data: []byte("150000 100000\n")},
			"sys/fs/cgroup/job/task/cpu.max": {Data: []byte(own + " 100000\n")},
		})
		assert.Equal(t, want, []any{cpus, cgroup})
	}
}
