package plan

import (
	"fmt"
	"path"
	"slices"

	"github.com/rkeboot/rkeboot/internal/config"
	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/facts"
	"github.com/rkeboot/rkeboot/internal/report"
	"github.com/rkeboot/rkeboot/internal/svc"
)

// FirstBootUnit runs rkeboot in an image that has no cloud-init to do so.
const FirstBootUnit = "rkeboot.service"

// Additions is what an image gets beside its release.
type Additions struct {
	// Program is the rkeboot to install; nil for the one that runs.
	Program []byte
	// HasSelf says that [SelfPath] already is the one that runs.
	HasSelf bool
	// FirstBoot adds [FirstBootUnit], which stands back once a run has left the file Verdict.
	FirstBoot bool
	Verdict   string
}

// Image plans a system that is not a node yet: no configuration and no start.
func Image(file *config.File, h *facts.Host, layout distro.Layout, additions Additions) *Plan {
	p := blank(file, h, layout)
	p.After.Settings, p.After.Registries = file.Settings, file.Registries
	if dir := file.Settings.String("data-dir"); dir != "" {
		p.After.Layout.DataDir = dir
	}
	p.guardImage()

	self := SelfPath(h)
	if additions.Program != nil {
		p.write(Change{Path: self, Data: additions.Program, Mode: program})
	} else if !additions.HasSelf {
		p.Self = self
		p.future.Put(self, facts.File{Exists: true, Mode: program})
	}
	p.planUnit()
	p.planPreset()
	if additions.FirstBoot {
		p.planFirstBoot(self, additions.Verdict)
	}
	p.planPreparation()
	p.Preparation = Preparation{} // the image's first boot takes the files up
	return p
}

// SelfPath is where user-data expects rkeboot, whatever other copy a system has.
func SelfPath(h *facts.Host) string {
	if usual := "/usr/local/bin/rkeboot"; !h.ReadOnly(usual) {
		return usual
	}
	return "/opt/bin/rkeboot"
}

// guardImage refuses a system whose copies would all be one and the same node.
func (p *Plan) guardImage() {
	if trace := p.nodeTrace(); trace != "" {
		p.refuse("not-a-node", report.Foundf(report.Fail, "this system has been a node (it has %s), and every VM from it would share that identity", trace).
			Fixf("bake into a fresh system"))
	}
	if p.Host.Root.Exists(config.DefaultPath) {
		p.refuse("no-local-file", report.Foundf(report.Fail, "this system holds %s, which would hide the user-data of every VM from it", config.DefaultPath).
			Fixf("move that file out of the image"))
	}
}

// nodeTrace returns a file that only a node has; "" if there is none.
func (p *Plan) nodeTrace() string {
	traces := []string{distro.NodePasswordFile, facts.States.Path(), distro.SystemAgentID}
	layouts := []distro.Layout{p.Layout()}
	for _, install := range p.Host.Installs {
		layouts = append(layouts, install.Layout)
	}
	for _, layout := range layouts {
		traces = append(traces, layout.ServerToken(), layout.KubeletKubeconfig())
		for _, role := range distro.Roles {
			traces = append(traces, enablingLink(layout.Distro.Units[role]))
		}
	}
	if i := slices.IndexFunc(traces, p.Host.Root.Exists); i >= 0 {
		return traces[i]
	} else if p.Host.RancherManaged() {
		return "the files of Rancher's system agent"
	}
	return ""
}

func enablingLink(unit string) string {
	return path.Join(distro.AdminUnitDir, "multi-user.target.wants", unit)
}

// planPreset keeps the baked units off. A boot with no machine id applies
// systemd's presets, and Debian's would start both roles with no configuration:
// every VM would found a cluster of its own.
func (p *Plan) planPreset() {
	rules := "enable " + FirstBootUnit + "\n"
	for _, d := range distro.All {
		for _, role := range distro.Roles {
			rules += "disable " + d.Units[role] + "\n"
		}
	}
	p.own("/etc/systemd/system-preset/80-rkeboot.preset", rules)
}

func (p *Plan) planFirstBoot(self, verdict string) {
	unit := path.Join(distro.AdminUnitDir, FirstBootUnit)
	p.own(unit, fmt.Sprintf(firstBootText, verdict, svc.Command(self)))
	if link := enablingLink(FirstBootUnit); !p.Host.Root.Exists(link) {
		p.Changes = append(p.Changes, Change{Action: Link, Path: link, Target: unit})
	}
}

const firstBootText = `[Unit]
Description=Bring this node to what its rkeboot file says
# By default multi-user.target would wait for this unit. That would be a cycle,
# since cloud-final.service waits for the target.
DefaultDependencies=no
Requires=sysinit.target
Wants=network-online.target
After=basic.target network-online.target remote-fs.target cloud-final.service
Conflicts=shutdown.target
Before=shutdown.target
# Where cloud-init has run rkeboot in this boot, that verdict stands.
ConditionPathExists=!%s

[Service]
Type=oneshot
RemainAfterExit=yes
# A config drive is found by the link that udev makes for its label.
ExecStartPre=-udevadm settle
ExecStart=%s

[Install]
WantedBy=multi-user.target
`
