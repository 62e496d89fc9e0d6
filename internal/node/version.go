package node

import (
	"context"

	"github.com/rkeboot/rkeboot/internal/artifact"
)

// settleVersion finds the release to run and completes the plan with it.
func (r *run) settleVersion(ctx context.Context) error {
	request, err := r.releaseRequest(ctx, artifact.Boot)
	if err != nil {
		return err
	}
	release, err := r.resolve(ctx, request)
	if err != nil {
		return err
	}
	r.plan.Launch(release)
	return r.file.Check(r.plan.Layout().Distro, r.plan.Layout().Role, release.Version)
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

// readControlPlane reads the cluster's versions if the user gave a credential.
func (r *run) readControlPlane(context.Context) error { return nil }
