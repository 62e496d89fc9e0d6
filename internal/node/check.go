package node

import (
	"cmp"
	"context"

	"github.com/rkeboot/rkeboot/internal/checks"
	"github.com/rkeboot/rkeboot/internal/report"
)

// Checked is the result of preflight alone.
type Checked struct{ *Result }

// Text lists every finding.
func (c Checked) Text() string { return c.Checks.Text() }

// Check makes all the checks of a run, and changes nothing. Unlike a run it
// goes on after a refusal, so that one pass shows all that needs mending.
func Check(ctx context.Context, out *report.Output, options Options) (Checked, error) {
	r := newRun(out, options)
	defer r.close()
	stage := func(stage checks.Stage) step {
		return func(ctx context.Context) error {
			findings, _ := checks.Run(ctx, stage, checks.Checking, r.plan, r.units)
			r.note(findings)
			return nil
		}
	}
	onHost, onRelease := stage(checks.BeforeRelease), stage(checks.WithRelease)
	err := r.do(ctx, r.readHost, r.readFile)
	if err == nil && r.file.Rancher != nil {
		err = r.do(ctx, r.planRegistration, r.checkKernel, onHost, onRelease)
	} else if err == nil {
		err = r.do(ctx, r.configure, r.checkKernel, onHost, r.readControlPlane, r.settleVersion, onRelease, r.verifyRelease)
	}
	refusal := r.result.Checks.Refusal()
	if refusal != nil && err != nil && err.Error() != refusal.Error() {
		out.Warnf("%v", err)
	}
	r.describe()
	r.result.Steps = nil
	return Checked{&r.result}, cmp.Or(ctx.Err(), refusal, err)
}

// verifyRelease reads the files that a run would verify while it installs them.
func (r *run) verifyRelease(ctx context.Context) error {
	return r.plan.Release.Verify(ctx, r.out)
}
