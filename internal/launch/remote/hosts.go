package remote

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/oriel-rma/oriel/internal/config"
)

// Host is a machine that ssh can reach.
type Host struct {
	Name     string // as ssh takes it, perhaps with a user
	Port     int    // 0 leaves it to ssh
	Slots    int    // how many ranks it takes in each round
	MaxSlots int    // the most that it takes; 0 means no limit of its own
}

var (
	// A name starts with no dash and has nothing that a shell would act on, for ssh
	// may put it into the ProxyCommand of a user's configuration.
	hostName = regexp.MustCompile(`^([\pL\pN_][\pL\pN_.@-]*@)?[\pL\pN_:][\pL\pN_.:%-]*$`)
	// An IPv6 address needs brackets only if a count follows it.
	withSlots    = regexp.MustCompile(`^(?:([^:\[\]]*):([^:]*)|([^\[\]]*@)?\[(.*)\](?::(.*))?)$`)
	aroundEquals = regexp.MustCompile(`\s*=\s*`)
)

// ParseList reads hosts that commas part, each NAME or NAME:SLOTS.
func ParseList(list string) ([]Host, error) {
	var hosts []Host
	for entry := range strings.SplitSeq(list, ",") {
		h, err := parseName(strings.TrimSpace(entry))
		if err != nil {
			return nil, err
		}
		hosts = append(hosts, h)
	}
	return merge(hosts), nil
}

// ParseFile reads a hostfile in Open MPI's form or in MPICH's.
func ParseFile(text string) ([]Host, error) {
	var hosts []Host
	for i, line := range strings.Split(strings.TrimPrefix(text, "\ufeff"), "\n") {
		line, _, _ = strings.Cut(line, "#")
		words := strings.Fields(aroundEquals.ReplaceAllString(line, "="))
		if len(words) == 0 {
			continue
		}
		h, err := parseName(words[0])
		for _, word := range words[1:] {
			err = cmp.Or(err, h.set(word))
		}
		if err == nil && h.MaxSlots != 0 && h.Slots > h.MaxSlots {
			err = fmt.Errorf("%s has %d slots, and at most %d", h.Name, h.Slots, h.MaxSlots)
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", i+1, err)
		}
		hosts = append(hosts, h)
	}
	if len(hosts) == 0 {
		return nil, errors.New("it names no host")
	}
	return merge(hosts), nil
}

func parseName(text string) (h Host, err error) {
	h.Name = text
	if m := withSlots.FindStringSubmatch(text); m != nil {
		if h.Name = m[1] + m[3] + m[4]; !strings.HasSuffix(text, "]") {
			h.Slots, err = count(text, m[2]+m[5], config.MaxLocalRanks)
		}
	}
	if !hostName.MatchString(h.Name) {
		return h, fmt.Errorf("%.80q is not a host: that is [USER@]NAME[:SLOTS], of letters, digits, dots and dashes", text)
	}
	return h, err
}

// set takes a word that follows a host's name in a hostfile.
func (h *Host) set(word string) (err error) {
	switch key, value, _ := strings.Cut(word, "="); strings.ReplaceAll(strings.ToLower(key), "-", "_") {
	case "slots", "cpu", "count":
		h.Slots, err = count(word, value, config.MaxLocalRanks)
	case "max_slots", "slots_max":
		h.MaxSlots, err = count(word, value, config.MaxRanks)
	case "port":
		h.Port, err = count(word, value, math.MaxUint16)
	case "user", "username":
		if h.Name = value + "@" + h.Name[strings.LastIndex(h.Name, "@")+1:]; !hostName.MatchString(h.Name) {
			err = fmt.Errorf("%.80q is not a user's name", value)
		}
	case "ifhn", "binding": // MPICH's choices of a network and of CPUs, which are ORIEL_IFACE and --bind here
	default:
		err = fmt.Errorf("%.80q is not understood: a line is one host, and may add slots=N, max_slots=N, user=NAME or port=N", word)
	}
	return err
}

func count(word, text string, most int) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 || n > most {
		return 0, fmt.Errorf("%.80q is not valid: it takes a whole number from 1 to %d", word, most)
	}
	return n, nil
}

// merge adds up the slots of a host that is named more than once, as in the lists that schedulers write.
func merge(hosts []Host) (merged []Host) {
	index := map[Host]int{}
	for _, h := range hosts {
		h.Slots = cmp.Or(h.Slots, h.MaxSlots, 1)
		key := Host{Name: h.Name, Port: h.Port}
		i, seen := index[key]
		if !seen {
			index[key], merged = len(merged), append(merged, h)
			continue
		}
		m := &merged[i]
		m.Slots += h.Slots
		if m.MaxSlots != 0 || h.MaxSlots != 0 {
			m.MaxSlots = max(m.MaxSlots+h.MaxSlots, m.Slots)
		}
	}
	return merged
}

// Slots is the size of a job that fills the hosts.
func Slots(hosts []Host) (n int) {
	for _, h := range hosts {
		n += h.Slots
	}
	return n
}

// Place returns how many ranks each host takes. The hosts' slots are filled in
// order, round after round. Hosts at the end that take none are left out.
func Place(hosts []Host, ranks int) (layout []int, err error) {
	if ranks < 1 || ranks > config.MaxRanks {
		return nil, fmt.Errorf("cannot run %d ranks: a job takes 1 to %d", ranks, config.MaxRanks)
	}
	layout = make([]int, min(len(hosts), ranks))
	for left := ranks; left > 0; {
		before := left
		for i := range layout {
			room := min(cmp.Or(hosts[i].MaxSlots, config.MaxLocalRanks), config.MaxLocalRanks) - layout[i]
			n := min(hosts[i].Slots, room, left)
			layout[i], left = layout[i]+n, left-n
		}
		if left == before {
			return nil, fmt.Errorf("cannot run %d ranks: these hosts take at most %d (their max_slots, or %d each)", ranks, ranks-left, config.MaxLocalRanks)
		}
	}
	for layout[len(layout)-1] == 0 {
		layout = layout[:len(layout)-1]
	}
	return layout, nil
}
