package shmembridge

import "fmt"

// GlobalExit ends the whole job with status, or with 1 if that is not in 0..255. One PE calls it, and it does
// not return. It completes no operation. With 0 the job is a success: it prints nothing, and [mpi.Run] returns nil.
func (p *PE) GlobalExit(status int) {
	cause := fmt.Errorf("it called GlobalExit(%d)", status)
	if p.heap() == nil {
		panic(fmt.Errorf("%w on a nil PE", cause))
	}
	if status < 0 || status > 255 {
		status = 1
	}
	p.world.public.Rank().Abort(status, cause)
}
