package backend

import (
	"github.com/oriel-rma/oriel/backend/internal/host"
	"github.com/oriel-rma/oriel/internal/boot"
	"github.com/oriel-rma/oriel/internal/config"
)

// placeAll makes the runtimes of ranks that are all in this process. They share one host, unless a test imagines a cluster.
func placeAll(jobs []boot.Job, cfg config.Config) ([]*Runtime, error) {
	runtimes, places, byHost := make([]*Runtime, len(jobs)), make([]place, len(jobs)), map[int][]int{}
	for rank := range jobs {
		name := cfg.Cluster.Host(rank)
		byHost[name] = append(byHost[name], rank)
	}
	for _, ranks := range byHost {
		h, err := host.NewPrivate(len(ranks))
		if err != nil {
			return nil, err
		}
		for index, rank := range ranks {
			rt, err := newRuntime(jobs[rank], cfg)
			if err != nil {
				return nil, err
			}
			rt.host, rt.index, rt.places, rt.neighbours, rt.siblings = h, index, places, ranks, runtimes
			rt.census = census{neighbours: len(ranks), oneMachine: true}
			runtimes[rank], places[rank] = rt, place{host: int32(ranks[0]), index: int32(index)}
		}
	}
	return runtimes, nil
}
