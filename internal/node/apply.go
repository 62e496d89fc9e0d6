// Package node holds the order of a run: read the facts, settle the version,
// compute a plan, check it, then print it or apply it.
package node

import (
	"context"
	"io"
	"os"
	"runtime"
	"slices"

	"github.com/rkeboot/rkeboot/internal/config"
	"github.com/rkeboot/rkeboot/internal/facts"
	"github.com/rkeboot/rkeboot/internal/host"
	"github.com/rkeboot/rkeboot/internal/plan"
	"github.com/rkeboot/rkeboot/internal/report"
	"github.com/rkeboot/rkeboot/internal/svc"
)

// Options are a run's flags.
type Options struct {
	Config     string // a path, "-" or a URL; empty to discover the file
	Stdin      io.Reader
	Kubeconfig string
	DryRun     bool
	Overwrite  bool
}

// run is what the steps of one command hand on to each other.
type run struct {
	Options
	out   *report.Output
	root  host.Root
	units *svc.Manager // nil for an image

	host    *facts.Host
	file    *config.File
	plan    *plan.Plan
	batch   *host.Batch
	journal svc.Journal // of the start that the run waits for
	result  Result

	locked   bool
	cleanups []func()
}

type step func(context.Context) error

// Apply brings this node to what the file says.
func Apply(ctx context.Context, out *report.Output, options Options) (*Result, error) {
	r := newRun(out, options)
	defer r.close()
	err := r.do(ctx, r.lock, r.resume, r.readHost, r.readFile, r.converge)
	r.publish(err)
	return &r.result, err
}

// converge takes the node from the facts to the file.
func (r *run) converge(ctx context.Context) error {
	if r.file.Rancher != nil {
		return r.joinThroughRancher(ctx)
	}
	if err := r.do(ctx, r.configure, r.checkKernel, r.readControlPlane, r.checkHost, r.settleVersion, r.checkRelease); err != nil || r.DryRun {
		return err
	}
	return r.do(ctx, r.stage, r.goLive)
}

func newRun(out *report.Output, options Options) *run {
	r := &run{Options: options, out: out, root: host.Live, units: &svc.Manager{}}
	r.result.DryRun = options.DryRun
	r.onClose(r.units.Close)
	return r
}

func (r *run) do(ctx context.Context, steps ...step) error {
	for _, step := range steps {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) onClose(cleanup func()) { r.cleanups = append(r.cleanups, cleanup) }

func (r *run) close() {
	for _, cleanup := range slices.Backward(r.cleanups) {
		cleanup()
	}
}

func (r *run) lock(context.Context) error {
	if r.root == host.Live && (runtime.GOOS != "linux" || os.Geteuid() != 0) {
		return report.Failf(report.Invalid, "this command changes the host, so it needs root on Linux").
			Fixf("run it with sudo; `rkeboot validate` and `rkeboot check` need no root")
	}
	if r.DryRun {
		return nil
	}
	unlock, err := r.root.Lock()
	if err != nil {
		return err
	}
	r.locked = true
	r.onClose(unlock)
	if r.root == host.Live {
		_ = os.Remove(ResultFile) // a killed run must not leave an earlier verdict standing
	}
	return nil
}

func (r *run) readHost(ctx context.Context) (err error) {
	if r.host, err = facts.ReadHost(ctx, r.root, r.units); err != nil {
		return err
	}
	for _, install := range r.host.Installs {
		r.out.Learn(install.Secrets()...)
	}
	return nil
}
