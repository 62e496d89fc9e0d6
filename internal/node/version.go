package node

import (
	"cmp"
	"context"

	"github.com/rkeboot/rkeboot/internal/artifact"
	"github.com/rkeboot/rkeboot/internal/cluster"
	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/facts"
	"github.com/rkeboot/rkeboot/internal/report"
)

func (r *run) kubeconfig() string { return cmp.Or(r.Kubeconfig, r.file.Kubeconfig) }

// readControlPlane reads the cluster's versions if the user gave a credential.
// A joined node goes on without them, or it could not mend a broken cluster.
func (r *run) readControlPlane(ctx context.Context) error {
	if r.kubeconfig() == "" {
		return nil
	}
	if err := r.readNodes(ctx, r.kubeconfig()); err != nil && !r.plan.Before.Joined() {
		return report.Failf(report.Refused, "cannot read the control plane's version with %s: %w", r.kubeconfig(), err).
			Fixf("mend that credential or its API, or leave kubeconfig out")
	}
	return nil
}

func (r *run) readNodes(ctx context.Context, kubeconfig string) error {
	p, versions := r.plan, &r.plan.Versions
	stays := p.Release != nil && p.Release.Version == versions.Current
	var client *cluster.Client
	if client, versions.Unread = r.nodeReader(kubeconfig); versions.Unread == nil {
		versions.Nodes, versions.Unread = facts.ReadNodes(ctx, client, p.Layout().Role == distro.Server && !stays)
	}
	r.result.ControlPlaneVersion = versions.ControlPlane()
	return versions.Unread
}

// nodeReader connects with the given credential, else with one of the node's own.
func (r *run) nodeReader(kubeconfig string) (*cluster.Client, error) {
	layout := r.plan.Layout()
	own := layout.Kubeconfig()
	if layout.Role == distro.Agent { // a kubelet may read no Node but its own
		own = layout.ProxyKubeconfig()
	}
	return cluster.ConnectPlanned(cmp.Or(kubeconfig, own), r.file.Files)
}

// settleVersion finds the release to run and completes the plan with it. The
// check version-skew then judges it.
func (r *run) settleVersion(ctx context.Context) error {
	p := r.plan
	request, err := r.releaseRequest(ctx, artifact.Boot)
	if err != nil {
		return err
	}
	current := r.currentVersion(ctx, request.Installed)
	if r.file.HoldRunning {
		request.Hold = current
		if wanted := r.file.Version; !wanted.IsZero() && !current.IsZero() && wanted != current {
			r.out.Warnf("hold-running keeps %s; version %s is not installed", current, wanted)
		}
	}
	release, err := r.resolve(ctx, request)
	if err == nil && !release.Pinned && !current.IsZero() && release.Version.Minor == current.Minor+1 {
		r.out.Warnf("staying on %s: %s leads to the next minor; set version to %s to go there", current, release.Origin, release.Version)
		request.Hold = current
		release, err = r.resolve(ctx, request)
	}
	if err != nil {
		return err
	}
	p.Launch(release)
	if r.kubeconfig() == "" && p.Before.Joined() && (p.Unit().Up() || release.Version != current) {
		_ = r.readNodes(ctx, "") // the check says that it could not tell
	}
	return r.file.Check(p.Layout().Distro, p.Layout().Role, release.Version)
}

// currentVersion is the one that runs, else the installed one.
func (r *run) currentVersion(ctx context.Context, installed distro.Version) distro.Version {
	p := r.plan
	running, err := r.host.RunningVersion(ctx, p.Install, installed)
	if err != nil {
		r.out.Warnf("cannot tell which version runs, so taking the installed %s for it: %v", installed, err)
	} else if p.Unit().Running() {
		r.result.RunningVersion = running
	}
	p.Versions.Current = cmp.Or(running, installed)
	return p.Versions.Current
}

// startsBlind reports whether an agent is about to run a version that it could
// not compare with the control plane's.
func (r *run) startsBlind() bool {
	p := r.plan
	return p.Layout().Role == distro.Agent && (!p.Before.Joined() || p.Upgrades) && len(p.Versions.Nodes) == 0
}

// judgeSkew does so after the start, which ended with err. Too new an agent may also never come up.
func (r *run) judgeSkew(ctx context.Context, err error) error {
	p := r.plan
	_ = r.readNodes(ctx, "") // without a credential yet, the next run judges
	servers := p.Versions.ControlPlane()
	if servers.IsZero() || p.Release.Version.Minor <= servers.Minor {
		return err
	}
	failure := report.Failf(report.NotUp, "this agent has joined with %s, a newer minor than the control plane's %s", p.Release.Version, servers).
		Fixf("set version to %s and upgrade.in-place to true, and run again", servers)
	if err != nil {
		failure.Logs = report.AsFailure(err).Logs
	}
	return failure
}

func (r *run) releaseRequest(ctx context.Context, purpose artifact.Purpose) (artifact.Request, error) {
	p := r.plan
	installed, err := artifact.InstalledVersion(ctx, r.root, p.Layout().Program(), r.host.Receipt)
	return artifact.Request{
		Purpose: purpose, Root: r.root,
		File: r.file, Settings: p.After.Settings, Registries: p.After.Registries, Layout: p.Layout(),
		Installed: installed, KeepProgram: p.Install.RPM, Receipt: r.host.Receipt,
	}, err
}

func (r *run) resolve(ctx context.Context, request artifact.Request) (*artifact.Release, error) {
	release, err := artifact.Resolve(ctx, r.out, request)
	if err == nil {
		r.onClose(release.Close)
	}
	return release, err
}
