// Package remote runs a job's ranks on other hosts, which need only sshd and a POSIX shell.
//
// On each host ssh runs a short script, which takes a copy of the launcher's own
// binary into a file with no name and runs it as the agent. The agent starts that
// host's ranks and relays their streams; it understands none of them. So the launcher
// serves PMI, keeps lines apart and judges failures exactly as it does on one host.
//
// Everything travels on ssh's standard input and output, so no command line holds
// an argument, a variable or the job's secret:
//
//	script    hostMark, and what uname -sm prints
//	launcher  its binary
//	agent     agentMark
//
// From there on yamux carries these streams, which the launcher opens in this order:
//
//	control   gob: a plan and its readiness; then orders, and a report for each exit
//	programs  one for each program that is copied
//	input     for rank 0
//	ranks     output, errors and PMI, for each rank
//
// When its input ends, however the launcher ended, the agent kills what is left and exits.
package remote

import (
	"io"
	"math"
	"syscall"

	"github.com/hashicorp/yamux"

	"github.com/oriel-rma/oriel/internal/config"
	"github.com/oriel-rma/oriel/internal/launch"
)

const (
	// AgentCommand is the argument for which the launcher's binary must call Serve.
	AgentCommand = "oriel-agent"

	hostMark  = "oriel-host:"
	agentMark = "oriel-agent-is-running"
)

// plan is what a host must have ready before any rank of the job starts.
type plan struct {
	Ranks    int
	Bind     launch.Binding
	Dir      string
	Env      []string
	Programs []string // the paths that its commands will have
	Copied   bool
}

// readiness answers a plan.
type readiness struct {
	Status int // 0 if the host is ready
	Error  string
}

// order asks for one thing.
type order struct {
	Start  *launch.Command
	Input  bool // the rank that starts reads the input stream
	Signal syscall.Signal
	Finish bool // as for a launch.Source, of every stream
}

// report tells of a rank's end.
type report struct {
	Exit        launch.Exit
	Descendants bool
	Idle        bool // it tells of nothing
}

// rankStreams are a rank's output, errors and PMI.
type rankStreams [3]*yamux.Stream

// openStreams gets the input stream and those of the ranks, by opening or by accepting them.
func openStreams(ranks int, next func() (*yamux.Stream, error)) (input *yamux.Stream, all []rankStreams, err error) {
	input, err = next()
	all = make([]rankStreams, ranks)
	for rank := range all {
		for i := 0; i < len(all[rank]) && err == nil; i++ {
			all[rank][i], err = next()
		}
	}
	return input, all, err
}

// muxConfig has no timeouts, because the launcher may be stopped for any time. It is ssh that notices a silent host.
func muxConfig() *yamux.Config {
	c := yamux.DefaultConfig()
	c.AcceptBacklog = 4 * config.MaxLocalRanks
	c.EnableKeepAlive, c.StreamOpenTimeout, c.StreamCloseTimeout, c.ConnectionWriteTimeout = false, 0, 0, math.MaxInt64
	c.LogOutput = io.Discard
	return c
}

// pipes joins two one-way streams.
type pipes struct {
	io.Reader
	io.Writer
	close func()
}

func (p pipes) Close() error {
	p.close()
	return nil
}
