//go:build !unix

package proof_test

import "time"

// now is the same clock in every process of the machine.
func now() int64 { return time.Now().UnixNano() }
