package node

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/rkeboot/rkeboot/internal/artifact"
	"github.com/rkeboot/rkeboot/internal/config"
	"github.com/rkeboot/rkeboot/internal/host"
	"github.com/rkeboot/rkeboot/internal/plan"
	"github.com/rkeboot/rkeboot/internal/report"
)

// Bake installs the file's release into the system under root, with no
// configuration, no identity and no start.
func Bake(ctx context.Context, out *report.Output, options Options, root string) (*Result, error) {
	dir, err := filepath.Abs(root)
	if info, statErr := os.Stat(dir); err != nil || statErr != nil || !info.IsDir() {
		return nil, report.Failf(report.Invalid, "--root %s is not a directory", root).Fixf("name the directory where the image is mounted")
	}
	r := &run{Options: options, out: out, root: host.Root(dir), result: Result{DryRun: options.DryRun}}
	defer r.close()
	err = r.do(ctx, r.readImageFile, r.lock, r.readHost, r.planImage)
	if err == nil && !r.DryRun {
		err = r.do(ctx, r.stage, r.commitImage)
	}
	if r.describe(); err == nil {
		r.result.Summary = r.bakeSummary()
	}
	return &r.result, err
}

func (r *run) readImageFile(ctx context.Context) error {
	document, err := config.Read(ctx, r.out, r.Config, r.Stdin)
	if err != nil {
		return err
	}
	return r.parse(document)
}

func (r *run) planImage(ctx context.Context) error {
	layout, err := r.identify()
	if err != nil {
		return err
	}
	layout.Role = "" // one image serves both
	r.plan = plan.Image(r.file, r.host, layout)
	if err := r.plan.Refusals.Refusal(); err != nil {
		return err
	}
	request, err := r.releaseRequest(ctx, artifact.Bake)
	if err != nil {
		return err
	}
	r.plan.Release, err = r.resolve(ctx, request)
	return err
}

func (r *run) commitImage(context.Context) error {
	r.result.Changed = !r.plan.Empty()
	return r.batch.Commit()
}

func (r *run) bakeSummary() string {
	outcome := "is baked into"
	if !r.result.Changed {
		outcome = "was baked already into"
	} else if r.DryRun {
		outcome = "would be baked into"
	}
	return fmt.Sprintf("%s %s %s %s", r.plan.Layout().Distro, r.result.Version, outcome, r.root)
}
