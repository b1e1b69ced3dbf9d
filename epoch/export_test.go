package epoch

// State is the state of a window of two ranks, by the names in the package's diagram. A target that is outside has none.
type State struct {
	Access  string
	Targets [2]string
	Exposed bool
}

// State changes nothing, so that a test can tell whether a call has.
func (r *Rules) State() State {
	s := State{Exposed: r.exposed.Load(), Access: [...]string{
		idle: "idle", started: "started", passive: "passive", freed: "freed",
		fencing: "fencing", completing: "completing", lockingAll: "lockingAll", unlockingAll: "unlockingAll",
		fenced: "fenced", oneOp: "oneOp", manyOps: "manyOps", lockedAll: "lockedAll", lockedAllNoCheck: "lockedAllNoCheck",
	}[r.access.Load()]}
	for rank := range s.Targets {
		s.Targets[rank] = [...]string{
			unposted: "unposted", posted: "posted", locking: "locking", unlocking: "unlocking",
			lockedShared: "lockedShared", lockedExclusive: "lockedExclusive", lockedNoCheck: "lockedNoCheck",
		}[r.Target(rank).state.Load()]
	}
	if s.Access == "passive" && s.Targets == [2]string{} {
		s.Access = "idle"
	}
	return s
}
