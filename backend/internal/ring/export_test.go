package ring

const WideSize = wideSize

var WideAreas, RingsEach, RingSize = wideAreas, ringsEach, ringSize

// IgnoreOffers has c write in cells only, as it does if it can't map a ring.
func (c *Transport) IgnoreOffers() {
	for _, rank := range c.ranks {
		c.peer(rank).offersSeen = maxRings
	}
}
