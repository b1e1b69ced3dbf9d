// Package race shows the race detector the order that it can't see: it ignores
// atomics on mapped memory, and knows nothing of sockets or other processes.
// It also hides accesses from the detector, and replays them, for the checker.
// Without the detector all of this compiles to nothing.
package race
