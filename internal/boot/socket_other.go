//go:build !unix

package boot

import (
	"errors"
	"os"
)

func adoptSocket(int) (*os.File, error) { return nil, errors.ErrUnsupported }
