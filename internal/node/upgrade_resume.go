package node

import (
	"cmp"
	"context"
	"time"

	"github.com/rkeboot/rkeboot/internal/report"
	"github.com/rkeboot/rkeboot/internal/svc"
	"github.com/rkeboot/rkeboot/internal/upgrade"
)

// secondLook is how long a stranded node has to show that it is back after all.
const secondLook = 15 * time.Second

// resume finishes or undoes what an interrupted run left open. It goes by the
// file of that run, and needs no source.
func (r *run) resume(ctx context.Context) error {
	record, err := upgrade.Records.Load(r.root)
	if err != nil || record.Phase == "" {
		return err
	}
	if r.DryRun {
		r.out.Warnf("an interrupted run is open (%s); a real run would first finish or undo it", record.Phase)
		return nil
	}
	if err := record.Redo.Finish(); err != nil { // before anything is read
		return err
	}
	record.Kubeconfig = cmp.Or(r.Kubeconfig, record.Kubeconfig)
	earlier := newRun(r.out, Options{Overwrite: true})
	defer earlier.close()
	parse := func(context.Context) error { return earlier.parse(record.File) }
	if err := earlier.do(ctx, earlier.readHost, parse, earlier.configure); err != nil {
		return err
	}
	if record.Phase != upgrade.Preparing && record.Phase != upgrade.Stranded {
		r.result.Changed = true
	}
	return earlier.carryOn(ctx, upgrade.Reopen(r.out, earlier.plan, record))
}

func (r *run) carryOn(ctx context.Context, t *upgrade.Transaction) error {
	unit := r.plan.Unit()
	r.journal = svc.JournalOf(unit)
	switch t.Phase {
	case upgrade.Preparing:
		t.TryClose(ctx)
		return nil
	case upgrade.Stranded:
		looking, stop := context.WithTimeout(ctx, secondLook)
		defer stop()
		if unit.Up() && t.WaitBack(looking, unit.Started) == nil {
			return t.Close(ctx)
		}
		return nil
	}
	if err := t.Regain(ctx); err != nil {
		return err
	} else if t.Phase == upgrade.RollingBack {
		return r.rollBack(ctx, t, report.Failf(report.NotUp, "%s", t.Failure))
	}

	r.out.Stepf("finishing the interrupted change to %s", t.To)
	steps := []step{t.Swapped, r.prepareHost, r.waitBack(t)}
	// After a power cut in the swap, the unit has started on a mix of files.
	if t.Phase == upgrade.Swapping || unit.Invocation == t.Invocation || !unit.Running() {
		steps = []step{r.prepareHost, r.relaunch, t.Swapped, r.waitBack(t)}
	}
	return r.conclude(ctx, t, r.do(ctx, steps...))
}

// undoLeftover is the second try, now that the unit is up, at what
// [run.resume] could not undo while the API was away.
func (r *run) undoLeftover(ctx context.Context) error {
	record, err := upgrade.Records.Load(r.root)
	if err != nil || record.Phase == "" {
		return err
	}
	if err := upgrade.Reopen(r.out, r.plan, record).Close(ctx); err != nil {
		r.out.Warnf("%v; the next run tries again", err)
	}
	return nil
}
