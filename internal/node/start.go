package node

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/rkeboot/rkeboot/internal/facts"
	"github.com/rkeboot/rkeboot/internal/plan"
	"github.com/rkeboot/rkeboot/internal/svc"
)

// start enables the unit and starts or restarts it, as far as the plan says.
func (r *run) start(ctx context.Context) error {
	p := r.plan
	for _, name := range p.Retire {
		r.out.Stepf("stopping %s, which never joined", name)
		if err := r.units.Retire(ctx, name); err != nil {
			return err
		}
	}
	p.State.Unit, r.journal = p.Unit().Name, svc.JournalOf(p.Unit())
	if p.Empty() {
		return nil
	}
	if p.Enable {
		if err := r.units.Enable(ctx, p.Unit().Name); err != nil {
			return err
		}
	}
	unit, err := r.loadUnit(ctx)
	if err != nil {
		return err
	}
	if p.Start {
		r.out.Stepf("starting %s", unit.Name)
	} else if p.Starts() {
		r.out.Stepf("restarting %s for %s", unit.Name, strings.Join(p.RestartFor, ", "))
	} else {
		return nil
	}
	return r.restart(ctx, unit)
}

// loadUnit makes sure that systemd knows the unit as it is on disk. A reload
// is slow, and a unit that systemd has never loaded needs none. Enabling one
// leaves its state stale if it is loaded, and from systemd 255 that of all units.
func (r *run) loadUnit(ctx context.Context) (svc.Unit, error) {
	unit, err := r.units.Unit(ctx, r.plan.Layout().Unit())
	if err != nil {
		return unit, err
	}
	// Systemd compares times, which a step of the clock defeats.
	isUnitFile := func(name string) bool { return strings.Contains(name, "/systemd/system/") }
	rewritten := r.plan.Release.Work.Program() || slices.ContainsFunc(r.plan.RestartFor, isUnitFile) ||
		slices.ContainsFunc(r.plan.Changes, func(c plan.Change) bool { return isUnitFile(c.Path) })
	if !unit.Loaded || !unit.Enabled || unit.NeedReload || rewritten && (r.plan.Unit().Enabled || unit.Invocation != "") {
		err = r.units.Reload(ctx)
	}
	return unit, err
}

// restart queues a start and records what it will read. The record comes
// second, so that a crash in between leaves the restart owed.
func (r *run) restart(ctx context.Context, unit svc.Unit) error {
	if err := r.label(ctx); err != nil {
		return err
	}
	now, err := facts.ReadHost(ctx, r.root, nil)
	if err != nil {
		return err
	}
	r.plan.State.Start = now.StartOf(now.Files.Setup(r.plan.Layout()), r.plan.UserFiles())
	r.journal = svc.JournalFromNow(unit)
	if err := r.units.Restart(ctx, unit.Name); err != nil {
		return err
	}
	return r.saveState()
}

// awaitInvocation gives a start that nobody waits for a moment to begin. If it
// takes longer, the next run judges it as one that rkeboot did not see.
func (r *run) awaitInvocation(ctx context.Context) error {
	if !r.plan.Starts() {
		return nil
	}
	ctx, stop := context.WithTimeout(ctx, time.Second)
	defer stop()
	for unit, err := range r.units.Watch(ctx, r.journal.Unit) {
		if err == nil && unit.Invocation != r.journal.Replaced {
			return r.recordInvocation(unit)
		}
	}
	return nil
}

// recordInvocation ties the record of the start to the process that it led to.
func (r *run) recordInvocation(unit svc.Unit) error {
	if !r.plan.Starts() || unit.Invocation == r.plan.State.Start.Invocation {
		return nil
	}
	r.plan.State.Start.Invocation = unit.Invocation
	return r.saveState()
}
