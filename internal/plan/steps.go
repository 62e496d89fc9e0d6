package plan

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/rkeboot/rkeboot/internal/artifact"
	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/host"
)

// Step is one line of a plan, as people and provisioners read it.
type Step struct {
	Action Action `json:"action"`
	What   string `json:"what"`
	Diff   string `json:"diff,omitempty"`
}

// Text is the step with its diff indented below.
func (s Step) Text() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%s %s\n", s.Action, s.What)
	for line := range strings.Lines(s.Diff) {
		b.WriteString("    " + line)
	}
	return b.String()
}

// Steps lists the plan in the order in which it is applied.
func (p *Plan) Steps() []Step {
	var steps []Step
	add := func(action Action, all ...string) {
		for _, what := range all {
			steps = append(steps, Step{Action: action, What: what})
		}
	}
	if p.Agent != nil {
		steps = p.agentSteps()
	} else {
		add("wait for", p.precautions()...)
		for _, asset := range p.Release.Work.Install {
			add("install", asset.Name)
		}
		for _, link := range p.Release.Work.Link {
			add(Link, link.Name)
		}
		add(Remove, slices.DeleteFunc(slices.Clone(p.Release.Work.Remove), func(name string) bool { // not what the new release replaces
			return slices.ContainsFunc(p.Release.Work.Install, func(a artifact.Asset) bool { return a.Name == path.Base(name) })
		})...)
	}
	if p.Self != "" {
		add("install", p.Self)
	}
	for _, change := range p.Changes {
		steps = append(steps, Step{change.Action, change.Path, change.Diff})
	}
	add("load", p.Preparation.Modules...)
	for _, sysctl := range p.Preparation.Sysctls {
		add("set", fmt.Sprintf("%s=%d", sysctl.Name, sysctl.Value))
	}
	for _, args := range p.Preparation.Commands {
		add("run", strings.Join(args, " "))
	}
	add("reload", p.Preparation.Refresh...)
	add("stop", p.Retire...)
	if p.Enable {
		add("enable", p.Unit().Name)
	}
	if p.Start {
		add("start", p.Unit().Name)
	} else if p.Starts() {
		add("restart", p.Unit().Name+" for "+strings.Join(p.RestartFor, ", "))
	}
	return steps
}

// precautions come before an upgrade changes any file.
func (p *Plan) precautions() (all []string) {
	options, isServer := p.File.Upgrade, p.Layout().Role == distro.Server
	if p.Upgrades && (isServer || !options.InPlace) {
		all = append(all, "a turn")
	}
	if p.Upgrades && isServer && options.Snapshot {
		all = append(all, "a snapshot")
	}
	if p.Upgrades && !options.InPlace {
		all = append(all, "a drain")
	}
	return all
}

// Directories lists where this plan or an earlier one may have staged files.
func (p *Plan) Directories() []string {
	layout := p.Layout()
	dirs := append([]string{
		host.StateDir, host.RunDir, distro.AdminUnitDir, layout.UnitDir(), layout.Bin(""), layout.ImagesDir(), layout.ManifestsDir(),
		path.Join(layout.Prefix, "share", layout.Distro.Name), layout.Distro.ConfigDir(), path.Dir(layout.EnvFile()),
	}, SelfDirs...)
	for _, name := range keysOf(p.Host.State.Owned, p.Host.State.Replaced, p.State.Owned) {
		dirs = append(dirs, path.Dir(name))
	}
	return unique(dirs)
}
