// Package mpi starts and ends a job, and holds what MPI programs use beside
// windows: communicators, groups, buffers, datatypes, operations and errors.
//
// A program calls [Main], and a test [Run]. Every handle may be used by many
// goroutines at once (MPI_THREAD_MULTIPLE).
package mpi

import (
	"time"

	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/internal/group"
)

// Ranks and tags with a meaning of their own.
const (
	AnySource = backend.AnySource // a receive from any rank
	AnyTag    = backend.AnyTag    // a receive with any tag
	ProcNull  = group.ProcNull    // a peer with whom every call succeeds and does nothing
	Undefined = group.Undefined   // the rank of a non-member, and the color of one in Split
)

// Info holds hints. Nil is MPI_INFO_NULL; unknown keys are ignored.
type Info map[string]string

var epoch = time.Now()

// Wtime is seconds on a monotonic clock.
func Wtime() float64 { return time.Since(epoch).Seconds() }
