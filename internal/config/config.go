// Package config reads the ORIEL_ environment variables.
package config

import (
	"os"
	"strings"
	"time"

	"github.com/oriel-rma/oriel/internal/cluster"
	"github.com/oriel-rma/oriel/internal/errs"
)

const (
	// MaxRanks is the most ranks that a job may have.
	MaxRanks = 65536
	// MaxLocalRanks is the most ranks that a job may have on one host.
	MaxLocalRanks = 4096
	// NoRank is Config.Rank when ORIEL_RANK is not set.
	NoRank = -1
)

// Config is what the environment asks for.
type Config struct {
	NP           int           // ORIEL_NP; 0 if unset
	Engine       string        // ORIEL_ENGINE, in lower case
	Sleep        bool          // ORIEL_WAIT=sleep
	Check        bool          // ORIEL_CHECK
	Profile      string        // ORIEL_PROFILE, a directory; empty for no profile
	CPUProfile   string        // ORIEL_CPUPROFILE, likewise
	Iface        string        // ORIEL_IFACE
	StartTimeout time.Duration // ORIEL_START_TIMEOUT
	PeerTimeout  time.Duration // ORIEL_PEER_TIMEOUT
	Grace        time.Duration // ORIEL_GRACE; 0 if unset, which leaves the survivors of a failure under a second
	HeapLimit    int64         // ORIEL_HEAP_LIMIT, in bytes; 0 if unset
	Rank         int           // ORIEL_RANK; NoRank if unset
	Size         int           // ORIEL_SIZE; 0 if unset
	Addr         string        // ORIEL_ADDR
	Token        string        // ORIEL_TOKEN

	// Cluster, which only tests set, spreads a job of goroutines over imaginary hosts.
	Cluster *cluster.Cluster
}

// Default is the configuration of an empty environment.
func Default() Config {
	return Config{Engine: "auto", StartTimeout: time.Minute, PeerTimeout: time.Minute, Rank: NoRank}
}

// Load reads the environment. An empty variable counts as unset. A bad value is
// an error of class Arg that lists the valid ones.
func Load() (Config, error) { return LoadFrom(os.Environ()) }

// LoadFrom is Load for the environment env, in which later entries win.
func LoadFrom(env []string) (Config, error) {
	values := map[string]string{}
	for _, entry := range env {
		if name, value, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "ORIEL_") {
			values[name] = value
		}
	}
	c := Default()
	for _, v := range variables() {
		text := values[v.Name]
		if text != "" && !v.set(&c, text) {
			return Default(), errs.New(errs.Arg, "%s=%q is not valid: it takes %s", v.Name, text, v.Valid)
		}
	}
	return c, nil
}

// Setting is a variable and its value in this process.
type Setting struct {
	Variable
	Value string // the default if the variable is not set; never the token itself
	IsSet bool
}

// Settings lists every variable, for people to read.
func Settings() []Setting {
	var list []Setting
	for _, v := range variables() {
		s := Setting{Variable: v, Value: v.Default}
		if text := os.Getenv(v.Name); text != "" {
			s.Value, s.IsSet = text, true
			if v.secret {
				s.Value = "(hidden)"
			}
		}
		list = append(list, s)
	}
	return list
}
