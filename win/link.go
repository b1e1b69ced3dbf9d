package win

import (
	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/internal/winlink"
)

func init() {
	winlink.Region = func(window any) (backend.Region, error) {
		w, _ := window.(*Win)
		if err := w.check(); err != nil {
			return nil, err
		}
		return w.region, nil
	}
}
