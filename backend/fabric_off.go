package backend

func surveyFabric() Availability {
	return Availability{Fabric, false, "this build lacks libfabric; install it (libfabric-dev on Debian) and build with cgo and -tags ofi"}
}

// Without libfabric no memory is registered, and one stream orders all that goes to a peer.
type (
	remoteKey    struct{}
	registration struct{}
)

func (*region) register() (remoteKey, error) { return remoteKey{}, nil }
func (*region) unregister()                  {}
func (r *region) networkPort(rank int) Port  { return r.requests[rank] }
func (*Runtime) orderNetwork(int) error      { return nil }
