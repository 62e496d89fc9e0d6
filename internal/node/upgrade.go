package node

import (
	"context"
	"errors"
	"time"

	"github.com/rkeboot/rkeboot/internal/config"
	"github.com/rkeboot/rkeboot/internal/facts"
	"github.com/rkeboot/rkeboot/internal/report"
	"github.com/rkeboot/rkeboot/internal/upgrade"
)

// goLive puts what was staged to work: in a transaction, if the cluster must
// first be able to do without this node.
func (r *run) goLive(ctx context.Context) error {
	t, err := upgrade.Begin(ctx, r.out, r.plan, r.kubeconfig())
	if err != nil {
		return err
	}
	blind := r.startsBlind()
	if t != nil {
		err = r.transact(ctx, t)
	} else if r.plan.Before.Joined() {
		err = r.do(ctx, r.commit, r.prepareHost, r.start, r.wait, r.undoLeftover)
	} else {
		err = r.do(ctx, r.commit, r.prepareHost, r.start, r.wait, r.warnOfServerToken)
	}
	if blind && (err == nil || t == nil && report.AsFailure(err).Code == report.NotUp) {
		return r.judgeSkew(ctx, err)
	}
	return err
}

func (r *run) transact(ctx context.Context, t *upgrade.Transaction) (err error) {
	if t.Phase == upgrade.Stranded { // such a node is out of service already
		err = t.Regain(ctx)
	} else {
		err = r.do(ctx, t.TakeTurn, t.SaveDatastore, t.Drain)
	}
	if err == nil {
		err = t.Arm(ctx, r.batch, r.saveState)
	}
	if err != nil {
		return t.BackOut(ctx, err)
	}
	if err = r.commit(ctx); err == nil { // not through do: an interrupt must not discard an armed batch
		err = r.do(ctx, t.Swapped, r.prepareHost, r.start, r.waitBack(t))
	}
	return r.conclude(ctx, t, err)
}

// waitBack waits whatever `wait.for` says, since the next node's turn depends on it.
func (r *run) waitBack(t *upgrade.Transaction) step {
	return func(ctx context.Context) error {
		if r.file.Wait.For == config.WaitNone {
			r.file.Wait.For = config.WaitActive
		}
		deadline := time.Now().Add(r.file.Wait.Timeout)
		if err := r.wait(ctx); err != nil {
			return err
		}
		unit, err := r.units.Unit(ctx, r.journal.Unit)
		if err != nil {
			return err
		}
		waiting, stop := context.WithDeadline(ctx, deadline)
		defer stop()
		err = t.WaitBack(waiting, unit.Started)
		if failure, ok := errors.AsType[*report.Failure](err); ok {
			r.addEvidence(ctx, failure)
		}
		return err
	}
}

// conclude ends a transaction whose swap has begun, by how the node came out of it.
func (r *run) conclude(ctx context.Context, t *upgrade.Transaction, err error) error {
	switch {
	case err == nil:
		return t.Close(ctx)
	case ctx.Err() != nil:
		return ctx.Err() // the next run goes on from here
	case t.MayRollBack():
		return r.rollBack(ctx, t, report.AsFailure(err))
	}
	return t.Strand(ctx, report.AsFailure(err))
}

func (r *run) rollBack(ctx context.Context, t *upgrade.Transaction, failure *report.Failure) (err error) {
	failure.Code = report.NotUp
	if err := t.Restore(failure.Cause); err != nil {
		return err
	}
	if r.plan.State, err = facts.States.Load(r.root); err != nil {
		return err
	}
	err = r.do(ctx, r.relaunch, r.waitBack(t))
	switch {
	case err == nil:
		return t.RolledBack(ctx, failure)
	case ctx.Err() != nil:
		return ctx.Err()
	}
	failure.Details = append(failure.Details, err.Error())
	return t.Strand(ctx, failure)
}

// relaunch restarts the unit on files that this run's plan did not write.
func (r *run) relaunch(ctx context.Context) error {
	if err := r.units.Reload(ctx); err != nil {
		return err
	}
	unit, err := r.units.Unit(ctx, r.plan.Layout().Unit())
	if err != nil {
		return err
	}
	r.out.Stepf("restarting %s", unit.Name)
	r.plan.Start = true
	return r.restart(ctx, unit)
}
