package uninstall

import (
	"context"
	"fmt"
	"os"
	"path"
	"slices"

	"github.com/rkeboot/rkeboot/internal/host"
)

// planData saves a server's snapshots, and deletes its data only if that worked.
func (r *run) planData(s site) {
	if s.SavedDir != "" && !r.Purge {
		r.keep(s.SavedDir, "the snapshots, and the token that opens them")
		if s.SnapshotDir != s.layout.SnapshotsDir() && !r.endangered(s, s.SnapshotDir) && holdsAnything(s.SnapshotDir) {
			r.keep(s.SnapshotDir, "the snapshots of etcd-snapshot-dir")
		}
		r.add("move the snapshots and the token to "+s.SavedDir, func(context.Context) error {
			if err := r.saveSnapshots(s); err != nil {
				r.unsaved = true
				return fmt.Errorf("%s stays, as its snapshots could not be saved: %w", s.DataDir, err)
			}
			return nil
		})
	}
	entries := s.dataEntries()
	if volumes := s.layout.Data("storage"); r.Purge && s.Ran {
		entries = append(entries, volumes)
	} else if holdsAnything(volumes) && s.Ran {
		r.keep(volumes, "the data of local-path volumes")
	}
	r.planDeletion(entries, r.snapshotsAreSafe)
}

func (r *run) snapshotsAreSafe() bool { return !r.unsaved }

// endangered reports whether deleting the data would take dir with it.
func (r *run) endangered(s site, dir string) bool {
	doomed := append(s.dataEntries(), s.layout.Distro.ConfigDir(), host.StateDir)
	return slices.ContainsFunc(doomed, func(entry string) bool {
		return r.host.MountOf(dir) == r.host.MountOf(path.Dir(entry)) && within(resolve(dir), path.Join(resolve(path.Dir(entry)), path.Base(entry)))
	})
}

// saveSnapshots writes the token first, as snapshots are useless without it.
func (r *run) saveSnapshots(s site) error {
	batch := host.Live.NewBatch()
	defer batch.Discard()
	if err := batch.Mkdir(s.SavedDir, 0o700); err != nil {
		return err
	}
	token, err := os.ReadFile(s.layout.ServerToken())
	if err == nil {
		err = batch.Write(path.Join(s.SavedDir, "token"), token, 0o600)
	}
	if err := host.IgnoreAbsent(err); err != nil {
		return err
	}
	if err := batch.Commit(); err != nil {
		return err
	}
	for _, move := range []struct{ from, to string }{{s.layout.SnapshotsDir(), "snapshots"}, {s.SnapshotDir, "etcd-snapshot-dir"}} {
		if holdsAnything(move.from) && r.endangered(s, move.from) {
			if err := os.Rename(resolve(move.from), path.Join(s.SavedDir, move.to)); err != nil {
				return err
			}
		}
	}
	return nil
}
