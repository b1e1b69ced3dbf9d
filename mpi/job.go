package mpi

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/internal/config"
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/mpi/comm"
	"github.com/oriel-rma/oriel/internal/mpi/job"
)

// Option changes how a job starts.
type Option func(*options)

type options struct {
	config.Config
	ranks int
}

// Ranks is the job's size where no launcher and no ORIEL_NP gives one.
func Ranks(n int) Option { return func(o *options) { o.ranks = n } }

// Engine sends traffic between ranks through e wherever e can reach, and
// overrides ORIEL_ENGINE. An engine that this build lacks is an error at start.
func Engine(e backend.Engine) Option { return func(o *options) { o.Engine = e.String() } }

// Grace is how long the other ranks may go on after one has failed, to drain requests or write a
// checkpoint. It overrides ORIEL_GRACE. The job ends sooner if they all do.
func Grace(d time.Duration) Option { return func(o *options) { o.Grace = d } }

// Profile leaves in dir a report of where the job's time has gone, as ORIEL_PROFILE=dir does, and overrides that. An
// empty dir makes none. One that can't be written is an error at start. All ranks must agree; see docs/profiling.md.
func Profile(dir string) Option { return func(o *options) { o.Profile = dir } }

func configure(opts []Option) (options, error) {
	cfg, err := config.Load()
	o := options{Config: cfg, ranks: 1}
	for _, opt := range opts {
		opt(&o)
	}
	if err == nil && o.Grace < 0 {
		err = errs.New(errs.Arg, "the grace period is %v; it can't be negative", o.Grace)
	}
	if err == nil {
		err = backend.Usable(o.Config)
	}
	return o, err
}

func start(call string, opts []Option, managed bool) (*Comm, error) {
	o, err := configure(opts)
	if err != nil {
		return nil, errs.In(call, errs.NoRank, nil, err)
	}
	rank, err := job.Start(o.Config, o.ranks, managed)
	if err != nil {
		return nil, errs.In(call, errs.NoRank, nil, err)
	}
	return (*Comm)(comm.World(rank)), nil
}

// Main joins the job as [Init] does, runs body and finalizes. An error or a panic
// on any rank is printed once with that rank's number and ends the whole job
// with a non-zero status. On success it returns.
//
// Each rank is a process that runs the program from the top. So the code before
// Main, init functions included, runs in every rank, and also in the parent that
// starts them when no launcher does. Put what must happen once, such as reading
// standard input or making a directory, inside body on rank 0. The code after Main
// runs in every rank, and not in the parent.
func Main(body func(world *Comm) error, opts ...Option) {
	world, err := start("mpi.Main", opts, true)
	if err != nil {
		fmt.Fprintln(os.Stderr, "oriel:", err)
		os.Exit(1)
	}
	world.inner().Rank().Guard(func() error { return runBody(world, body) })
}

func runBody(world *Comm, body func(*Comm) error) error {
	if err := body(world); err != nil || world.inner().Members().Freed() {
		return err
	}
	return Finalize(world)
}

// Init joins the job that a launcher started. With no launcher the job has one
// rank, or as many as ORIEL_NP or else Ranks says: the process then runs that
// many copies of itself and exits with their status. They start with the arguments,
// environment and directory that the process started with.
func Init(opts ...Option) (*Comm, error) { return start("mpi.Init", opts, false) }

// Finalize is collective. It frees what the program left unfreed.
func Finalize(world *Comm) error {
	team, err := world.inner().Team()
	if err == nil && team != team.Runtime().World() {
		err = errs.New(errs.Comm, "this communicator is not the one that Init returned")
	}
	if err == nil {
		err = world.inner().Rank().Finalize()
	}
	return world.fail("mpi.Finalize", err)
}

// Run runs a whole job of n ranks as goroutines of this process, for go test.
// Jobs may run side by side. It returns the first failure and unblocks the rest.
func Run(n int, body func(world *Comm) error, opts ...Option) error {
	o, err := configure(opts)
	if err == nil {
		err = job.Run(n, o.Config, func(r *job.Rank) error { return runBody((*Comm)(comm.World(r)), body) })
	}
	if failure, ok := errors.AsType[*job.Failure](err); ok {
		return failure
	}
	return errs.In("mpi.Run", errs.NoRank, nil, err)
}
