// Package uninstall takes a node out of its cluster and off its host. Every
// step can be repeated, so the next run finishes one that was killed.
package uninstall

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rkeboot/rkeboot/internal/facts"
	"github.com/rkeboot/rkeboot/internal/report"
	"github.com/rkeboot/rkeboot/internal/svc"
)

// Options are the command's flags.
type Options struct {
	DryRun    bool
	LocalOnly bool // ask the cluster nothing
	StopOnly  bool // delete no data
	Purge     bool // keep nothing

	// These add to the upgrade settings of the node's file.
	Kubeconfig         string
	DeleteEmptyDirData bool
	DeleteUnownedPods  bool
	Timeout            time.Duration

	// Confirm, if set, is shown the plan. An error ends the run with the host untouched.
	Confirm func(ctx context.Context, plan string) error
}

// Result is what a run did, or would do.
type Result struct {
	DryRun  bool     `json:"dryRun"`
	Changed bool     `json:"changed"`
	Steps   []string `json:"steps"`
	Kept    []Kept   `json:"kept"`
	Summary string   `json:"summary,omitempty"`
}

// Kept is something that outlasts the node.
type Kept struct {
	Path string `json:"path"`
	What string `json:"what"`
}

// Text leaves out the steps of a real run, which showed them as progress.
func (r *Result) Text() string {
	if r.DryRun {
		return r.lines(r.Steps, "keep") + r.Summary + "\n"
	} else if r.Summary == "" {
		return ""
	}
	return r.lines(nil, "kept") + r.Summary + "\n"
}

func (r *Result) lines(steps []string, keep string) string {
	var text strings.Builder
	for _, step := range steps {
		fmt.Fprintln(&text, step)
	}
	for _, kept := range r.Kept {
		fmt.Fprintf(&text, "%s %s: %s\n", keep, kept.Path, kept.What)
	}
	return text.String()
}

type step struct {
	text string
	do   func(context.Context) error
}

// run is one uninstall.
type run struct {
	Options
	out   *report.Output
	host  *facts.Host
	units *svc.Manager

	record    facts.Removal
	sites     []site
	departure *departure // nil if there is no cluster to tell
	steps     []step
	unsaved   bool // some snapshots could not be moved to safety
	result    Result
}

// Run uninstalls whatever the running system holds. The caller has the lock.
func Run(ctx context.Context, out *report.Output, h *facts.Host, units *svc.Manager, options Options) (*Result, error) {
	r := &run{Options: options, out: out, host: h, units: units, result: Result{DryRun: options.DryRun, Steps: []string{}, Kept: []Kept{}}}
	if err := r.plan(ctx); err != nil {
		return nil, err
	}
	switch {
	case len(r.result.Steps) == 0:
		r.result.Summary = "nothing to do"
		return &r.result, nil
	case r.DryRun:
		r.result.Summary = "dry run: nothing was changed"
		return &r.result, nil
	}
	if r.Confirm != nil {
		if err := r.Confirm(ctx, r.result.lines(r.result.Steps, "keep")); err != nil {
			return nil, err
		}
	}
	if err := r.leave(ctx); err != nil {
		return nil, err
	}
	return &r.result, r.remove(ctx)
}

func (r *run) plan(ctx context.Context) (err error) {
	if r.record, err = facts.Removals.Load(r.host.Root); err != nil {
		return err
	}
	r.findSites()
	if !r.StopOnly {
		if err := r.requireData(); err != nil {
			return err
		}
		r.planDeparture()
	}
	if err := r.planUnits(ctx); err != nil {
		return err
	}
	r.planKernel(ctx)
	if r.StopOnly {
		r.planStaticPods()
	} else {
		r.planFiles()
	}
	return nil
}

// requireData refuses where the data directory is out of sight: a server would
// not know that it has to leave etcd.
func (r *run) requireData() error {
	if r.LocalOnly || r.record.Left {
		return nil
	}
	if disk := r.host.State.DataMount; disk != "" && r.host.MountOf(disk) != disk {
		return report.Failf(report.Refused, "%s, which holds the data directory, is not mounted", disk).Fixf("mount it, or give --local-only if the disk is gone")
	}
	node, _ := r.host.Node()
	for _, layer := range node.Layers {
		if layer.Err != nil && !node.Joined() {
			return report.Failf(report.Refused, "%s cannot be read, so the data directory is unknown: %v", layer.Path, layer.Err).Fixf("mend it, or give --local-only")
		}
	}
	return nil
}

func (r *run) add(text string, do func(context.Context) error) {
	r.steps = append(r.steps, step{text, do})
	r.result.Steps = append(r.result.Steps, text)
}

func (r *run) keep(path, what string) {
	if !slices.ContainsFunc(r.result.Kept, func(kept Kept) bool { return kept.Path == path }) {
		r.result.Kept = append(r.result.Kept, Kept{path, what})
	}
}

// leave is the only part that can refuse. From its end on there is no way back.
func (r *run) leave(ctx context.Context) error {
	if r.StopOnly {
		return nil
	}
	if r.departure != nil {
		if err := r.departure.depart(ctx); err != nil {
			return err
		}
	}
	// A full disk is a reason to uninstall, and must not prevent it.
	r.record.Left = true
	if err := r.save(); err != nil {
		r.out.Warnf("if this run is interrupted, the next may miss files: %v", err)
	}
	return nil
}

func (r *run) save() error { return facts.Removals.Save(r.host.Root, r.record) }

// remove carries on past errors and reports them all.
func (r *run) remove(ctx context.Context) error {
	r.result.Changed = true
	var problems []string
	for _, step := range r.steps {
		if err := ctx.Err(); err != nil {
			return err
		}
		r.out.Stepf("%s", step.text)
		if err := step.do(ctx); err != nil {
			problems = append(problems, strings.Split(err.Error(), "\n")...)
		}
	}
	if len(problems) > 0 {
		failure := report.Failf(report.Unexpected, "not everything could be removed: %s", problems[0]).Fixf("mend that and any cause above it, then run the same command again")
		failure.Details = problems[1:]
		return failure
	}
	if r.StopOnly {
		r.result.Summary = "stopped; no data was deleted"
		return nil
	}
	r.result.Summary = "uninstalled"
	return r.removeState()
}
