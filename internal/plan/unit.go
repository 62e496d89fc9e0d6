package plan

import (
	"fmt"
	"path"
	"strings"

	"github.com/kballard/go-shellquote"

	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/facts"
	"github.com/rkeboot/rkeboot/internal/svc"
)

// SelfDirs are where an installed rkeboot is, the one that user-data names first.
var SelfDirs = []string{"/usr/local/bin", "/usr/bin", "/opt/bin"}

// planUnit adds what a bare program lacks: its unit, its aliases and its two
// scripts. Those of upstream's installer stay, with the flags in them.
func (p *Plan) planUnit() {
	layout := p.Layout()
	if layout.Distro.Tarball {
		return
	}
	uninstall := "#!/bin/sh\nexec " + shellquote.Join(p.planSelf()) + " uninstall "
	p.provide(layout.Bin(layout.Distro.Name+"-killall.sh"), uninstall+"--stop-only\n", program)

	wanted := layout.Role
	for _, layout.Role = range distro.Roles {
		script := layout.Bin(layout.Service() + "-uninstall.sh")
		if wanted == "" || wanted == layout.Role {
			p.provide(layout.UnitFile(), unitText(layout), public)
			p.provide(script, uninstall+"--yes --local-only\n", program)
		} else if string(p.future.Read(layout.UnitFile()).Data) == unitText(layout) {
			// An image has both roles; upstream's uninstaller would take the spare for a second node.
			p.remove(script, false)
			p.remove(layout.UnitFile(), false)
		}
	}

	for _, alias := range layout.Distro.Aliases {
		name := layout.Bin(alias)
		if !p.Host.Root.Exists(name) && p.future.DirHolding(alias, strings.Split(facts.DefaultPath, ":")) == "" {
			p.Changes = append(p.Changes, Change{Action: Link, Path: name, Target: layout.Distro.Name})
		}
	}
}

// planSelf returns where rkeboot is installed, and has it installed if it is not.
func (p *Plan) planSelf() string {
	if dir := p.future.DirHolding("rkeboot", SelfDirs); dir != "" {
		return path.Join(dir, "rkeboot")
	}
	p.Self = SelfPath(p.Host)
	return p.Self
}

func unitText(layout distro.Layout) string {
	return fmt.Sprintf(`[Unit]
Description=%s %s
Wants=network-online.target
After=network-online.target

[Service]
Type=notify
EnvironmentFile=-/etc/default/%%N
EnvironmentFile=-/etc/sysconfig/%%N
EnvironmentFile=-%s.env
ExecStartPre=-/sbin/modprobe br_netfilter
ExecStartPre=-/sbin/modprobe overlay
ExecStart=%s
# Pods live in this unit's cgroup and must outlive its restarts.
KillMode=process
Delegate=yes
LimitNOFILE=1048576
LimitNPROC=infinity
LimitCORE=infinity
TasksMax=infinity
TimeoutStartSec=0
Restart=always
RestartSec=5s

[Install]
WantedBy=multi-user.target
`, layout.Distro.Title, layout.Role, layout.UnitFile(), svc.Command(layout.Program(), string(layout.Role)))
}

// planMounts keeps the unit from starting on an empty directory where a data
// disk should be: a server would found a new cluster there.
func (p *Plan) planMounts() {
	if mount := p.Host.MountOf(p.Layout().DataDir); mount != "/" {
		p.State.DataMount = mount
		p.own(p.After.MountDropIn(), fmt.Sprintf("[Unit]\nRequiresMountsFor=%s\nAssertPathIsMountPoint=%s\n",
			svc.Quote(p.Layout().DataDir), strings.ReplaceAll(mount, "%", "%%")))
	}
}
