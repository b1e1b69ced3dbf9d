package backend

type checker struct{}

func (rt *Runtime) startChecker() error { return nil }

func checked(r *region) (Region, error) { return r, nil }

func (rt *Runtime) deliverPuts(int) error { return nil }

// Announce begins every collective call on t, which it names. With checking on, it fails if the ranks' calls differ.
func (t *Team) Announce(call string) error { return nil }
