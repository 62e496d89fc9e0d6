package upgrade

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rkeboot/rkeboot/internal/host"
)

// SQLite's locks are byte ranges, and part of its file format.
var (
	// readerLock, on the database, keeps out whoever needs it for themselves.
	readerLock = unix.Flock_t{Type: unix.F_RDLCK, Start: 0x40000002, Len: 510}
	// logLocks, on the -shm file, are those of the writer and the checkpointer.
	logLocks = unix.Flock_t{Type: unix.F_WRLCK, Start: 120, Len: 2}
)

// copySQLite copies a database that is in use, with its write-ahead log, into
// dir. Writers wait meanwhile, as they would for one long transaction.
func copySQLite(ctx context.Context, root host.Root, database, dir string) error {
	batch := root.NewBatch()
	defer batch.Discard()
	if err := batch.Mkdir(dir, 0o700); err != nil {
		return err
	}
	if err := stageSQLite(ctx, batch, database, dir); err != nil {
		return err
	}
	return batch.Commit() // the slow part, with the locks gone
}

func stageSQLite(ctx context.Context, batch *host.Batch, database, dir string) error {
	root := batch.Root()
	db, err := openLocked(ctx, root.Path(database), readerLock)
	if err != nil {
		return err
	}
	defer db.Close()
	if index, err := openLocked(ctx, root.Path(database+"-shm"), logLocks); err == nil {
		defer index.Close()
	} else if !host.IsAbsent(err) {
		return err
	}

	// The log goes first: a database alone would look whole.
	log := database + "-wal"
	if err := host.IgnoreAbsent(batch.Copy(root.Path(log), path.Join(dir, path.Base(log)))); err != nil {
		return err
	}
	// Closing any other descriptor of the database would drop the lock.
	return batch.CopyOpen(db, path.Join(dir, path.Base(database)))
}

func openLocked(ctx context.Context, name string, lock unix.Flock_t) (*os.File, error) {
	file, err := os.OpenFile(name, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	for {
		err := unix.FcntlFlock(file.Fd(), unix.F_SETLK, &lock)
		if err == nil {
			return file, nil
		}
		if busy := errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EACCES); !busy || ctx.Err() != nil {
			return nil, errors.Join(fmt.Errorf("lock %s: %w", name, err), file.Close())
		}
		time.Sleep(time.Millisecond)
	}
}
