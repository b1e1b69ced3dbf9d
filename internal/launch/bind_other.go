//go:build !linux

package launch

import "errors"

var errCannotBind = errors.New("that is done only on Linux")

func usableNodes() ([]node, error)     { return nil, errCannotBind }
func onCPUs([]int, func() error) error { return errCannotBind }
