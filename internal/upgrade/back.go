package upgrade

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rkeboot/rkeboot/internal/cluster"
	"github.com/rkeboot/rkeboot/internal/report"
)

// WaitBack waits for the rest of what "back" means, once the unit that began
// at started has reported ready. Pods and the Ready condition outlive a
// restart, so only a newer report counts.
func (t *Transaction) WaitBack(ctx context.Context, started time.Time) error {
	err := t.waitNode(ctx, started)
	if err == nil && t.isServer() {
		err = t.waitQuorum(ctx)
	}
	if err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	return report.Failf(report.NotUp, "%v", err).Fixf("mend what the journal names, or raise wait.timeout")
}

func (t *Transaction) waitNode(ctx context.Context, started time.Time) error {
	if !t.HasKubelet {
		return nil
	}
	own, err := cluster.Connect(t.layout().Kubeconfig())
	if err != nil {
		return err
	}
	wanted := t.To
	if t.Phase == RollingBack {
		wanted = t.From
	}
	return own.WaitNode(ctx, t.Node, func(node cluster.Node) string {
		switch {
		case node.Reported.Before(started.Truncate(time.Second)):
			return "has not reported since the restart"
		case !node.Version.IsZero() && !node.Runs(wanted):
			return fmt.Sprintf("reports %s, not %s", node.Version, wanted)
		case t.WasReady:
			return node.Unready()
		}
		return ""
	})
}

func (t *Transaction) waitQuorum(ctx context.Context) error {
	etcd, err := t.etcd()
	if etcd == nil {
		return err
	}
	if err := cluster.Retry(ctx, func(ctx context.Context) error { return etcd.QuorumRead(ctx, cluster.LocalEtcd) }); err != nil {
		return fmt.Errorf("this server's etcd answers no quorum read: %w", err)
	}
	return nil
}

// MayRollBack is false for a server that changed minor: its etcd and the
// stored objects may have moved on to a form that the old version cannot read.
func (t *Transaction) MayRollBack() bool {
	return t.WasHealthy && t.ChangesVersion() && !t.crossedMinor()
}

func (t *Transaction) crossedMinor() bool { return t.isServer() && t.From.Minor != t.To.Minor }

// Restore puts the previous files back.
func (t *Transaction) Restore(cause string) error {
	t.out.Stepf("rolling back to %s", t.From)
	t.Failure, t.Redo = t.out.Redact(cause), nil
	if err := t.enter(RollingBack); err != nil {
		return err
	}
	return t.Previous.restore(t.root)
}

// RolledBack returns the node to service on its old version. It keeps the
// turn, so that no other node tries what failed here.
func (t *Transaction) RolledBack(ctx context.Context, failure *report.Failure) error {
	ctx, cancel := context.WithTimeout(ctx, tidyWithin)
	defer cancel()
	if err := errors.Join(t.uncordon(ctx), t.stopFleet(ctx, failure.Cause)); err != nil {
		t.out.Warnf("%v; the next run tries again", err)
	} else if err := forget(t.root); err != nil {
		return err
	}
	failure.Cause = fmt.Sprintf("%s did not come up and %s runs again: %s", t.To, t.From, failure.Cause)
	failure.Fix = "mend what the journal names and upgrade again"
	if t.Turn {
		failure.Fix += fmt.Sprintf("; until then, or `rkeboot upgrade --release %s`, no other node goes on", t.Node)
	}
	return failure
}

// Strand leaves a node that is not back as it is, with its cordon and its turn.
func (t *Transaction) Strand(ctx context.Context, failure *report.Failure) error {
	if t.Phase == RollingBack {
		failure.Details = append(failure.Details, fmt.Sprintf("%s is restored, and did not come up either", t.From))
		t.To = t.From
	}
	if err := t.stopFleet(ctx, failure.Cause); err != nil {
		t.out.Warnf("the other nodes could not be told, and wait until upgrade.timeout: %v", err)
	}
	if t.Cordon {
		failure.Details = append(failure.Details, t.Node+" stays cordoned until a run finds it back")
	}
	if t.crossedMinor() {
		failure.Details = append(failure.Details, t.waysOut()...)
	}
	return errors.Join(failure, t.enter(Stranded))
}

func (t *Transaction) waysOut() []string {
	_, kept := previousDirs(t.layout())
	lines := []string{fmt.Sprintf("A server is not rolled back across a minor. If mending it or another release of v%d.%d does not help:", t.To.Major, t.To.Minor)}
	if len(t.Servers) > 1 {
		lines = append(lines, fmt.Sprintf("- while the other servers serve, rejoin it: `kubectl delete node %s` there, `rkeboot uninstall --local-only` here, then apply its file with `server` set", t.Node))
	}
	switch {
	case t.Snapshot == "":
	case t.root.Exists(t.layout().EtcdDir()):
		lines = append(lines, fmt.Sprintf("- only if quorum is lost, stop every server, reinstall %s (kept under %s) and restore %s with `%s server --cluster-reset --cluster-reset-restore-path`",
			t.From, kept, t.Snapshot, t.layout().Distro.Name))
	default:
		lines = append(lines, fmt.Sprintf("- stop the unit, reinstall %s (kept under %s), and replace %s* with the files of %s", t.From, kept, t.layout().SQLiteFile(), t.Snapshot))
	}
	return lines
}

// stopFleet marks the turn as failed, through any server that answers.
func (t *Transaction) stopFleet(ctx context.Context, cause string) error {
	if !t.Turn {
		return nil
	}
	fail := func(api *cluster.Client, err error) error {
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(ctx, briefly)
		defer cancel()
		if err := api.Fail(ctx, t.Node, t.out.Redact(cause)); !errors.Is(err, cluster.ErrTurnLost) {
			return err
		}
		return nil
	}
	err := fail(Connect(t.layout(), t.Kubeconfig, t.files))
	own, ownErr := cluster.Connect(t.layout().Kubeconfig())
	for _, address := range t.Servers {
		if err != nil && ownErr == nil {
			err = fail(own.At(cluster.Node{Address: address}))
		}
	}
	return err
}
