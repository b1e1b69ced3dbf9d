package remote

import (
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/launch"
)

const idleTime = 15 * time.Second

// agent runs one host's ranks for the launcher.
type agent struct {
	plan
	paths   map[string]string // of each program, where it is on this host
	copies  []*os.File        // which stay open, or the programs would vanish
	input   *yamux.Stream
	streams []rankStreams // of the ranks that have yet to start
	local   *launch.Local
	sources []launch.Source
	running int
	reports chan report // has room for every rank
}

// Serve is the agent. It speaks to the launcher on the standard streams, until the launcher has gone.
func Serve() error {
	runtime.LockOSThread() // as launch.Local asks
	keepFromRanks(4)       // the script's descriptor of this binary
	signalled, stop := signal.NotifyContext(context.Background(), syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM)
	defer stop() // not sooner, or a signal could come between the launcher's end and killAll
	ctx, leave := context.WithCancel(signalled)
	defer leave()
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // so that a write returns its error; the ranks would inherit Ignore
	fmt.Println(agentMark)
	session, err := yamux.Server(pipes{os.Stdin, os.Stdout, leave}, muxConfig())
	if err != nil {
		return err
	}
	accept := func() (*yamux.Stream, error) { return session.AcceptStreamWithContext(ctx) }
	control, err := accept()
	if err != nil {
		return err
	}
	encoder, decoder := gob.NewEncoder(control), gob.NewDecoder(control)
	a := &agent{paths: map[string]string{}}
	if err := decoder.Decode(&a.plan); err != nil {
		return err
	}
	var answer readiness
	if answer.Status, err = a.prepare(accept); err != nil {
		answer.Error = errs.Detail(err)
	}
	if encoder.Encode(answer) != nil || err != nil {
		<-ctx.Done()
		return nil
	}
	defer a.local.Close()

	a.reports = make(chan report, a.Ranks)
	go a.send(encoder)
	a.obey(ctx, receiveOrders(decoder, leave))
	a.killAll()
	return errors.New("the agent ended its ranks: " + context.Cause(ctx).Error()) // seen only if the launcher is still there
}

// prepare takes all that the launcher sends, even if the host can't run the job: the launcher listens only afterwards.
func (a *agent) prepare(accept func() (*yamux.Stream, error)) (status int, err error) {
	for _, entry := range a.Env { // PATH may be among them
		name, value, _ := strings.Cut(entry, "=")
		_ = os.Setenv(name, value)
	}
	if os.Chdir(a.Dir) == nil {
		_ = os.Setenv("PWD", a.Dir)
	}
	for _, program := range a.Programs {
		var problem error
		found := statusFailed
		if a.Copied {
			problem = a.receive(program, accept)
		} else {
			a.paths[program], found, problem = launch.Find(program)
		}
		if err == nil && problem != nil {
			status, err = found, problem
		}
	}
	var broken error
	a.input, a.streams, broken = openStreams(a.Ranks, accept)
	if err = cmp.Or(err, broken); err == nil {
		a.local, err = launch.NewLocal(a.Ranks, a.Bind, "")
	}
	if err != nil {
		return cmp.Or(status, statusFailed), err
	}
	return 0, nil
}

// receive keeps a program in memory, where it needs no directory and can't be left behind.
func (a *agent) receive(program string, accept func() (*yamux.Stream, error)) error {
	stream, err := accept()
	if err != nil {
		return err
	}
	defer stream.Close()
	file, path, err := memoryFile(program)
	if err == nil {
		a.copies, a.paths[program] = append(a.copies, file), path
		_, err = io.Copy(file, stream)
	}
	if err != nil {
		_, _ = io.Copy(io.Discard, stream)
		return fmt.Errorf("cannot keep a copy of %s: %w", program, err)
	}
	return nil
}

// send passes the reports on. Between them it sends an idle one now and then: only
// by sending does TCP learn soon that the launcher's host is gone, and end the session.
func (a *agent) send(encoder *gob.Encoder) {
	for idle := time.Tick(idleTime); ; {
		r := report{Idle: true}
		select {
		case r = <-a.reports:
		case <-idle:
		}
		if encoder.Encode(r) != nil {
			return
		}
	}
}

func receiveOrders(decoder *gob.Decoder, leave func()) <-chan order {
	orders := make(chan order)
	go func() {
		defer leave()
		for {
			var o order
			if decoder.Decode(&o) != nil {
				return
			}
			orders <- o
		}
	}()
	return orders
}

func (a *agent) obey(ctx context.Context, orders <-chan order) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-a.local.Changed():
			var exits []launch.Exit
			a.local.Reap(func(e launch.Exit) { exits = append(exits, e) })
			a.running -= len(exits)
			descendants := a.local.HasDescendants()
			for _, e := range exits {
				a.reports <- report{Exit: e, Descendants: descendants}
			}
		case o := <-orders:
			switch {
			case o.Start != nil:
				a.start(*o.Start, o.Input)
			case o.Finish:
				for _, s := range a.sources {
					s.Finish()
				}
			default:
				a.local.Signal(o.Signal)
			}
		}
	}
}

func (a *agent) start(c launch.Command, input bool) {
	streams := a.streams[0]
	a.streams = a.streams[1:]
	c.Path, c.Env = a.paths[c.Path], slices.Concat(launch.Environment(nil), c.Env)
	if input {
		c.Stdin = a.input
	}
	started, err := a.local.Start(c)
	if err != nil {
		if a.Copied && errors.Is(err, fs.ErrNotExist) {
			err = fmt.Errorf("its interpreter or dynamic loader is missing (CGO_ENABLED=0 builds a program that needs none): %w", err)
		}
		status, err := launch.CannotRun(fmt.Sprintf("%s as rank %d", c.Args[0], c.Rank), err)
		a.reports <- report{Exit: launch.Exit{Rank: c.Rank, Code: status, Cause: errs.Detail(err)}}
		for _, s := range streams {
			_ = s.Close()
		}
		return
	}
	a.running++
	sources := []launch.Source{started.Stdout, started.Stderr, started.PMI}
	a.sources = append(a.sources, sources...)
	for i, from := range sources {
		go func() {
			defer streams[i].Close()
			_, _ = io.Copy(streams[i], struct{ io.Reader }{from}) // by Read, which alone knows of Finish
		}()
	}
	go func() {
		_, _ = io.Copy(started.PMI, streams[2])
		_, _ = io.Copy(io.Discard, streams[2]) // the launcher may answer a rank that has died
		_ = started.PMI.Close()
	}()
}

// killAll leaves nothing running, not even what the ranks of a successful job started.
func (a *agent) killAll() {
	a.local.Signal(syscall.SIGKILL)
	for overdue := time.After(killTime); a.running > 0; {
		select {
		case <-a.local.Changed():
			a.local.Reap(func(launch.Exit) { a.running-- })
		case <-overdue:
			return
		}
	}
}
