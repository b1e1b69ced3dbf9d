package cpu

// Pause tells the CPU that this is a spin loop.
func Pause()

// Fence orders all earlier loads and stores before all later ones.
func Fence()
