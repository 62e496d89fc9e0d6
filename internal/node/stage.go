package node

import (
	"context"
	"errors"
	"io"
	"path"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rkeboot/rkeboot/internal/artifact"
	"github.com/rkeboot/rkeboot/internal/facts"
	"github.com/rkeboot/rkeboot/internal/host"
	"github.com/rkeboot/rkeboot/internal/plan"
)

// stage fetches, verifies and writes every file under a name that nothing
// reads. If it fails, the host is as it was.
func (r *run) stage(ctx context.Context) error {
	r.batch = r.root.NewBatch()
	r.onClose(r.batch.Discard)
	if err := r.root.Sweep(r.plan.Directories()...); err != nil {
		return err
	}
	var self errgroup.Group
	self.Go(r.stageSelf)
	if err := errors.Join(r.stageRelease(ctx), self.Wait()); err != nil {
		return err
	}
	copies := path.Join(host.StateDir, "replaced", time.Now().UTC().Format("20060102T150405.000Z"))
	for _, change := range r.plan.Changes {
		if err := errors.Join(r.stageCopy(change, copies), r.stageChange(change)); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) stageRelease(ctx context.Context) error {
	if r.plan.Agent != nil {
		return r.stageAgent(ctx)
	}
	receipt, err := r.plan.Release.Stage(ctx, r.out, r.batch)
	if err != nil {
		return err
	}
	return artifact.Receipts.Stage(r.batch, receipt)
}

func (r *run) stageSelf() error {
	if r.plan.Self == "" {
		return nil
	}
	self, err := artifact.Self()
	if err != nil {
		return err
	}
	defer self.Close()
	file, err := r.batch.Create(r.plan.Self, 0o755)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, self)
	return errors.Join(err, file.Sync(), file.Close()) // beside the release's work, so that the commit need not wait for it
}

func (r *run) stageCopy(change plan.Change, dir string) error {
	if !change.KeepCopy {
		return nil
	}
	if err := r.batch.Mkdir(host.StateDir, 0o700); err != nil {
		return err
	}
	r.out.Stepf("keeping a copy of %s under %s", change.Path, dir)
	return r.batch.Write(path.Join(dir, change.Path), r.host.Files.Read(change.Path).Data, 0o600)
}

func (r *run) stageChange(change plan.Change) error {
	switch change.Action {
	case plan.Remove:
		r.batch.Remove(change.Path)
		return nil
	case plan.Link:
		return r.batch.Symlink(change.Target, change.Path)
	}
	if server := r.plan.Layout().Data("server"); strings.HasPrefix(change.Path, server+"/") {
		if err := r.batch.Mkdir(server, 0o700); err != nil { // upstream keeps the cluster's keys there
			return err
		}
	}
	return r.batch.Write(change.Path, change.Data, change.Mode)
}

// commit gives the staged files their names. The state goes first, owning the
// old files and the new, so that the next run can finish after a crash.
func (r *run) commit(context.Context) error {
	if err := r.saveState(); err != nil {
		return err
	}
	r.result.Changed = r.result.Changed || !r.plan.Empty()
	for _, change := range r.plan.Changes {
		r.out.Stepf("%s %s", change.Action, change.Path)
	}
	if err := r.batch.Commit(); err != nil {
		return err
	}
	r.plan.State.Replaced = nil
	return r.saveState()
}

func (r *run) saveState() error { return facts.States.Save(r.root, r.plan.State) }
