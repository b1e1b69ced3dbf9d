//go:build race

package kernel

// The race detector does not see what assembly touches.
const raceEnabled = true
