package upgrade

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/rkeboot/rkeboot/internal/cluster"
	"github.com/rkeboot/rkeboot/internal/config"
	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/facts"
	"github.com/rkeboot/rkeboot/internal/host"
	"github.com/rkeboot/rkeboot/internal/plan"
	"github.com/rkeboot/rkeboot/internal/report"
)

const (
	// briefly is how long to try what a later run can do as well.
	briefly = 5 * time.Second
	// tidyWithin is how long to try to leave the cluster as it should be.
	tidyWithin = time.Minute
)

// Transaction is one node's upgrade, or one server's restart. Its methods are
// the steps; package node puts them in order.
type Transaction struct {
	Record

	out          *report.Output
	root         host.Root
	setup        facts.Setup // before the transaction
	options      config.Upgrade
	files        map[string]string // the credential may be among them
	controlPlane []cluster.Node
	wasUp        bool // the unit, when this run began

	api  *cluster.Client
	node cluster.Node
	// holding is true once this run has its turn; Turn, from before it asks.
	holding bool
}

// Connect reaches the cluster with the user's credential, else the node's own.
// The planned files count as written already.
func Connect(layout distro.Layout, kubeconfig string, planned map[string]string) (*cluster.Client, error) {
	if kubeconfig == "" {
		kubeconfig = layout.Kubeconfig()
	}
	return cluster.ConnectPlanned(kubeconfig, planned)
}

// Reopen continues a stored transaction on a plan of the same host.
func Reopen(out *report.Output, p *plan.Plan, record Record) *Transaction {
	if _, planned := p.File.Files[record.Kubeconfig]; !planned && !p.Host.Root.Exists(record.Kubeconfig) { // it may have been in /run; the node's own will do
		record.Kubeconfig = ""
	}
	return &Transaction{
		Record: record, out: out, root: p.Host.Root, setup: p.Before,
		options: p.File.Upgrade, files: p.File.Files, controlPlane: p.Versions.Of(distro.Server), wasUp: p.Unit().Up(),
	}
}

// Begin returns the transaction that a plan needs; nil if it needs none. One
// that an earlier run could not close hands its turn and cordon on to it.
func Begin(ctx context.Context, out *report.Output, p *plan.Plan, kubeconfig string) (*Transaction, error) {
	open, err := Records.Load(p.Host.Root)
	if err != nil {
		return nil, err
	}
	t := Reopen(out, p, open)
	t.File, t.To, t.Invocation = p.File.Document, p.Release.Version, p.Unit().Invocation
	if kubeconfig != "" {
		if t.Kubeconfig, err = filepath.Abs(kubeconfig); err != nil {
			return nil, err
		}
	}
	if open.Phase == Stranded && t.To.Minor > open.To.Minor { // it would go with no turn and no snapshot
		return nil, report.Failf(report.Blocked, "%s has not come back from its %s, so it may not go on to %s", open.Node, open.purpose(), t.To).
			Fixf("mend it on v%d.%d first", open.To.Major, open.To.Minor)
	} else if open.Phase == Stranded {
		t.WasHealthy = false
		return t, nil
	}

	t.Phase, t.From = Preparing, cmp.Or(p.Versions.Current, t.To)
	t.WasHealthy = p.Unit().Up() && p.Release.Installed == t.From
	if !p.Upgrades && (len(p.RestartFor) == 0 || !p.Before.Joined() || !t.hasPeers(ctx)) {
		return nil, nil
	}
	t.Node = p.Before.ClusterName(p.Host.Hostname)
	if !t.isServer() && !p.Unit().Running() && !t.options.InPlace {
		return nil, report.Failf(report.Blocked, "cannot drain: %s is stopped, so nothing would end this node's pods", t.layout().Unit()).
			Fixf("start it, or set upgrade.in-place")
	}
	return t, nil
}

func (t *Transaction) layout() distro.Layout { return t.setup.Layout }
func (t *Transaction) isServer() bool        { return t.layout().Role == distro.Server }
func (t *Transaction) save() error           { return Records.Save(t.root, t.Record) }

func (t *Transaction) enter(phase Phase) error {
	t.Phase = phase
	return t.save()
}

// patiently bounds one exchange with a cluster whose API may be restarting.
func (t *Transaction) patiently(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, max(t.options.Timeout, tidyWithin))
}

// connect reads the credential anew, since each start of the unit rewrites it.
func (t *Transaction) connect() (err error) {
	t.api, err = Connect(t.layout(), t.Kubeconfig, t.files)
	return err
}

// tell announces a step, here and to the fleet.
func (t *Transaction) tell(ctx context.Context, format string, args ...any) error {
	step := fmt.Sprintf(format, args...)
	t.out.Stepf("%s", step)
	if !t.holding {
		return nil
	}
	ctx, cancel := t.patiently(ctx)
	defer cancel()
	return t.api.Report(ctx, t.Node, t.out.Redact(step))
}

// Drain empties the node, unless it is to restart under its pods.
func (t *Transaction) Drain(ctx context.Context) error {
	if !t.ChangesVersion() || t.options.InPlace || !t.HasKubelet {
		return nil
	}
	reading, cancel := t.patiently(ctx)
	defer cancel()
	if sole, err := t.api.IsSole(reading, t.Node); err != nil {
		return err
	} else if sole {
		return t.tell(ctx, "not draining %s: no other node could take its pods", t.Node)
	}
	if err := t.api.CanDrain(reading, t.Node, t.options); err != nil {
		return err
	}
	if err := t.readNode(reading); err != nil { // the turn may have been long in coming
		return err
	}
	t.Cordon = t.Cordon || !t.node.Cordoned
	if err := errors.Join(t.save(), t.tell(ctx, "draining %s", t.Node)); err != nil {
		return err
	}
	if err := t.api.Cordon(reading, t.Node, true); err != nil {
		return err
	}
	return t.api.Drain(ctx, t.Node, t.options, func(holdup string) {
		_ = t.tell(ctx, "draining %s: %s", t.Node, holdup) // a lost turn shows before the swap
	})
}

// Arm is the point of no return: it keeps what the batch will replace, and
// stores all that a later run needs to finish the commit. beforeSwap runs
// between the two.
func (t *Transaction) Arm(ctx context.Context, batch *host.Batch, beforeSwap func() error) (err error) {
	if t.isServer() && t.holding { // another may have failed during the drain
		if err := t.awaitHealth(ctx); err != nil {
			return err
		}
	}
	if err := t.tell(ctx, "going live"); err != nil {
		return err
	}
	if t.ChangesVersion() && t.Phase != Stranded {
		if t.Previous, err = keep(t.root, t.layout(), append(batch.Names(), facts.States.Path())); err != nil {
			return fmt.Errorf("keep the previous release: %w", err)
		}
	}
	if t.Redo, err = batch.Prepare(); err != nil {
		return err
	}
	if err := beforeSwap(); err != nil {
		return err
	}
	return t.enter(Swapping)
}

// Swapped renames what the commit has not, and records that all is in place.
func (t *Transaction) Swapped(context.Context) error {
	if err := t.Redo.Finish(); err != nil {
		return err
	}
	t.Redo = nil
	return t.enter(Restarting)
}

// BackOut undoes a transaction in which no file has changed, and returns why
// it had to as exit 6.
func (t *Transaction) BackOut(ctx context.Context, cause error) error {
	if t.Phase == Stranded {
		return cause
	}
	if err := t.Close(context.WithoutCancel(ctx)); err != nil {
		t.out.Warnf("%v; the next run tries again", err)
	}
	if _, known := errors.AsType[*report.Failure](cause); known || ctx.Err() != nil {
		return cause
	}
	return report.Failf(report.Blocked, "%w", cause).Fixf("the old version still runs; mend that and run again")
}

// Close uncordons the node, gives up its turn and forgets the transaction.
func (t *Transaction) Close(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, tidyWithin)
	defer cancel()
	if err := t.uncordon(ctx); err != nil {
		return err
	}
	if t.Turn {
		_, err := t.api.Release(ctx, t.Node)
		if neverAdmitted := cluster.IsForbidden(err) && t.Phase == Preparing && !t.holding; err != nil && !neverAdmitted {
			return fmt.Errorf("%s may still hold its turn: %w", t.Node, err)
		}
	}
	return forget(t.root)
}

// TryClose is [Transaction.Close] for a run that has other work to get to.
func (t *Transaction) TryClose(ctx context.Context) {
	t.out.Stepf("undoing the interrupted %s", t.purpose())
	ctx, cancel := context.WithTimeout(ctx, briefly)
	defer cancel()
	if err := t.Close(ctx); err != nil {
		t.out.Stepf("%v", err)
	}
}

func (t *Transaction) uncordon(ctx context.Context) error {
	if !t.Cordon && !t.Turn {
		return nil
	}
	if err := t.connect(); err != nil || !t.Cordon {
		return err
	}
	t.out.Stepf("uncordoning %s", t.Node)
	if err := t.api.Cordon(ctx, t.Node, false); err != nil {
		return fmt.Errorf("%s is still cordoned: %w", t.Node, err)
	}
	t.Cordon = false
	return t.save()
}
