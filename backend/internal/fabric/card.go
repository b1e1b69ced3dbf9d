//go:build ofi && cgo && linux

package fabric

import (
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// card is the device behind an offer.
type card struct {
	name    string
	pci     string // its address, if the provider tells
	network string // such as InfiniBand or Ethernet
	speed   int
	down    bool
	rdma    bool // the kernel lists it as an RDMA device
}

func isRDMADevice(name string) bool {
	_, err := os.Stat("/sys/class/infiniband/" + name + "/ports")
	return err == nil
}

// Cards names the cards that a host's ranks can be spread over, and those of them that are nearest to this
// process's CPUs. There are none if the best provider is not hardware.
func Cards(config Config) (all, nearest []string, err error) {
	err = withOffers(config.Size, func(offers []offer) error {
		if offers, err = choose(offers, config); err == nil {
			cards := equalCards(offers)
			all, nearest = namesOf(cards), namesOf(nearestCards(cards, os.DirFS("/sys"), allowedCPUs()))
		}
		return err
	})
	return all, nearest, err
}

// IsCard reports whether name is that of a card, or of libfabric's domain on one.
func IsCard(name string) (is bool) {
	_ = withOffers(largestUniverse, func(offers []offer) error { // Without libfabric only the kernel knows of cards.
		is = slices.ContainsFunc(offers, func(o offer) bool { return o.isNamed(name) })
		return nil
	})
	return is || isRDMADevice(name)
}

// equalCards is the cards of the chosen offers that are as good as the best, and on its kind of network.
func equalCards(chosen []offer) (cards []card) {
	best := chosen[0]
	for _, o := range chosen {
		if o.isHardware() && compareOffers(o, best) == 0 && o.card.network == best.card.network && !slices.Contains(cards, o.card) {
			cards = append(cards, o.card)
		}
	}
	return cards
}

func namesOf(cards []card) (names []string) {
	for _, c := range cards {
		names = append(names, c.name)
	}
	return names
}

func allowedCPUs() func(cpu int) bool {
	const mostCPUs = 8192
	mask := unix.NewCPUSet(mostCPUs)
	_ = unix.SchedGetaffinityDynamic(0, mask) // With no CPU allowed, all cards are equally near.
	return mask.IsSet
}

// nearestCards is those at the least NUMA distance from an allowed CPU, as sys, which is Linux's /sys, has it.
func nearestCards(cards []card, sys fs.FS, allowed func(cpu int) bool) (nearest []card) {
	const nodes = "devices/system/node/"
	online, distances := numbered(sys, nodes+"node"), map[int]int{}
	for _, node := range online {
		if dir := nodes + "node" + strconv.Itoa(node); slices.ContainsFunc(numbered(sys, dir+"/cpu"), allowed) {
			row := numbersIn(sys, dir+"/distance")
			for i, to := range online[:min(len(online), len(row))] {
				if known, ok := distances[to]; !ok || row[i] < known {
					distances[to] = row[i]
				}
			}
		}
	}
	least := 0
	for _, c := range cards {
		device := "class/infiniband/" + c.name + "/device"
		if c.pci != "" {
			device = "bus/pci/devices/" + c.pci
		}
		const sameNode = 10 // ACPI's distance from a node to itself, which stands for one that is unknown
		distance := sameNode
		if node := numbersIn(sys, device+"/numa_node"); len(node) == 1 {
			distance = max(distance, distances[node[0]])
		}
		if nearest == nil || distance < least {
			nearest, least = nil, distance
		}
		if distance == least {
			nearest = append(nearest, c)
		}
	}
	return nearest
}

// numbered is the numbers that follow prefix in the names of files, in order.
func numbered(sys fs.FS, prefix string) (numbers []int) {
	names, _ := fs.Glob(sys, prefix+"[0-9]*") // The pattern is sound.
	for _, name := range names {
		if n, err := strconv.Atoi(strings.TrimPrefix(path.Base(name), path.Base(prefix))); err == nil {
			numbers = append(numbers, n)
		}
	}
	slices.Sort(numbers)
	return numbers
}

// numbersIn is the numbers in a file, or none if it is missing, as on a kernel without NUMA.
func numbersIn(sys fs.FS, name string) (numbers []int) {
	text, _ := fs.ReadFile(sys, name)
	for field := range strings.FieldsSeq(string(text)) {
		if n, err := strconv.Atoi(field); err == nil {
			numbers = append(numbers, n)
		}
	}
	return numbers
}
