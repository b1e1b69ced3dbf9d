//go:build !linux && !darwin

package boot

import "errors"

const knowsPeerUser = false

func peerUser(int) (int, error) { return 0, errors.ErrUnsupported }
