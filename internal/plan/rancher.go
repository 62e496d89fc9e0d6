package plan

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/rkeboot/rkeboot/internal/config"
	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/facts"
	"github.com/rkeboot/rkeboot/internal/report"
	"github.com/rkeboot/rkeboot/internal/svc"
)

// Agent is Rancher's system agent, which takes the place of a release and its
// unit: Rancher installs those itself.
type Agent struct {
	Unit     svc.Unit
	Program  string
	Install  bool
	Register bool
}

// Registration plans a machine that joins a custom cluster through Rancher.
func Registration(file *config.File, h *facts.Host, unit svc.Unit, overwrite bool) *Plan {
	layout := h.Install(cmp.Or(file.Distro, distro.RKE2)).Layout
	layout.Role = distro.Agent
	if slices.ContainsFunc(file.Rancher.Roles, func(role string) bool { return role != "worker" }) {
		layout.Role = distro.Server
	}
	p := blank(file, h, layout)
	p.overwrite = overwrite
	p.After.Files, p.After.Settings = p.future, file.Settings // not the settings that Rancher writes later
	p.State.Kept, p.State.Unit = file.Document, distro.SystemAgentUnit

	prefix := p.agentPrefix()
	p.Agent = &Agent{Unit: unit, Program: distro.SystemAgentProgram(prefix), Register: !h.Root.Exists(distro.SystemAgentConnection)}
	p.Agent.Install = p.Agent.Register || !h.Root.Exists(p.Agent.Program)
	p.planUserFiles()
	p.planPreparation()
	p.planRemovals()

	others := len(p.Changes)
	p.planAgentFiles()
	p.planAgentEnvironment(prefix)
	p.Enable, p.Start = !unit.Enabled, !unit.Running()
	if unit.Running() {
		p.planAgentRestart(p.Changes[others:])
	}
	p.guardRegistration()
	return p
}

func (p *Plan) agentPrefix() string {
	installed := func(prefix string) bool { return p.Host.Root.Exists(distro.SystemAgentProgram(prefix)) }
	unfit := p.Host.ReadOnly(distro.DefaultPrefix+"/bin") || p.Host.MountOf(distro.DefaultPrefix) == distro.DefaultPrefix
	if !installed(distro.DefaultPrefix) && (unfit || installed(distro.SystemAgentFallbackPrefix)) {
		return distro.SystemAgentFallbackPrefix
	}
	return distro.DefaultPrefix
}

// planAgentFiles leaves a registered machine's files alone, since Rancher
// rewrites them when it upgrades the agent.
func (p *Plan) planAgentFiles() {
	write := p.provide
	if p.Agent.Register {
		write = p.generate
	}
	const settings = distro.SystemAgentConfigDir + "/config.yaml"
	write(settings, fmt.Sprintf(`workDirectory: %[1]s/work
appliedPlanDirectory: %[1]s/applied
localPlanDirectory: %[1]s/plans
interlockDirectory: %[2]s
connectionInfoFile: %[3]s
remoteEnabled: true
localEnabled: false
preserveWorkDirectory: false
`, distro.SystemAgentDataDir, distro.SystemAgentInterlockDir, distro.SystemAgentConnection), private)

	write(distro.SystemAgentUnitFile, fmt.Sprintf(`[Unit]
Description=Rancher's system agent
Wants=network-online.target
After=network-online.target

[Service]
Type=simple
Environment=CATTLE_LOGLEVEL=info CATTLE_AGENT_CONFIG=%s CATTLE_AGENT_STRICT_VERIFY=%t
EnvironmentFile=-/etc/default/%%N
EnvironmentFile=-/etc/sysconfig/%%N
EnvironmentFile=-%s
ExecStart=%s
Restart=always
RestartSec=5s

[Install]
WantedBy=multi-user.target
`, settings, p.File.Rancher.CAChecksum != "", distro.SystemAgentEnvFile, svc.Command(p.Agent.Program, "sentinel")), public)
}

func (p *Plan) planAgentEnvironment(prefix string) {
	const home = distro.SystemAgentEnvFile
	wanted, set := p.wantedEnvironment(), svc.Environment{}
	env := svc.ParseEnvironment(p.future.Read(home).Data)
	for variable, value := range wanted {
		if env[variable] != value {
			set[variable] = value
		}
	}
	if prefix != distro.DefaultPrefix && env["PATH"] == "" { // where the agent will find RKE2 or K3s
		set["PATH"] = facts.DefaultPath + ":" + path.Join(distro.RKE2.FallbackPrefix, "bin") + ":" + path.Join(distro.K3s.FallbackPrefix, "bin")
	}
	p.ownEnvironment(home, wanted, set)
}

// planAgentRestart writes the marker that has the agent begin no new work.
// It also records, across a crash, that the restart is owed.
func (p *Plan) planAgentRestart(changes []Change) {
	for _, change := range changes {
		p.RestartFor = append(p.RestartFor, change.Path)
	}
	if p.Agent.Install {
		p.RestartFor = append(p.RestartFor, p.Agent.Program)
	}
	if p.Host.Root.Exists(distro.SystemAgentRestartPending) {
		p.RestartFor = append(p.RestartFor, "an earlier change")
	} else if len(p.RestartFor) > 0 {
		p.Changes = slices.Insert(p.Changes, 0, Change{Action: Write, Path: distro.SystemAgentRestartPending, Mode: private})
	}
}

func (p *Plan) guardRegistration() {
	if p.Unit().Masked {
		p.refuse("unit-masked", report.Foundf(report.Fail, "%s is masked", distro.SystemAgentUnit).
			Fixf("run `systemctl unmask %s`", distro.SystemAgentUnit))
	}
	ours := p.Host.State.Unit == distro.SystemAgentUnit
	if node, inUse := p.Host.Node(); p.Host.RancherManaged() && !ours {
		p.refuse("rancher-managed", report.Foundf(report.Fail, "this host was registered with a Rancher by other means").Fixf(startAfresh))
	} else if inUse && p.Agent.Register {
		p.refuse("identity", report.Foundf(report.Fail, "this host is a node already (%s %s)", node.Layout.Distro, node.Layout.Role).Fixf(startAfresh))
	} else if kept, err := config.Parse(p.Host.State.Kept); !p.Agent.Register && err == nil && kept.Rancher != nil {
		p.guardRegistered(kept)
	}
}

// guardRegistered speaks up about what Rancher reads only once.
func (p *Plan) guardRegistered(kept *config.File) {
	fixed := func(file *config.File) config.Settings {
		return config.Settings{
			"rancher.url":      {strings.TrimRight(file.Rancher.URL, "/")},
			"rancher.roles":    slices.Sorted(slices.Values(file.Rancher.Roles)),
			"node-name":        file.Settings["node-name"],
			"node-ip":          file.Settings["node-ip"],
			"node-external-ip": file.Settings["node-external-ip"],
		}
	}
	before, after := fixed(kept), fixed(p.File)
	for _, key := range keysOf(before) {
		if !slices.Equal(before[key], after[key]) {
			p.refuse("identity", report.Foundf(report.Fail, "%s cannot change on a registered machine: from %q to %q", key, before[key], after[key]).
				Fixf("keep the old value, or delete the machine in Rancher; %s", startAfresh))
		}
	}
	for _, key := range []string{"node-label", "node-taint"} {
		if !config.Same(key, kept.Settings, p.File.Settings) {
			p.warnf("Rancher takes %s only at registration: change the Node with kubectl", key)
		}
	}
	if kept.Rancher.Token != p.File.Rancher.Token {
		p.warnf("the new rancher.token is not used: this machine stays in the cluster that it registered with")
	}
}

func (p *Plan) agentSteps() (steps []Step) {
	if p.Agent.Install {
		steps = append(steps, Step{Action: "install", What: p.Agent.Program})
	}
	if p.Agent.Register {
		steps = append(steps, Step{Action: "register", What: "with " + p.File.Rancher.URL + " as " + strings.Join(p.File.Rancher.Roles, ", ")})
	}
	return steps
}
