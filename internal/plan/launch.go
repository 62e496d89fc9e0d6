package plan

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/rkeboot/rkeboot/internal/artifact"
	"github.com/rkeboot/rkeboot/internal/facts"
	"github.com/rkeboot/rkeboot/internal/report"
	"github.com/rkeboot/rkeboot/internal/svc"
)

// Launch completes the plan with the release to run, and so with what happens to the unit.
func (p *Plan) Launch(release *artifact.Release) {
	p.Release = release
	p.Upgrades = p.Before.Joined() && !p.Versions.Current.IsZero() && release.Version != p.Versions.Current
	if p.Install.RPM && release.Version != release.Installed {
		p.refuse("rpm", report.Foundf(report.Fail, "RPM installed %s %s, and the file asks for %s", p.Layout().Distro, release.Installed, release.Version).
			Fixf("install that version with the package manager, then run again"))
	}
	unit := p.Unit()
	p.Enable, p.Start = !unit.Enabled, !unit.Running()
	if unit.Running() {
		p.State.Start = p.startedWith(unit)
	}
	if !unit.Up() || len(p.changesSinceStart()) > 0 {
		p.removeStubTemplates()
	}
	if unit.Running() {
		if p.RestartFor = p.changesSinceStart(); len(p.RestartFor) == 0 {
			p.State.Start = p.Host.StartOf(p.After, p.UserFiles())
			p.State.Start.Invocation = unit.Invocation
		}
	}
	p.warnOfUndelivered()
}

// Unit is the state of the node's unit before the run.
func (p *Plan) Unit() svc.Unit {
	if p.Agent != nil {
		return p.Agent.Unit
	}
	unit := p.Install.Units[p.Layout().Role]
	unit.Name = p.Layout().Unit()
	return unit
}

func (p *Plan) startedWith(unit svc.Unit) facts.Start {
	now := p.Host.StartOf(p.Before, p.UserFiles())
	then := p.Host.StartedWith(unit, now)
	then.Inputs = maps.Clone(then.Inputs)
	for _, name := range p.UserFiles() {
		// A file that was there before `files` named it is not new to the unit.
		_, recorded := then.Inputs[name]
		_, owned := p.Host.State.Owned[name]
		if input, exists := now.Inputs[name]; exists && !recorded && !owned {
			then.Inputs[name] = input
		}
	}
	return then
}

func (p *Plan) noteDrift() {
	p.Rejoins = p.Before.JoinDigest() != p.After.JoinDigest()
	if unit := p.Unit(); unit.Running() {
		then := p.startedWith(unit)
		p.Drifted = len(then.Changes(p.Host.StartOf(p.Before, p.UserFiles()))) > 0
		p.Rejoins = p.Rejoins || then.Join != "" && then.Join != p.After.JoinDigest()
	}
}

func (p *Plan) changesSinceStart() []string {
	changed := p.State.Start.Changes(p.Host.StartOf(p.After, p.UserFiles()))
	if p.Release.Work.Program() {
		changed = append(changed, p.Layout().Program())
	}
	return unique(changed)
}

// stubTemplate is what NVIDIA's toolkit leaves when it takes a template for
// containerd's configuration. It replaces the whole default, and no pod starts.
var stubTemplate = regexp.MustCompile(`^(?:\s*(?:#[^\n{]*\n|imports\s*=\s*\[[^\]{]*\]|version\s*=\s*2\b))+\s*$`)

func (p *Plan) removeStubTemplates() {
	for _, name := range p.After.ContainerdTemplates() {
		if text := string(p.future.Read(name).Data) + "\n"; stubTemplate.MatchString(text) && strings.Contains(text, "imports") {
			p.warnf("%s holds nothing but imports, which breaks containerd: it is removed, and a copy kept", name)
			p.remove(name, true)
		}
	}
}

// warnOfUndelivered names the changes that only kubectl can make on a registered Node.
func (p *Plan) warnOfUndelivered() {
	if !p.Before.Joined() {
		return
	}
	node := p.After.NodeName(p.Host.Hostname)
	missing := func(key string, from, in facts.Setup) []string {
		return slices.DeleteFunc(slices.Clone(from.Settings.List(key)), func(item string) bool { return slices.Contains(in.Settings.List(key), item) })
	}
	for _, taint := range missing("node-taint", p.Before, p.After) {
		p.warnf("taints are set only at registration: run `kubectl taint node %s %s-`", node, taint)
	}
	for _, taint := range missing("node-taint", p.After, p.Before) {
		p.warnf("taints are set only at registration: run `kubectl taint node %s %s`", node, taint)
	}
	for _, label := range missing("node-label", p.Before, p.After) {
		key, _, _ := strings.Cut(label, "=")
		if !slices.ContainsFunc(p.After.Settings.List("node-label"), func(l string) bool { return strings.HasPrefix(l, key+"=") }) {
			p.warnf("a restart removes no label: run `kubectl label node %s %s-`", node, key)
		}
	}
}
