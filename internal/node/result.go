package node

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/rkeboot/rkeboot/internal/config"
	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/host"
	"github.com/rkeboot/rkeboot/internal/plan"
	"github.com/rkeboot/rkeboot/internal/report"
)

// ResultFile holds the latest run's result as JSON.
const ResultFile = host.RunDir + "/result.json"

// Result is what a run did, or in a dry run would do.
type Result struct {
	Changed bool `json:"changed"`
	DryRun  bool `json:"dryRun,omitempty"`

	Distribution  string         `json:"distribution,omitempty"`
	Role          distro.Role    `json:"role,omitempty"`
	Version       distro.Version `json:"version,omitzero"`
	VersionSource string         `json:"versionSource,omitempty"`
	Unit          string         `json:"unit,omitempty"`

	RunningVersion      distro.Version `json:"runningVersion,omitzero"`
	ControlPlaneVersion distro.Version `json:"controlPlaneVersion,omitzero"`

	Steps      []plan.Step     `json:"steps,omitempty"`
	RestartFor []string        `json:"restartFor,omitempty"`
	Checks     report.Findings `json:"checks,omitempty"`

	// Summary is one line, for a run that succeeded.
	Summary string `json:"summary,omitempty"`
}

// Text is the summary, after the steps if they were not taken.
func (r *Result) Text() string {
	var b strings.Builder
	if failed := r.Checks.With(report.Fail); len(failed) > 1 {
		b.WriteString(failed.Text())
	}
	if r.DryRun {
		for _, step := range r.Steps {
			b.WriteString(step.Text())
		}
	}
	if r.Summary != "" {
		b.WriteString(r.Summary + "\n")
	}
	return b.String()
}

// describe fills the result with as much as the run came to know.
func (r *run) describe() {
	p, result := r.plan, &r.result
	if p == nil {
		return
	}
	result.Distribution, result.Role, result.Unit = p.Layout().Distro.Name, p.Layout().Role, p.Unit().Name
	if p.Release != nil {
		result.Version, result.VersionSource = p.Release.Version, p.Release.Origin
	}
	if p.Release != nil || p.Agent != nil {
		result.Steps, result.RestartFor = p.Steps(), p.RestartFor
		result.Changed = result.Changed || r.DryRun && !p.Empty()
	}
}

var outcomes = map[config.WaitFor]string{config.WaitNone: "is started", config.WaitActive: "is active", config.WaitReady: "is Ready"}

func (r *run) summary() string {
	result := r.result
	outcome := outcomes[r.file.Wait.For]
	switch {
	case r.DryRun && result.Changed:
		outcome = "would take these steps; nothing was changed"
	case r.DryRun:
		outcome = "is as the file says"
	case !result.Changed:
		outcome += "; nothing changed"
	}
	if r.file.Rancher != nil {
		return "Rancher's system agent " + outcome
	}
	return fmt.Sprintf("%s %s %s %s", distro.Named(result.Distribution), result.Version, result.Role, outcome)
}

// publish completes the result and leaves it where a provisioner that has no
// hold on this process can find it.
func (r *run) publish(err error) {
	r.describe()
	if failure, ok := errors.AsType[*report.Failure](err); ok && r.plan != nil {
		failure.JoinAddress = cmp.Or(failure.JoinAddress, r.plan.After.Settings.String("server"))
	}
	if err == nil && r.result.Summary == "" {
		r.result.Summary = r.summary()
	}
	if !r.locked { // the verdict is that of the run which holds the lock
		return
	}
	data, writeErr := r.out.Marshal(&r.result, err)
	if writeErr = cmp.Or(writeErr, r.root.WriteFile(ResultFile, data, 0o600)); writeErr != nil {
		r.out.Warnf("cannot write %s: %v", ResultFile, writeErr)
	}
	if r.out.OnTerminal() {
		return
	}
	verdict := r.result.Summary
	if failure := report.AsFailure(err); failure != nil {
		verdict = fmt.Sprintf("failed with exit %d: %s", failure.Code, failure.Cause)
	}
	r.out.Console(verdict)
}
