package node

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/rkeboot/rkeboot/internal/cluster"
	"github.com/rkeboot/rkeboot/internal/config"
	"github.com/rkeboot/rkeboot/internal/report"
	"github.com/rkeboot/rkeboot/internal/svc"
)

const (
	// crashLoop is how many exits show that the first was no accident.
	crashLoop = 2
	// lastWords is how long the journal may take to deliver them after an exit.
	lastWords = 500 * time.Millisecond
)

// wait follows the node, under one deadline, as far as `wait.for` says. It
// ends sooner when the logs or the server show that waiting is of no use.
func (r *run) wait(ctx context.Context) error {
	wait := r.file.Wait
	if wait.For == config.WaitNone {
		return r.awaitInvocation(ctx)
	}
	waiting, stop := context.WithTimeout(ctx, wait.Timeout)
	defer stop()
	waiting, w := r.watch(waiting)
	awaited, err := r.journal.Unit+" is not active", r.waitActive(waiting, w)
	if err == nil && wait.For == config.WaitReady {
		w.Forget() // what held the unit up has passed
		err = r.waitReady(waiting)
		awaited = strings.TrimSuffix(fmt.Sprint(err), ": "+context.DeadlineExceeded.Error())
	}
	w.stop()
	if err == nil || ctx.Err() != nil {
		return err
	}

	failure, known := errors.AsType[*report.Failure](errors.Join(context.Cause(waiting), err))
	if !known && errors.Is(context.Cause(waiting), context.DeadlineExceeded) {
		failure = w.explain(report.Failf(report.NotUp, "%s after %s", awaited, wait.Timeout).
			Fixf("the unit keeps trying: mend what the journal names, or raise wait.timeout"))
	} else if !known {
		return err
	}
	r.addEvidence(ctx, failure)
	failure.Logs = append(failure.Logs, w.Excerpts()...)
	return failure
}

func (r *run) waitActive(ctx context.Context, w *watcher) error {
	judged, crashes := "", 0
	for unit, err := range r.units.Watch(ctx, r.journal.Unit) {
		if err != nil {
			return err
		}
		fresh := unit.Invocation != r.journal.Replaced
		if fresh && unit.Up() && r.file.Wait.For == config.WaitActive {
			return r.recordInvocation(unit)
		}
		if w.follow(unit); fresh {
			if err := r.recordInvocation(unit); err != nil || unit.Up() {
				return err
			}
		}
		if fresh && unit.Crashed() && unit.Invocation != judged {
			if judged = unit.Invocation; pause(ctx, lastWords) && !w.Excused() {
				crashes++
			}
		}
		if crashes >= crashLoop {
			return w.explain(keepsExiting(unit))
		}
		if !unit.Running() && !unit.HasJob && unit.Active != "deactivating" {
			return notStarted(unit)
		}
	}
	return nil
}

func keepsExiting(unit svc.Unit) *report.Failure {
	return report.Failf(report.NotUp, "%s keeps exiting", unit.Name).Fixf("the unit keeps trying: mend what the journal names")
}

func notStarted(unit svc.Unit) *report.Failure {
	if unit.Active == "failed" {
		return report.Failf(report.NotUp, "%s failed (%s)", unit.Name, unit.Result).Fixf("mend what the journal names and run again")
	}
	return report.Failf(report.NotUp, "systemd skipped the start of %s: a condition or a dependency of the unit failed", unit.Name).
		Fixf("see `systemctl status %s`", unit.Name)
}

func (r *run) waitReady(ctx context.Context) error {
	client, name, err := r.ownClient()
	if err != nil {
		return err
	}
	return client.WaitReady(ctx, name)
}

// ownClient speaks as the node's kubelet, whose name it returns too.
func (r *run) ownClient() (*cluster.Client, string, error) {
	client, err := cluster.Connect(r.plan.Layout().KubeletKubeconfig())
	if err != nil {
		return nil, "", err
	}
	name, err := client.OwnName()
	return client, name, err
}

// pause reports whether the time passed before ctx ended.
func pause(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(duration):
		return true
	}
}
