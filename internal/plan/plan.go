// Package plan turns a file and the facts of a host into steps. It changes
// nothing: a dry run prints the plan that a run would apply.
package plan

import (
	"fmt"

	"github.com/rkeboot/rkeboot/internal/artifact"
	"github.com/rkeboot/rkeboot/internal/config"
	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/facts"
	"github.com/rkeboot/rkeboot/internal/report"
)

// Plan is all that a run will do to a host.
type Plan struct {
	File *config.File
	Host *facts.Host
	// Install and Before are the node as it is, After as it will be.
	Install       facts.Install
	Before, After facts.Setup
	Release       *artifact.Release
	Versions      facts.Versions
	// Agent is set, and Release is not, on a machine that Rancher provisions.
	Agent *Agent

	Changes     []Change
	Preparation Preparation
	// Self is where rkeboot copies itself, if it must.
	Self string

	// Retire lists units of a first attempt that never joined.
	Retire []string
	Enable bool
	Start  bool
	// Upgrades says that a joined node changes version.
	Upgrades bool
	// Drifted says that the running unit's files changed since it started, before this plan.
	Drifted bool
	// Rejoins says that the server or the token changes, by this plan or by such an edit.
	Rejoins bool
	// RestartFor lists the files that changed since the running unit started.
	RestartFor []string

	Refusals report.Findings
	Warnings []string
	// State is what rkeboot will know afterwards.
	State facts.State

	future    facts.Files
	overwrite bool
}

// Configure plans a node's files. The release depends on the configuration
// that results, so [Plan.Launch] completes the plan once that is settled.
// With overwrite, others' settings give way to the file, and a copy is kept.
func Configure(file *config.File, h *facts.Host, layout distro.Layout, overwrite bool) *Plan {
	p := blank(file, h, layout)
	p.overwrite = overwrite
	p.State.Unit = layout.Unit()
	for _, step := range []func(){
		p.planSettings, p.planUnit, p.planUserFiles, p.planEnvironment, p.planMounts, p.planPreparation, p.planRemovals,
	} {
		step()
		p.After = p.future.Setup(layout)
	}
	p.noteDrift()
	p.guard()
	return p
}

func blank(file *config.File, h *facts.Host, layout distro.Layout) *Plan {
	p := &Plan{File: file, Host: h, Install: h.Install(layout.Distro), Before: h.Files.Setup(layout), future: h.Files.Future()}
	p.After = p.Before
	p.State = facts.State{Seen: h.State.Seen, Owned: map[string]string{}, Start: h.State.Start, Kept: h.State.Kept}
	if p.State.Kept.Text != file.Document.Text { // the same text from elsewhere is no change
		p.State.Kept = file.Document
	}
	return p
}

// Layout is the node's layout after the run.
func (p *Plan) Layout() distro.Layout { return p.After.Layout }

// Empty reports whether the host already is what the file says.
func (p *Plan) Empty() bool { return len(p.Steps()) == 0 }

// Starts reports whether the unit is started or restarted.
func (p *Plan) Starts() bool { return p.Start || len(p.RestartFor) > 0 }

func (p *Plan) refuse(id string, finding report.Finding) {
	finding.ID = id
	p.Refusals = append(p.Refusals, finding)
}

func (p *Plan) warnf(format string, args ...any) {
	p.Warnings = append(p.Warnings, fmt.Sprintf(format, args...))
}
