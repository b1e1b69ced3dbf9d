package backend

import (
	"github.com/oriel-rma/oriel/backend/internal/shm"
	"github.com/oriel-rma/oriel/internal/race"
)

// alias is a second mapping of an allocated part, or of a shared region's block. The race detector ignores the memory that
// processes share, so under the checker the program is given the alias instead. The zero alias stands for nothing.
type alias struct {
	of, mem []byte
	undo    func()
}

// maxAlias is the most bytes that are given an alias. The collector counts them as in use.
const maxAlias = 1 << 30

func newAlias(r *region) (a alias) {
	if a.of = r.block[:cap(r.block)]; r.block == nil && r.owned != nil {
		a.of = r.mem
	}
	if !race.Enabled || len(a.of) > maxAlias {
		return alias{}
	}
	mem, undo := r.rt.host.Space.Alias(a.of)
	if mem == nil {
		return alias{}
	}
	a.mem, a.undo = mem, undo
	r.team.AtClose(a.undo)
	return a
}

// visible is mem in the alias, or mem itself if it lies elsewhere.
func (a *alias) visible(mem []byte) []byte {
	if offset := shm.Address(mem) - shm.Address(a.of); a.mem != nil && offset >= 0 && offset < len(a.of) {
		return shm.Cut(a.mem, offset, len(mem))
	}
	return mem
}
