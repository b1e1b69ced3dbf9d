package wait

// Tick is the former name of Polled.
func (w *Waiter) Tick() error { return w.Polled() }

// Wake is the former name of TransportReady.
func (w *Waiter) Wake() { w.TransportReady() }

// Shares reports whether a rank that loops can keep another from running. Polled asks that itself.
func (w *Waiter) Shares() bool { return w.Crowded || w.FewPs }
