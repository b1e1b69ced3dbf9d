package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/oriel-rma/oriel/mpi"
)

// A checkpoint is a header and then the whole cube, so it says nothing of who wrote which block.
type header struct{ mark, steps int }

const mark, headerBytes = 0x6f6c6168<<32 | side, 16

// load changes nothing if there is no such file.
func load(name string, steps *int, b block, cells []float64) error {
	f, err := os.Open(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer f.Close()
	var h header
	if err := mpi.ReadAt(f, 0, mpi.Byte, mpi.Val(&h)); err != nil || h.mark != mark {
		return errors.Join(fmt.Errorf("%s is not a checkpoint of this program", name), err)
	}
	*steps = h.steps
	return mpi.ReadAt(f, headerBytes, b.inCube(), mpi.Buf(cells).As(1, b.inArray()))
}

// save is collective. The old checkpoint stays until every block of the new one is on disk.
func save(world *mpi.Comm, name string, steps int, b block, cells []float64) error {
	f, err := os.OpenFile(name+".new", os.O_WRONLY|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	if world.Rank() == 0 {
		err = mpi.WriteAt(f, 0, mpi.Byte, mpi.Val(&header{mark, steps}))
	}
	err = errors.Join(err, mpi.WriteAt(f, headerBytes, b.inCube(), mpi.Buf(cells).As(1, b.inArray())), f.Sync(), f.Close())
	if err != nil {
		return err
	}
	if world.Barrier(); world.Rank() == 0 {
		return os.Rename(name+".new", name)
	}
	return nil
}
