package node

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"

	"github.com/rkeboot/rkeboot/internal/artifact"
	"github.com/rkeboot/rkeboot/internal/config"
	"github.com/rkeboot/rkeboot/internal/host"
	"github.com/rkeboot/rkeboot/internal/plan"
	"github.com/rkeboot/rkeboot/internal/report"
)

// Image is the system to bake into, and what it gets beside the release.
type Image struct {
	Root string
	// Arch is needed only where the system has no program to tell it.
	Arch string
	// Program is the rkeboot to install in place of this one.
	Program       string
	FirstBootUnit bool
}

type baking struct {
	*run
	image Image
}

// Bake installs the file's release and rkeboot itself into an image, with no
// configuration, no identity and no start.
func Bake(ctx context.Context, out *report.Output, options Options, image Image) (*Result, error) {
	dir, err := filepath.Abs(image.Root)
	if info, statErr := os.Stat(image.Root); err != nil || statErr != nil || !info.IsDir() {
		return nil, report.Failf(report.Invalid, "--root %q is not a directory", image.Root).Fixf("name the directory where the image is mounted")
	}
	b := &baking{&run{Options: options, out: out, root: host.Root(dir), result: Result{DryRun: options.DryRun}}, image}
	defer b.close()
	err = b.do(ctx, b.readImageFile, b.lock, b.readHost, b.settleArch, b.planImage)
	if err == nil && !b.DryRun {
		err = b.do(ctx, b.stage, b.commitImage)
	}
	if b.describe(); err == nil {
		b.result.Summary = b.bakeSummary()
	}
	return &b.result, err
}

func (b *baking) readImageFile(ctx context.Context) error {
	document, err := config.Read(ctx, b.out, b.Config, b.Stdin)
	if err != nil {
		return err
	}
	return b.parse(document)
}

// settleArch believes the image's own shell.
func (b *baking) settleArch(context.Context) error {
	own := artifact.ArchOf(b.root.Path("/bin/sh"))
	if own != "" && b.image.Arch != "" && own != b.image.Arch {
		return report.Failf(report.Invalid, "--arch is %s, but %s holds a system for %s", b.image.Arch, b.root, own).Fixf("leave --arch out")
	}
	b.image.Arch = cmp.Or(own, b.image.Arch, runtime.GOARCH)
	return nil
}

func (b *baking) planImage(ctx context.Context) error {
	layout, err := b.identify()
	if err != nil {
		return err
	}
	if layout.Distro.ProgramAsset(b.image.Arch) == "" {
		return report.Failf(report.Invalid, "there is no %s for the architecture %s", layout.Distro, b.image.Arch).Fixf("bake an image for amd64 or arm64")
	}
	additions, err := b.additions()
	if err != nil {
		return err
	}
	layout.Role = "" // one image serves both
	b.plan = plan.Image(b.file, b.host, layout, additions)
	if b.result.Checks = b.plan.Refusals; len(b.plan.Refusals) > 0 {
		return b.plan.Refusals.Refusal()
	}
	request, err := b.releaseRequest(ctx, artifact.Bake)
	if err != nil {
		return err
	}
	request.Arch = b.image.Arch
	b.plan.Release, err = b.resolve(ctx, request)
	return err
}

func (b *baking) additions() (additions plan.Additions, err error) {
	additions.FirstBoot, additions.Verdict = b.image.FirstBootUnit, ResultFile
	fix := "name an rkeboot for linux/" + b.image.Arch + " with --program"
	switch {
	case b.image.Program != "":
		if additions.Program, err = artifact.ReadRkeboot(b.image.Program, b.image.Arch); err != nil {
			err = report.Failf(report.Invalid, "--program %s: %w", b.image.Program, err).Fixf("%s", fix)
		}
	case runtime.GOOS != "linux" || runtime.GOARCH != b.image.Arch:
		err = report.Failf(report.Invalid, "this rkeboot is for %s/%s, and would not run in the image", runtime.GOOS, runtime.GOARCH).Fixf("%s", fix)
	default:
		additions.HasSelf, err = b.holdsSelf(plan.SelfPath(b.host))
	}
	return additions, err
}

// holdsSelf reports whether name is this rkeboot, ready to run and without a payload.
func (b *baking) holdsSelf(name string) (bool, error) {
	if b.host.Files.Stat(name).Mode&0o100 == 0 {
		return false, nil
	}
	installed, err := b.root.Fingerprint(name)
	if err != nil {
		return false, err
	}
	self, err := artifact.Self()
	if err != nil {
		return false, err
	}
	defer self.Close()
	digest := sha256.New()
	_, err = io.Copy(digest, self)
	return hex.EncodeToString(digest.Sum(nil)) == installed.SHA256, err
}

func (b *baking) commitImage(context.Context) error {
	b.result.Changed = !b.plan.Empty()
	return b.batch.Commit()
}

func (b *baking) bakeSummary() string {
	outcome := "is baked into"
	if !b.result.Changed {
		outcome = "was baked already into"
	} else if b.DryRun {
		outcome = "would be baked into"
	}
	return fmt.Sprintf("%s %s for %s %s %s", b.plan.Layout().Distro, b.result.Version, b.image.Arch, outcome, b.root)
}
