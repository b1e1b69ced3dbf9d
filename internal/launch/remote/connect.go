package remote

import (
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"sync"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/oriel-rma/oriel/internal/awake"
	"github.com/oriel-rma/oriel/internal/launch"
)

const (
	statusFailed = 1
	mostAtOnce   = 64 // hosts that are being prepared
)

// Config describes a job's hosts.
type Config struct {
	Hosts  []Host
	Layout []int    // from Place
	SSH    []string // the command, and any options of the user's

	Programs []Program // in the order of their ranks
	Env      []string  // what the job adds to each host's environment
	Bind     launch.Binding

	StartTimeout, PeerTimeout time.Duration
}

// Program is one of a job's programs.
type Program struct {
	Path  string // as the job's commands will give it
	Ranks int
	File  *os.File // what to copy; nil for every program if they are on the hosts already
}

// refusal is why a host is not ready, in its own words.
type refusal struct {
	host string
	readiness
}

func (r refusal) Error() string { return "on host " + r.host + ": " + r.readiness.Error }

// Connect prepares every host, side by side. If one can't be, it gives up on all,
// and returns an error that names that host and a status for the launcher.
func Connect(c Config) (site *Site, status int, err error) {
	if thisSystem() == "" {
		return nil, statusFailed, errors.New("ranks can be started on other hosts only from Linux")
	}
	agent, size, err := openSelf()
	if err != nil {
		return nil, statusFailed, fmt.Errorf("cannot read this program's file to copy it to the hosts: %w", err)
	}
	defer agent.Close()

	site = &Site{layout: c.Layout, changed: make(chan struct{}, 1), over: make(chan struct{})}
	ctx, giveUp := context.WithCancelCause(context.Background())
	defer giveUp(nil)
	var preparing sync.WaitGroup
	turns, first := make(chan struct{}, mostAtOnce), 0
	for i, ranks := range c.Layout {
		if turns <- struct{}{}; ctx.Err() != nil {
			break
		}
		l := &link{site: site, name: c.Hosts[i].Name, first: first, ranks: ranks, running: map[int]bool{}}
		site.links, first = append(site.links, l), first+ranks
		preparing.Go(func() {
			if err := l.connect(ctx, &c, c.command(c.Hosts[i], agent, size), io.NewSectionReader(agent, 0, size)); err != nil {
				giveUp(err)
			}
			<-turns
		})
	}
	preparing.Wait()
	if err := context.Cause(ctx); err != nil {
		site.Close()
		r, _ := errors.AsType[refusal](err)
		return nil, cmp.Or(r.Status, statusFailed), err
	}
	for _, l := range site.links {
		l.orders = make(chan queued, l.ranks+spareOrders)
		go l.send()
		go l.receive()
	}
	return site, 0, nil
}

func openSelf() (file *os.File, size int64, err error) {
	path, err := os.Executable()
	if err != nil {
		return nil, 0, err
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil, 0, err
	}
	file, err = os.Open(path)
	return file, info.Size(), err
}

func (l *link) connect(ctx context.Context, c *Config, command []string, agent io.Reader) (err error) {
	if l.shell, err = startShell(command); err != nil {
		return fmt.Errorf("cannot reach host %s: %w", l.name, err)
	}
	ctx, cancel := awake.WithTimeout(ctx, c.StartTimeout)
	defer cancel()
	keep := context.AfterFunc(ctx, func() {
		l.shell.kill()
		l.shell.hangUp()
	})
	if command[len(command)-1] != AgentCommand {
		err = l.shell.sendAgent(l.name, agent)
	}
	if err == nil {
		err = l.prepare(c)
	}
	if !keep() { // if another host's error ended ctx, that is the one that counts
		return fmt.Errorf("host %s was not ready within %v (ORIEL_START_TIMEOUT)", l.name, c.StartTimeout)
	}
	return err
}

// prepare gives the agent its plan, and waits for the answer.
func (l *link) prepare(c *Config) error {
	if _, err := l.shell.await(agentMark); err != nil {
		return fmt.Errorf("host %s cannot run this build of oriel (one made with CGO_ENABLED=0 needs no library): %s", l.name, l.shell.end())
	}
	session, err := yamux.Client(pipes{l.shell.in, l.shell.input, l.shell.hangUp}, muxConfig())
	if err != nil {
		return err
	}
	control, err := session.OpenStream()
	var answer readiness
	if err == nil {
		l.encoder, l.decoder = gob.NewEncoder(control), gob.NewDecoder(control)
		if err = l.sendPlan(c, session); err == nil {
			err = l.decoder.Decode(&answer)
		}
	}
	switch file, ok := errors.AsType[*os.PathError](err); {
	case ok && file.Op == "read" && !session.IsClosed():
		return fmt.Errorf("cannot copy the program to host %s: %w", l.name, err)
	case err != nil:
		return fmt.Errorf("lost host %s: %s", l.name, l.shell.end())
	case answer.Status != 0:
		return refusal{l.name, answer}
	}
	return nil
}

func (l *link) sendPlan(c *Config, session *yamux.Session) (err error) {
	p := plan{Ranks: l.ranks, Bind: c.Bind, Env: c.Env, Copied: c.Programs[0].File != nil}
	p.Dir, _ = os.Getwd() // with none, the ranks start where ssh leaves them
	var files []*os.File
	first := 0
	for _, program := range c.Programs {
		if first < l.first+l.ranks && l.first < first+program.Ranks {
			p.Programs, files = append(p.Programs, program.Path), append(files, program.File)
		}
		first += program.Ranks
	}
	if err := l.encoder.Encode(p); err != nil {
		return err
	}
	for i := 0; p.Copied && i < len(files); i++ {
		stream, err := session.OpenStream()
		if err != nil {
			return err
		}
		if _, err := io.Copy(stream, io.NewSectionReader(files[i], 0, math.MaxInt64)); err != nil {
			return err
		}
		_ = stream.Close() // if the session has ended, the next call says so
	}
	l.input, l.streams, err = openStreams(l.ranks, session.OpenStream)
	return err
}
