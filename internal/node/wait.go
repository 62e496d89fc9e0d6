package node

import (
	"context"
	"errors"
	"time"

	"github.com/rkeboot/rkeboot/internal/cluster"
	"github.com/rkeboot/rkeboot/internal/config"
	"github.com/rkeboot/rkeboot/internal/facts"
	"github.com/rkeboot/rkeboot/internal/report"
	"github.com/rkeboot/rkeboot/internal/svc"
)

const (
	journalLines = 50
	// crashLoop is how many exits in a row show that the first was no accident.
	crashLoop = 2
)

// wait follows the node, under one deadline, as far as `wait.for` says.
func (r *run) wait(ctx context.Context) error {
	wait := r.file.Wait
	if wait.For == config.WaitNone {
		return nil
	}
	waiting, stop := context.WithTimeout(ctx, wait.Timeout)
	defer stop()
	awaited, err := r.journal.Unit+" is not active", r.waitActive(waiting)
	if err == nil && wait.For == config.WaitReady {
		awaited, err = "the Node is not Ready", r.waitReady(waiting)
	}
	if errors.Is(err, context.DeadlineExceeded) {
		err = report.Failf(report.NotUp, "%s after %s", awaited, wait.Timeout).
			Fixf("the unit keeps trying: mend what the journal names, or raise wait.timeout")
	}
	if failure, ok := errors.AsType[*report.Failure](err); ok {
		r.addEvidence(ctx, failure)
	}
	return err
}

func (r *run) waitActive(ctx context.Context) error {
	crashed := map[string]bool{}
	for unit, err := range r.units.Watch(ctx, r.journal.Unit) {
		if err != nil {
			return err
		}
		if fresh := unit.Invocation != r.journal.Replaced; fresh {
			if err := r.recordInvocation(unit); err != nil || unit.Up() {
				return err
			}
			if unit.Crashed() {
				crashed[unit.Invocation] = true
			}
		}
		if len(crashed) >= crashLoop {
			return report.Failf(report.NotUp, "%s keeps exiting (%s)", unit.Name, unit.Result).
				Fixf("the unit keeps trying: mend what the journal names")
		}
		if !unit.Running() && !unit.HasJob && unit.Active != "deactivating" {
			return notStarted(unit)
		}
	}
	return nil
}

func notStarted(unit svc.Unit) error {
	if unit.Active == "failed" {
		return report.Failf(report.NotUp, "%s failed (%s)", unit.Name, unit.Result).Fixf("mend what the journal names and run again")
	}
	return report.Failf(report.NotUp, "systemd skipped the start of %s: a condition or a dependency of the unit failed", unit.Name).
		Fixf("see `systemctl status %s`", unit.Name)
}

func (r *run) waitReady(ctx context.Context) error {
	client, err := cluster.Connect(r.plan.Layout().KubeletKubeconfig())
	if err != nil {
		return err
	}
	name, err := client.OwnName()
	if err != nil {
		return err
	}
	return client.WaitReady(ctx, name)
}

func (r *run) addEvidence(ctx context.Context, failure *report.Failure) {
	ctx, stop := context.WithTimeout(ctx, 10*time.Second)
	defer stop()
	lines, err := r.journal.Tail(ctx, journalLines)
	if err != nil {
		lines = append(lines, err.Error())
	}
	r.out.Learn(facts.NewFiles(r.root).Setup(r.plan.Layout()).Secrets()...) // a first server has made its token by now
	failure.Logs = append(failure.Logs, report.Excerpt{Source: "journal of " + r.journal.Unit, Lines: lines})
}
