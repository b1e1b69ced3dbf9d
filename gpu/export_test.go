package gpu

// DriverCopy is the driver's own copy within a GPU, with nothing of Oriel's in its way.
func DriverCopy[T any](p *PE, to, from Slice[T]) error {
	return p.device.Copy(to.address(), from.address(), from.size)
}
