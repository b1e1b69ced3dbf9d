package check

import (
	"bytes"
	"strings"

	"github.com/oriel-rma/oriel/internal/caller"
)

// unnamed is the number of the sites for whose text there was no room.
const unnamed = -1

// siteNumber is where the ledger has the text of a site.
func (l *ledger) siteNumber(s caller.Site) int32 {
	if number, known := l.siteNumbers[s]; known {
		return number
	}
	text := []byte(s.Call + "\n" + s.Place + "\x00")
	number := bytes.Index(l.sites[:l.siteBytes], text)
	if number == unnamed && l.siteBytes+len(text) <= sitesSize {
		number = l.siteBytes
		extend(&l.sites, number+len(text))
		l.siteBytes += copy(l.sites[number:], text)
	}
	insert(&l.siteNumbers, s, int32(number))
	return int32(number)
}

func (l *ledger) site(number int32) (s caller.Site) {
	if number == unnamed {
		return caller.Site{Call: "an operation", Place: "an unknown place"}
	}
	text, _, _ := bytes.Cut(l.sites[number:], []byte{0})
	s.Call, s.Place, _ = strings.Cut(string(text), "\n")
	return s
}

// recentSites spares most loops the hashing of their sites. It is for one ledger, and under its lock.
type recentSites struct {
	sites   [4]caller.Site
	numbers [4]int32
	added   int
}

func (r *recentSites) number(l *ledger, s *caller.Site) int32 {
	for i := range min(r.added, len(r.sites)) {
		if r.sites[i].Call == s.Call && r.sites[i].Place == s.Place {
			return r.numbers[i]
		}
	}
	i := r.added % len(r.sites)
	r.sites[i], r.numbers[i] = *s, l.siteNumber(*s)
	r.added++
	return r.numbers[i]
}
