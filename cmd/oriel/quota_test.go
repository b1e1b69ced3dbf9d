package main

import (
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
)

func TestRanksFitTheCPUQuota(t *testing.T) {
	const v2, v1 = "0::/pod/main\n", "5:cpuset:/other\n4:cpu,cpuacct:/docker/x\n0::/\n"
	for name, c := range map[string]struct {
		cgroups string
		files   map[string]string
		want    int
	}{
		"no cgroups":      {"", nil, 64},
		"no quota":        {v2, map[string]string{"pod/main/cpu.max": "max 100000\n"}, 64},
		"two CPUs":        {v2, map[string]string{"pod/main/cpu.max": "200000 100000\n"}, 2},
		"part of one":     {v2, map[string]string{"pod/main/cpu.max": "10000 100000\n"}, 1},
		"above the host":  {v2, map[string]string{"pod/main/cpu.max": "9900000 100000\n"}, 64},
		"on the parent":   {v2, map[string]string{"pod/main/cpu.max": "800000 100000\n", "pod/cpu.max": "250000 100000\n"}, 3},
		"v1, no quota":    {v1, map[string]string{"cpu/docker/x/cpu.cfs_quota_us": "-1\n", "cpu/docker/x/cpu.cfs_period_us": "100000\n"}, 64},
		"v1, a container": {v1, map[string]string{"cpu/cpu.cfs_quota_us": "100000\n", "cpu/cpu.cfs_period_us": "50000\n"}, 2},
	} {
		root := fstest.MapFS{"proc/self/cgroup": {Data: []byte(c.cgroups)}}
		for file, text := range c.files {
			root["sys/fs/cgroup/"+file] = &fstest.MapFile{Data: []byte(text)}
		}
		assert.Equal(t, c.want, withinQuota(root, 64), name)
	}
}
