//go:build !linux && !darwin

package auth

import "errors"

// KnowsPeerUser reports whether SameUser can succeed on this system.
const KnowsPeerUser = false

func peerUser(int) (int, error) { return 0, errors.ErrUnsupported }
