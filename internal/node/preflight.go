package node

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/rkeboot/rkeboot/internal/checks"
	"github.com/rkeboot/rkeboot/internal/config"
	"github.com/rkeboot/rkeboot/internal/report"
)

// grace is how long a run waits for a booting host's route, address, mounts and clock.
const grace = 10 * time.Second

// checkKernel comes before anything that uses the network, which what it finds would stall.
func (r *run) checkKernel(ctx context.Context) error {
	findings, _ := checks.Run(ctx, checks.BeforeNetwork, checks.Applying, r.plan, r.units)
	r.result.Checks = findings
	return findings.Refusal()
}

// checkHost refuses what no release would mend, before one is looked for.
func (r *run) checkHost(ctx context.Context) error {
	for end := time.Now().Add(grace); ; {
		findings, booting := checks.Run(ctx, checks.BeforeRelease, checks.Applying, r.plan, r.units)
		if !booting || time.Now().After(end) || !pause(ctx, grace/40) {
			return r.refuseFor(ctx, findings)
		}
		if err := r.planAgain(ctx); err != nil {
			return err
		}
	}
}

// planAgain takes in what has come since the plan was made, such as a data disk.
func (r *run) planAgain(ctx context.Context) error {
	seen, versions, configure := r.host.State.Seen, r.plan.Versions, r.configure
	if r.file.Rancher != nil {
		configure = r.planRegistration
	}
	if err := r.readHost(ctx); err != nil {
		return err
	}
	r.host.State.Seen = seen
	err := configure(ctx)
	r.plan.Versions = versions
	return err
}

// checkRelease is the last word before the host is touched.
func (r *run) checkRelease(ctx context.Context) error {
	findings, _ := checks.Run(ctx, checks.WithRelease, checks.Applying, r.plan, r.units)
	for _, finding := range findings.With(report.Unknown) {
		r.out.Warnf("%s", finding.Warning())
	}
	return r.refuseFor(ctx, findings)
}

func (r *run) refuseFor(ctx context.Context, findings report.Findings) error {
	r.note(findings)
	for _, finding := range findings.With(report.Warn) {
		r.out.Warnf("%s", finding.Warning())
	}
	return cmp.Or(ctx.Err(), r.result.Checks.Refusal())
}

// note adds findings to the result, with the plan's own that are not there yet.
func (r *run) note(findings report.Findings) {
	for _, warning := range r.plan.Warnings {
		r.out.Warnf("%s", warning)
	}
	refusals := slices.DeleteFunc(slices.Clone(r.plan.Refusals), func(f report.Finding) bool { return slices.Contains(r.result.Checks, f) })
	r.result.Checks = slices.Concat(r.result.Checks, refusals, findings)
}

// warnOfServerToken makes up for the check that a late server left unmade.
func (r *run) warnOfServerToken(ctx context.Context) error {
	const id = "agent-token"
	made := slices.ContainsFunc(r.result.Checks, func(f report.Finding) bool { return f.ID == id })
	if made || r.file.Wait.For == config.WaitNone {
		return nil
	}
	if finding := checks.One(ctx, id, r.plan); finding.Status == report.Warn {
		r.out.Warnf("%s", finding.Warning())
	}
	return nil
}
