package shm

import "bytes"

// This file decides when a new block gets its pages, and of which size they are.

const (
	hugePage = 2 << 20

	// Blocks between these sizes get their pages at once; larger ones may be meant as sparse.
	populateFrom, populateTo = 64 << 10, 64 << 20

	// Huge pages come six times as fast, so a block up to hugeTo gets them at once too,
	// unless the host's heaps then hold more than a hugeShare'th of the memory.
	hugeTo, hugeShare = 256 << 20, 16
)

func alignmentOf(size int) int {
	switch {
	case size >= hugePage:
		return hugePage
	case size >= populateFrom:
		return pageSize
	}
	return Alignment
}

// pagingOf is what prepares a new block of size bytes, with which the host's heaps hold committed bytes.
// A page is charged to the cgroup that touches it first, so an owner whose cgroup is apart from its peers' touches all.
func pagingOf(size, committed int, isApart bool) func(mem []byte) {
	switch {
	case isApart:
		return func(mem []byte) { useHugePages(mem); Populate(mem); touch(mem) }
	case size >= populateFrom && size <= populateTo:
		return func(mem []byte) { useHugePages(mem); Populate(mem) }
	case size > populateTo && size <= hugeTo && committed <= TotalMemory()/hugeShare:
		return useHugePages
	}
	return func([]byte) {}
}

// useHugePages gives huge pages to the parts of a new block that they fit, until the system refuses one.
// They spare scattered accesses their misses in the TLB.
func useHugePages(mem []byte) {
	for at := -Address(mem) & (hugePage - 1); at+hugePage <= len(mem); at += hugePage {
		mem[at] = 0 // The kernel collapses nothing that is wholly absent.
		if !collapse(mem[at : at+hugePage]) {
			return
		}
	}
}

func touch(mem []byte) {
	for at := 0; at < len(mem); at += pageSize {
		mem[at] = 0
	}
	mem[len(mem)-1] = 0
}

// clearWritten clears those pages of mem whose copy in contents is not zero, and so makes no other resident.
func clearWritten(mem, contents []byte) {
	for at := 0; at < len(mem); at += pageSize {
		end := min(at+pageSize, len(mem))
		if bytes.Count(contents[at:end], []byte{0}) != end-at {
			clear(mem[at:end])
		}
	}
}
