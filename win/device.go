package win

import (
	"github.com/oriel-rma/oriel/backend"
	"github.com/oriel-rma/oriel/internal/layout"
	"github.com/oriel-rma/oriel/mpi"
)

// onDevice returns the allocation that a buffer in a GPU's memory lies in, and the buffer
// in a form that passes the usual checks. For host memory it returns nil and the buffer.
func onDevice(buffer mpi.Buffer) (backend.DeviceMemory, mpi.Buffer) {
	owner, plain := layout.Buffer(buffer).OnDevice()
	device, _ := owner.(backend.DeviceMemory)
	return device, mpi.Buffer(plain)
}

// dataOf checks an origin or result buffer. Only a window in device memory takes one that is there too.
func (w *Win) dataOf(buffer mpi.Buffer) (layout.Data, error) {
	if w.device != nil {
		if device, plain := onDevice(buffer); device != nil {
			if err := w.device.CheckOrigin(device); err != nil {
				return layout.Data{}, err
			}
			buffer = plain
		}
	}
	return layout.Buffer(buffer).Data()
}
