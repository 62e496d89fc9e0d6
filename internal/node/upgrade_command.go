package node

import (
	"cmp"
	"context"
	"fmt"

	"github.com/rkeboot/rkeboot/internal/cluster"
	"github.com/rkeboot/rkeboot/internal/config"
	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/facts"
	"github.com/rkeboot/rkeboot/internal/report"
	"github.com/rkeboot/rkeboot/internal/upgrade"
)

// Target is what `upgrade` changes in the kept file.
type Target struct {
	Version        distro.Version
	Source, SHA256 string
}

// Upgrade applies the kept file with only the version changed.
func Upgrade(ctx context.Context, out *report.Output, options Options, target Target) (*Result, error) {
	r := newRun(out, options)
	defer r.close()
	retarget := func(context.Context) error { return r.retarget(target) }
	err := r.do(ctx, r.lock, r.resume, r.readHost, r.readKeptFile, retarget, r.converge, r.serveFleet)
	r.publish(err)
	return &r.result, err
}

// readKeptFile takes upstream's config.yaml for it on a node that another
// installer set up: that is an rkeboot file too. Its user goes on editing it there.
func (r *run) readKeptFile(context.Context) error {
	install, isNode := r.host.Node()
	if !isNode {
		return report.Failf(report.Invalid, "this host is not a node").Fixf("make it one with `rkeboot --config FILE`")
	}
	main, kept := install.Layer(facts.MainFile), r.host.State.Kept
	document := config.Document{Origin: main.Path + " (taken over)", Text: fmt.Sprintf("role: %s\n", install.Layout.Role)}
	if kept.Text != "" && kept.Origin != document.Origin {
		return r.parse(kept)
	}
	if len(main.Settings) > 0 {
		document.Text += string(main.Settings.YAML())
	}
	r.host.State.Seen = map[string]string{}
	r.supersede(document)
	earlier, unkept := config.Parse(kept)
	if err := r.parse(document); err != nil || unkept != nil {
		return err
	}
	return r.parse(r.file.WithVersion(earlier.Version, cmp.Or(earlier.Artifact.Source...), earlier.Artifact.SHA256))
}

func (r *run) retarget(target Target) error {
	if r.file.HoldRunning {
		return report.Failf(report.Invalid, "%s sets hold-running, so no version can replace the one that runs", r.file.Document.Origin).
			Fixf("apply the file without it first")
	}
	if isOther := target.Version != cmp.Or(r.file.Version, r.host.Receipt.Version); isOther && r.file.Artifact.SHA256 != "" && target.SHA256 == "" {
		return report.Failf(report.Invalid, "%s pins its release with artifact.sha256, and %s has no pin", r.file.Document.Origin, target.Version).
			Fixf("give --sha256, as `rkeboot bundle` printed it for that release")
	}
	return r.parse(r.file.WithVersion(target.Version, target.Source, target.SHA256))
}

// serveFleet does a server's part for the others even if it has no turn to
// take: agents need their role also where the servers were upgraded otherwise.
func (r *run) serveFleet(ctx context.Context) error {
	p := r.plan
	switch {
	case p.Layout().Role != distro.Server:
	case r.DryRun:
		upgrade.Reopen(r.out, p, upgrade.Record{From: p.Versions.Current, To: p.Release.Version, Kubeconfig: r.kubeconfig()}).Preview(ctx)
	case !p.Upgrades:
		if err := upgrade.Grant(ctx, p.Layout()); err != nil {
			r.out.Warnf("agents may be unable to take turns: %v", err)
		}
	}
	return nil
}

// Fleet reads how far the cluster's upgrade has come.
func Fleet(ctx context.Context, out *report.Output, kubeconfig string) (*upgrade.Fleet, error) {
	api, options, err := reachCluster(ctx, out, kubeconfig)
	if err != nil {
		return nil, err
	}
	return upgrade.ReadFleet(ctx, api, options)
}

// ReleaseTurn frees the turn of a node.
func ReleaseTurn(ctx context.Context, out *report.Output, kubeconfig, node string) (*upgrade.Released, error) {
	api, _, err := reachCluster(ctx, out, kubeconfig)
	if err != nil {
		return nil, err
	}
	return upgrade.Release(ctx, api, node)
}

// reachCluster takes no lock, so it works beside a run that waits. With a
// kubeconfig it works on any machine.
func reachCluster(ctx context.Context, out *report.Output, kubeconfig string) (api *cluster.Client, options config.Upgrade, err error) {
	r := newRun(out, Options{Kubeconfig: kubeconfig})
	defer r.close()
	var layout distro.Layout
	if err := r.do(ctx, r.readHost, r.readKeptFile); err == nil {
		install, _ := r.host.Node()
		layout, options, kubeconfig = install.Layout, r.file.Upgrade, r.kubeconfig()
	} else if kubeconfig == "" {
		return nil, options, report.Failf(report.Invalid, "%w", err).Fixf("run it as root on a node, or give --kubeconfig")
	}
	if api, err = upgrade.Connect(layout, kubeconfig, nil); err != nil {
		return nil, options, report.Failf(report.Invalid, "%w", err).Fixf("run it as root on a node, or give --kubeconfig")
	}
	return api, options, nil
}
