package config

import (
	"math"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Variable describes one environment variable.
type Variable struct {
	Name    string
	Meaning string
	Valid   string // the values that it takes, in words
	Default string // empty if there is none

	secret bool
	set    func(c *Config, text string) (ok bool)
}

func variables() []Variable {
	const duration = "a positive time, such as 90, 90s or 2m"
	const directory = "a directory with no space at either end, such as ./profile; it is not a switch"
	upTo := func(low, high int) string {
		return "a whole number from " + strconv.Itoa(low) + " to " + strconv.Itoa(high)
	}
	return []Variable{{
		Name: "ORIEL_NP", Meaning: "how many copies of itself a program runs when no launcher started it",
		Valid: upTo(1, MaxLocalRanks),
		set:   func(c *Config, s string) bool { return setInt(&c.NP, s, 1, MaxLocalRanks) },
	}, {
		Name: "ORIEL_ENGINE", Meaning: "the engine that moves data",
		Valid: "auto, direct, copy, tcp or fabric", Default: "auto",
		set: func(c *Config, s string) bool {
			c.Engine = strings.ToLower(s)
			return isOneOf(s, "auto", "direct", "copy", "tcp", "fabric")
		},
	}, {
		Name: "ORIEL_WAIT", Meaning: "whether a waiting rank spins first, or sleeps at once",
		Valid: "auto or sleep", Default: "auto",
		set: func(c *Config, s string) bool {
			c.Sleep = isOneOf(s, "sleep")
			return c.Sleep || isOneOf(s, "auto")
		},
	}, {
		Name: "ORIEL_CHECK", Meaning: "whether to make the costly checks of a program's correctness",
		Valid: "1, true, on, yes, 0, false, off or no", Default: "0",
		set: func(c *Config, s string) bool {
			c.Check = isOneOf(s, "1", "true", "on", "yes")
			return c.Check || isOneOf(s, "0", "false", "off", "no")
		},
	}, {
		Name: "ORIEL_PROFILE", Meaning: "where to write a report of where the job's time goes",
		Valid: directory,
		set:   func(c *Config, s string) bool { c.Profile = s; return isDirectory(s) },
	}, {
		Name: "ORIEL_CPUPROFILE", Meaning: "where to write a CPU profile of each rank, for go tool pprof",
		Valid: directory,
		set:   func(c *Config, s string) bool { c.CPUProfile = s; return isDirectory(s) },
	}, {
		Name: "ORIEL_IFACE", Meaning: "the network that carries traffic between hosts",
		Valid: "an interface's name, such as eth0, or a subnet, such as 10.1.0.0/16",
		set: func(c *Config, s string) bool {
			c.Iface = s
			_, _, err := net.ParseCIDR(s)
			return err == nil || !strings.Contains(s, "/")
		},
	}, {
		Name: "ORIEL_START_TIMEOUT", Meaning: "how long start-up waits for every rank",
		Valid: duration, Default: "60s",
		set: func(c *Config, s string) (ok bool) { c.StartTimeout, ok = ParseDuration(s); return ok },
	}, {
		Name: "ORIEL_PEER_TIMEOUT", Meaning: "how long another host may be silent before it counts as failed",
		Valid: duration, Default: "60s",
		set: func(c *Config, s string) (ok bool) { c.PeerTimeout, ok = ParseDuration(s); return ok },
	}, {
		Name: "ORIEL_GRACE", Meaning: "how long the other ranks may go on after one has failed",
		Valid: "a time, such as 90, 90s or 2m, or 0", Default: "0",
		set: func(c *Config, s string) (ok bool) { c.Grace, ok = ParseDurationOrZero(s); return ok },
	}, {
		Name: "ORIEL_HEAP_LIMIT", Meaning: "the most memory that a job's ranks on one host may allocate",
		Valid: "a positive number of bytes, or of K, M, G or T (powers of 1024), such as 512M or 2GiB",
		set:   func(c *Config, s string) (ok bool) { c.HeapLimit, ok = parseBytes(s); return ok },
	}, {
		Name: "ORIEL_RANK", Meaning: "this process's rank at the rendezvous",
		Valid: upTo(0, MaxRanks-1),
		set:   func(c *Config, s string) bool { return setInt(&c.Rank, s, 0, MaxRanks-1) },
	}, {
		Name: "ORIEL_SIZE", Meaning: "how many ranks meet at the rendezvous",
		Valid: upTo(1, MaxRanks),
		set:   func(c *Config, s string) bool { return setInt(&c.Size, s, 1, MaxRanks) },
	}, {
		Name: "ORIEL_ADDR", Meaning: "where rank 0 serves the rendezvous",
		Valid: "HOST:PORT with a port from 1 to 65535, such as node0:7400",
		set: func(c *Config, s string) bool {
			c.Addr = s
			host, port, err := net.SplitHostPort(s)
			return err == nil && host != "" && setInt(new(int), port, 1, math.MaxUint16)
		},
	}, {
		Name: "ORIEL_TOKEN", Meaning: "the secret that admits a rank to the rendezvous",
		Valid: "any text, the same on every rank and hard to guess", secret: true,
		set: func(c *Config, s string) bool { c.Token = s; return true },
	}}
}

func isOneOf(text string, words ...string) bool {
	return slices.Contains(words, strings.ToLower(text))
}

// isDirectory reports whether text is likely to be meant as a directory's name. With ORIEL_PROFILE=0 a user means none.
func isDirectory(text string) bool {
	return text == strings.TrimSpace(text) && !isOneOf(text, "1", "true", "on", "yes", "0", "false", "off", "no")
}

func setInt(to *int, text string, low, high int) bool {
	n, err := strconv.Atoi(text)
	*to = n
	return err == nil && low <= n && n <= high
}

// ParseDuration reads a positive time: a number of seconds, or a Go duration.
func ParseDuration(text string) (d time.Duration, ok bool) {
	d, ok = ParseDurationOrZero(text)
	return d, ok && d > 0
}

// ParseDurationOrZero is ParseDuration for a time that may be 0.
func ParseDurationOrZero(text string) (d time.Duration, ok bool) {
	if strings.Trim(text, "0123456789.") == "" {
		text += "s"
	}
	d, err := time.ParseDuration(text)
	return d, err == nil && d >= 0
}

func parseBytes(text string) (n int64, ok bool) {
	text = strings.ToUpper(text)
	unit := strings.TrimLeft(text, "0123456789")
	n, err := strconv.ParseInt(strings.TrimSuffix(text, unit), 10, 64)
	if err != nil || n == 0 {
		return 0, false
	}
	if unit == "" || unit == "B" {
		return n, true
	}
	for i, prefix := range []string{"K", "M", "G", "T"} {
		if unit == prefix || unit == prefix+"B" || unit == prefix+"IB" {
			shift := 10 * (i + 1)
			return n << shift, n <= math.MaxInt64>>shift
		}
	}
	return 0, false
}
