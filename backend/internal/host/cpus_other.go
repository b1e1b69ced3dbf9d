//go:build !linux

package host

import "runtime"

func (c *CPUs) read() {
	for cpu := range runtime.NumCPU() {
		c.add(cpu)
	}
}
