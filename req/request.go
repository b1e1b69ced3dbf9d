// Package req completes operations that were started without waiting.
package req

import (
	"context"

	"github.com/oriel-rma/oriel/internal/request"
)

// Request is a small value; one that is complete at birth allocates nothing.
// The zero Request is MPI_REQUEST_NULL, and so is a nil pointer. Any other is active,
// complete or not, until Wait, a true Test or a function of this package has reported it
// once; waiting on it after that returns at once. It may be copied, and one copy is waited on.
//
// A wait that only a rank which has called Finalize could end returns mpi.ErrProcFailed. A test
// needs no rank, so to a test such a request stays pending.
type Request request.Request

// Status describes the message of a completed receive.
type Status struct{ Source, Tag, Bytes int }

// inner makes a nil *Request behave as the zero Request does.
func (r *Request) inner() *request.Request {
	if r == nil {
		return new(request.Request)
	}
	return (*request.Request)(r)
}

// Wait blocks until the operation is complete.
func (r *Request) Wait() error {
	if r == nil || (*request.Request)(r).Settle() { // inner would keep Wait from being inlined
		return nil
	}
	return r.finish("req.Wait")
}

func (r *Request) finish(call string) error { return r.inner().Fail(call, r.inner().Wait()) }

// WaitContext is Wait, or returns ctx's error. The request then stays active, and still owns its buffers.
// That error is returned as it is, and no error handler sees it. A request that is complete succeeds whatever ctx says.
func (r *Request) WaitContext(ctx context.Context) error {
	return r.inner().Fail("req.WaitContext", r.inner().WaitContext(ctx))
}

// Cancel withdraws a receive that no message has matched, and reports whether it did.
// The request is then inactive. It does nothing to any other request.
func (r *Request) Cancel() bool { return r.inner().Cancel() }

// Test reports whether the operation is complete. It never blocks.
func (r *Request) Test() (done bool, err error) {
	if !r.inner().Poll() {
		return false, nil
	}
	return true, r.finish("req.Test")
}

// Active reports whether the request's completion has yet to be reported.
func (r *Request) Active() bool { return r.inner().Active() }

// Done is closed once Wait would not block. It is for select.
func (r *Request) Done() <-chan struct{} { return r.inner().Done() }

// Status describes the message of a completed receive.
func (r *Request) Status() Status { return Status(r.inner().Status()) }
