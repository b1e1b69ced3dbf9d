package shm

import "slices"

// aliaser is a backing whose pages can be mapped twice.
type aliaser interface {
	alias(start, size int) (mem []byte, undo func())
}

// alias is a second mapping of some of a chunk.
type alias struct {
	mem []byte
	of  Location
}

// Alias returns mem, which is in the space, at other addresses: those of an allocation of Go's, where the race detector sees
// loads and stores. It returns nil if mem is Go memory already, or if the system refuses. After undo the contents are unspecified.
func (s *Space) Alias(mem []byte) (second []byte, undo func()) {
	at := s.Locate(mem)
	backing, ok := s.backing.(aliaser)
	if !ok || !at.Valid() {
		return nil, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	second, unmap := backing.alias(at.Chunk.Start+at.Offset, len(mem))
	if second == nil {
		return nil, nil
	}
	a := &alias{second, at}
	s.aliases = append(s.aliases, a)
	return second, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if i := slices.Index(s.aliases, a); i >= 0 {
			unmap()
			s.aliases = slices.Delete(s.aliases, i, i+1)
		}
	}
}

func (s *Space) locateInAliases(mem []byte) Location {
	for _, a := range s.aliases {
		if offset := Address(mem) - Address(a.mem); len(mem) > 0 && offset >= 0 && offset+len(mem) <= len(a.mem) {
			return Location{a.of.Chunk, a.of.Offset + offset}
		}
	}
	return Location{}
}
