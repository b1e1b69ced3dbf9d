package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"slices"

	"github.com/oriel-rma/oriel/epoch"
	"github.com/oriel-rma/oriel/mpi"
	"github.com/oriel-rma/oriel/win"
)

const bucketsPerRank, bucketLen, entryBytes = 1024, 8, 504

var (
	errAbsent  = errors.New("there is no such key")
	errTooLong = fmt.Errorf("a key and its value may have %d bytes together", entryBytes)
	errFull    = errors.New("the key's bucket is full")
)

// An entry is in use if its checksum is right. So one that a dying rank left half written is free.
type entry struct {
	checksum    uint32
	keyEnd, end uint16
	data        [entryBytes]byte
}

func (e *entry) sum() uint32 {
	return crc32.Update(uint32(e.keyEnd)<<16|uint32(e.end), crc32.IEEETable, e.data[:])
}
func (e *entry) used() bool    { return e.checksum == e.sum() }
func (e *entry) key() []byte   { return e.data[:e.keyEnd] }
func (e *entry) value() []byte { return e.data[e.keyEnd:e.end] }

// A store is a hash table whose buckets are spread over the ranks.
type store struct {
	w     *win.Of[entry]
	ranks int
}

// withBucket runs f on a copy of key's bucket, under its owner's lock. Many goroutines may call it at once.
func (s *store) withBucket(ctx context.Context, key string, lock epoch.LockType, f func(b bucket) error) error {
	hash := int(crc32.ChecksumIEEE([]byte(key)))
	b := bucket{make([]entry, bucketLen), hash % s.ranks, hash / s.ranks % bucketsPerRank * bucketLen}
	return s.w.WithLock(ctx, b.rank, lock, func() error {
		request, err := s.w.Rget(b.entries, b.rank, b.index)
		if err == nil {
			err = request.WaitContext(ctx)
		}
		if err != nil {
			return err
		}
		return f(b)
	})
}

type bucket struct {
	entries     []entry
	rank, index int
}

func (b bucket) find(key string) int {
	return slices.IndexFunc(b.entries, func(e entry) bool { return e.used() && string(e.key()) == key })
}

func (s *store) get(ctx context.Context, key string) (value []byte, err error) {
	err = s.withBucket(ctx, key, epoch.Shared, func(b bucket) error {
		i := b.find(key)
		if i < 0 {
			return errAbsent
		}
		value = b.entries[i].value()
		return nil
	})
	return value, err
}

// set clears the key's old entry only when the new one is there, so that a failure leaves one of them whole.
func (s *store) set(ctx context.Context, key string, value []byte) error {
	if len(key)+len(value) > entryBytes {
		return errTooLong
	}
	e := entry{keyEnd: uint16(len(key)), end: uint16(len(key) + len(value))}
	copy(e.data[:], key+string(value))
	e.checksum = e.sum()
	return s.withBucket(ctx, key, epoch.Exclusive, func(b bucket) error {
		var free []int
		for i := range b.entries {
			if !b.entries[i].used() {
				free = append(free, i)
			}
		}
		old := b.find(key)
		if len(free) == 0 || old < 0 && len(free) == 1 { // the last is kept for replacing a value
			return errFull
		}
		if err := errors.Join(s.w.Put([]entry{e}, b.rank, b.index+free[0]), s.w.Flush(b.rank)); err != nil || old < 0 {
			return err
		}
		return s.w.Put([]entry{{}}, b.rank, b.index+old)
	})
}

// A record is an entry in a file. JSON would mend a key that is not UTF-8, if it were a string.
type record struct{ Key, Value []byte }

// open is collective. It starts from what save has left in file, if anything.
func open(world *mpi.Comm, file string) (*store, error) {
	var records []record
	text, err := os.ReadFile(file)
	if err == nil {
		err = json.Unmarshal(text, &records)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("loading %s: %w", file, err)
	}
	w, err := win.New[entry](bucketsPerRank*bucketLen, nil, world)
	if err != nil {
		return nil, err
	}
	s := &store{w, world.Size()}
	for _, r := range records {
		if err := s.set(context.Background(), string(r.Key), r.Value); err != nil {
			return nil, fmt.Errorf("loading %s: %w", file, err)
		}
	}
	return s, world.Barrier()
}

// save needs no other rank, so it works after a failure. The old file stays until the new one is whole.
func (s *store) save(file string) error {
	records := []record{}
	for _, e := range s.w.Local() {
		if e.used() {
			records = append(records, record{e.key(), e.value()})
		}
	}
	f, err := os.Create(file + ".new")
	if err != nil {
		return err
	}
	if err := errors.Join(json.NewEncoder(f).Encode(records), f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), file)
}
