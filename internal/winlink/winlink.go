// Package winlink lets the shmem bridge reach a window's region, which package win does not export.
package winlink

import "github.com/oriel-rma/oriel/backend"

// Region is the region of a *win.Win, or ErrWin if that is nil or freed. Package
// win sets it as it is initialised, and nothing changes it afterwards.
var Region func(window any) (backend.Region, error)
