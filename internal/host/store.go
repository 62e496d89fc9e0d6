package host

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/rkeboot/rkeboot/internal/report"
)

// rkeboot's own directories.
const (
	StateDir = "/var/lib/rkeboot"
	RunDir   = "/run/rkeboot"
)

// Record is one versioned JSON file in [StateDir].
type Record[T any] struct {
	Name   string
	Format int
}

type stored[T any] struct {
	Format int `json:"format"`
	Data   T   `json:"data"`
}

// Path is where the record is kept.
func (rec Record[T]) Path() string { return path.Join(StateDir, rec.Name) }

// Load returns the record, or T's zero value if there is none.
func (rec Record[T]) Load(root Root) (T, error) {
	var file stored[T]
	data, err := root.ReadFile(rec.Path())
	if IsAbsent(err) {
		return file.Data, nil
	} else if err != nil {
		return file.Data, err
	}
	err = json.Unmarshal(data, &file)
	if file.Format > rec.Format {
		return file.Data, report.Failf(report.Unexpected, "%s has format %d, and this rkeboot reads up to %d", rec.Path(), file.Format, rec.Format).
			Fixf("use the newer rkeboot that wrote it")
	} else if err != nil {
		return file.Data, fmt.Errorf("%s is damaged: %w", rec.Path(), err)
	}
	return file.Data, nil
}

// Stage adds the record to a batch, unless the disk has it already.
func (rec Record[T]) Stage(batch *Batch, value T) error {
	data, err := json.MarshalIndent(stored[T]{rec.Format, value}, "", "  ")
	if err != nil {
		return err
	}
	if old, err := batch.root.ReadFile(rec.Path()); err == nil && bytes.Equal(old, data) {
		return nil
	}
	if err := batch.Mkdir(StateDir, 0o700); err != nil {
		return err
	}
	return batch.Write(rec.Path(), data, 0o600)
}

// Save replaces the record atomically and durably.
func (rec Record[T]) Save(root Root, value T) error {
	batch := root.NewBatch()
	defer batch.Discard()
	if err := rec.Stage(batch, value); err != nil {
		return err
	}
	return batch.Commit()
}

// ErrLocked is the cause when another run holds the lock.
var ErrLocked = errors.New("another rkeboot is running on this host")

// Lock admits one run at a time. The kernel drops the lock with the process.
func (r Root) Lock() (unlock func(), err error) {
	name := string(r) // an image is locked by its directory, which leaves nothing in it
	flags := os.O_RDONLY
	if r == Live {
		// Only root can open this file, so no other user can hold a run off.
		name, flags = filepath.Join(RunDir, "lock"), os.O_RDONLY|os.O_CREATE
		if err := os.MkdirAll(RunDir, 0o755); err != nil {
			return nil, err
		}
	}
	file, err := os.OpenFile(name, flags, 0o600)
	if err != nil {
		return nil, err
	}
	unlock = func() { _ = file.Close() }
	if err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		unlock()
		if errors.Is(err, unix.EWOULDBLOCK) {
			return nil, report.Failf(report.Unexpected, "%w", ErrLocked).Fixf("wait for it to end, then run again")
		}
		return nil, fmt.Errorf("lock %s: %w", name, err)
	}
	return unlock, nil
}
