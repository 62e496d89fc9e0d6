// Package checks is one table of read-only checks over the facts of a host and
// the plan for it. `check`, `apply`, `preflight.skip` and the manual all read that table.
package checks

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/rkeboot/rkeboot/internal/facts"
	"github.com/rkeboot/rkeboot/internal/plan"
	"github.com/rkeboot/rkeboot/internal/report"
	"github.com/rkeboot/rkeboot/internal/svc"
)

// Check is one row of [Table].
type Check struct {
	ID      string
	Summary string
	Stage   Stage
	When    Condition
	// After names the step before this one in a chain, which stops at its first failure.
	After string
	// spares says that this run cannot break what the check guards, so that it
	// must not refuse. If nil, that is so whenever the node is up.
	spares func(*Subject) bool
	judge  func(context.Context, *Subject) report.Finding
}

// Stage is the point in a run at which a check is made.
type Stage int

// The stages.
const (
	BeforeRelease Stage = iota
	BeforeNetwork       // what it finds would stall any connection
	WithRelease
)

// Mode is why the checks run.
type Mode int

// The modes.
const (
	Checking Mode = iota // everything must be ready now
	Applying             // the cluster may come later
	watching             // the unit has been started
)

// Two kinds of failure may pass by themselves. [Run] turns them into the four public outcomes.
const (
	settling report.Status = "settling" // this host is still booting
	awaited  report.Status = "awaited"  // another machine is not up yet
)

// IDs lists what preflight.skip takes.
func IDs() []string {
	ids := make([]string, len(Table))
	for i, check := range Table {
		ids[i] = check.ID
	}
	return ids
}

// Run makes one stage's checks, all at once, and returns them in the table's
// order. booting says that all failures among them may yet pass by themselves.
func Run(ctx context.Context, stage Stage, mode Mode, p *plan.Plan, units *svc.Manager) (findings report.Findings, booting bool) {
	findings = newSubject(ctx, mode, p, units).judge(ctx, func(c Check) bool { return c.Stage == stage })
	booting = len(findings.With(settling)) > 0 && len(findings.With(report.Fail)) == 0
	for i, finding := range findings {
		switch {
		case finding.Status == awaited && mode == Applying:
			findings[i].Status = report.Warn
		case finding.Status == awaited, finding.Status == settling:
			findings[i].Status = report.Fail
		}
	}
	return findings, booting
}

// One makes a single check as `check` would. The zero Finding means that it does not apply.
func One(ctx context.Context, id string, p *plan.Plan) report.Finding {
	return cmp.Or(newSubject(ctx, Checking, p, nil).judge(ctx, func(c Check) bool { return c.ID == id })...)
}

// Join tries the join again for a node whose unit has been started. It returns
// the step that is in the way, if any, and whether trying again is of no use.
func Join(ctx context.Context, p *plan.Plan) (obstacle *report.Finding, final bool) {
	findings := newSubject(ctx, watching, p, nil).judge(ctx, func(c Check) bool { return c.When.ofJoin })
	for _, status := range []report.Status{report.Fail, settling, awaited} {
		if found := findings.With(status); len(found) > 0 {
			return &found[0], status == report.Fail
		}
	}
	return nil, true
}

// Subject is what a check judges: the plan, and the facts that only checks need.
type Subject struct {
	*plan.Plan
	mode Mode

	network func() (facts.Network, error)
	active  func() ([]string, error) // those of otherUnits that run
	join    join
}

func newSubject(ctx context.Context, mode Mode, p *plan.Plan, units *svc.Manager) *Subject {
	return &Subject{
		Plan: p, mode: mode,
		network: sync.OnceValues(facts.ReadNetwork),
		active:  sync.OnceValues(func() ([]string, error) { return units.Active(ctx, otherUnits...) }),
	}
}

func (s *Subject) judge(ctx context.Context, wanted func(Check) bool) report.Findings {
	defer s.join.close()
	// A step is made once, for itself or for those after it.
	steps := map[string]func() report.Finding{}
	for _, check := range Table {
		steps[check.ID] = sync.OnceValue(func() report.Finding {
			if check.After != "" {
				if before := steps[check.After]().Status; before != report.Pass && before != report.Warn {
					return report.Finding{}
				}
			}
			return check.judge(ctx, s)
		})
	}

	findings := make(report.Findings, len(Table))
	var group sync.WaitGroup
	for i, check := range Table {
		if !wanted(check) || !check.When.holds(s) || slices.Contains(s.File.Preflight.Skip, check.ID) {
			continue
		}
		spared := check.isSpared(s)
		if spared && s.mode != Checking {
			continue
		}
		group.Go(func() {
			finding := steps[check.ID]()
			if finding.ID = check.ID; spared && slices.Contains([]report.Status{report.Fail, settling, awaited}, finding.Status) {
				finding.Status = report.Warn
			}
			findings[i] = finding
		})
	}
	group.Wait()
	return slices.DeleteFunc(findings, func(f report.Finding) bool { return f.Status == "" })
}

func (c Check) isSpared(s *Subject) bool {
	switch {
	case c.When.ofJoin:
		return s.Before.Joined() && !s.Rejoins
	case c.spares != nil:
		return s.isUp() && !s.Drifted && c.spares(s)
	}
	return s.isUp()
}

func passf(format string, args ...any) report.Finding {
	return report.Foundf(report.Pass, format, args...)
}

func warnf(format string, args ...any) report.Finding {
	return report.Foundf(report.Warn, format, args...)
}

func failf(format string, args ...any) report.Finding {
	return report.Foundf(report.Fail, format, args...)
}

func unknown(err error) report.Finding { return report.Foundf(report.Unknown, "%v", err) }
