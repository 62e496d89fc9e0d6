package node

import (
	"cmp"
	"context"
	"slices"

	"github.com/rkeboot/rkeboot/internal/checks"
	"github.com/rkeboot/rkeboot/internal/report"
)

// checkKernel comes before anything that uses the network, which what it finds would stall.
func (r *run) checkKernel(ctx context.Context) error {
	return r.refuseFor(ctx, checks.BeforeNetwork)
}

// checkHost refuses what no release would mend, before one is looked for.
func (r *run) checkHost(ctx context.Context) error {
	return r.refuseFor(ctx, checks.BeforeRelease)
}

// checkRelease is the last word before the host is touched.
func (r *run) checkRelease(ctx context.Context) error {
	return r.refuseFor(ctx, checks.WithRelease)
}

func (r *run) refuseFor(ctx context.Context, stage checks.Stage) error {
	findings := r.judge(ctx, stage, checks.Applying)
	for _, finding := range findings.With(report.Warn) {
		r.out.Warnf("%s", finding.Warning())
	}
	if stage == checks.BeforeNetwork { // the plan's refusals can wait, to be shown with the host's
		return findings.Refusal()
	}
	return cmp.Or(ctx.Err(), r.result.Checks.Refusal())
}

// judge adds a stage's findings to the result, with the plan's own that are not there yet.
func (r *run) judge(ctx context.Context, stage checks.Stage, mode checks.Mode) report.Findings {
	for _, warning := range r.plan.Warnings {
		r.out.Warnf("%s", warning)
	}
	findings := checks.Run(ctx, stage, mode, r.plan, r.units)
	refusals := slices.DeleteFunc(slices.Clone(r.plan.Refusals), func(f report.Finding) bool { return slices.Contains(r.result.Checks, f) })
	r.result.Checks = slices.Concat(r.result.Checks, refusals, findings)
	return findings
}
