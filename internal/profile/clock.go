package profile

import (
	"math"
	"time"
)

// ClockRounds is how many round trips one comparison of clocks takes. The quickest is the one that counts.
const ClockRounds = 8

// Time is the present by rank 0's clock, as far as this rank knows it, in nanoseconds since 1970.
func (r *Recorder) Time() int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := r.start.UnixNano() + int64(r.now())
	if len(r.offsets) > 0 {
		now += int64(r.offsets[len(r.offsets)-1].Ahead)
	}
	return now
}

// Align compares this host's clock with that of rank 0, by Cristian's algorithm. Ask returns
// the Time of a rank that has done so already. The error is at most half of the quickest round trip.
func (r *Recorder) Align(ask func() (int64, error)) error {
	var best Offset
	quickest := time.Duration(math.MaxInt64)
	for range ClockRounds {
		asked := r.now()
		theirs, err := ask()
		if err != nil {
			return err
		}
		if trip := r.now() - asked; trip < quickest {
			middle := asked + trip/2
			quickest, best = trip, Offset{middle, time.Duration(theirs-r.start.UnixNano()) - middle}
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.offsets = append(r.offsets, best)
	return nil
}
