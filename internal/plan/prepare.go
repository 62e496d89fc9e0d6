package plan

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/rkeboot/rkeboot/internal/distro"
)

// Preparation is what `prepare-host` does to the running system once its
// files, which do the same at every boot, are in place.
type Preparation struct {
	Modules  []string
	Sysctls  []Sysctl
	Commands [][]string
	Refresh  []string // units that must read their configuration again
}

// Sysctl is one kernel parameter.
type Sysctl struct {
	Name  string
	Value int
	// AtLeast leaves a higher value alone.
	AtLeast bool
}

var (
	modules = []string{"overlay", "br_netfilter"}

	nodeSysctls = []Sysctl{
		{Name: "net.ipv4.ip_forward", Value: 1},
		{Name: "net.ipv4.conf.all.forwarding", Value: 1}, // wicked resets it unless a file names it
		{Name: "net.bridge.bridge-nf-call-iptables", Value: 1},
		{Name: "net.bridge.bridge-nf-call-ip6tables", Value: 1},
		{Name: "fs.inotify.max_user_instances", Value: 8192, AtLeast: true},
		{Name: "fs.inotify.max_user_watches", Value: 524288, AtLeast: true},
	}
	// Forwarding turns router advertisements off, so only IPv6 clusters get it.
	ipv6Sysctls = []Sysctl{{Name: "net.ipv6.conf.all.forwarding", Value: 1}}

	// KubeletSysctls are those that a hardened kubelet demands and will not set itself.
	KubeletSysctls = []Sysctl{
		{Name: "vm.overcommit_memory", Value: 1},
		{Name: "vm.panic_on_oom", Value: 0},
		{Name: "kernel.panic", Value: 10},
		{Name: "kernel.panic_on_oops", Value: 1},
	}

	cniInterfaces = []string{"flannel*", "cali*", "tunl*", "vxlan.calico", "vxlan-v6.calico", "wireguard.cali", "wg-v6.cali", "cni0", "cilium_*", "lxc*"}
)

func (p *Plan) planPreparation() {
	if !p.File.PrepareHost {
		return
	}
	if p.prepare("/etc/modules-load.d/rkeboot.conf", strings.Join(modules, "\n")+"\n") {
		p.Preparation.Modules = modules
	}
	p.planSysctls()

	if p.After.Settings.String("profile") != "" && p.Layout().Role != distro.Agent {
		const users = "/etc/sysusers.d/rkeboot-etcd.conf"
		p.own(users, "u etcd - \"etcd\"\n")
		if !p.future.HasAccount("etcd") {
			p.Preparation.Commands = append(p.Preparation.Commands, []string{"systemd-sysusers", users})
		}
	}

	unmanaged := "[keyfile]\nunmanaged-devices+=interface-name:" + strings.Join(cniInterfaces, ";interface-name:") + "\n"
	if p.future.Stat("/etc/NetworkManager/conf.d").Exists && p.prepare("/etc/NetworkManager/conf.d/rkeboot.conf", unmanaged) {
		p.Preparation.Refresh = append(p.Preparation.Refresh, "NetworkManager.service")
	}
	if p.future.Stat("/etc/fapolicyd/rules.d").Exists && p.prepare("/etc/fapolicyd/rules.d/80-rkeboot.rules", p.fapolicydRules()) {
		p.Preparation.Commands = append(p.Preparation.Commands, []string{"fagenrules", "--load"})
		p.Preparation.Refresh = append(p.Preparation.Refresh, "fapolicyd.service")
	}
}

// prepare plans a file and reports whether the running system has yet to take
// it up: it changes, or a run that wrote it never came to start the unit.
func (p *Plan) prepare(name, text string) bool {
	before := len(p.Changes)
	p.own(name, text)
	return len(p.Changes) > before || !p.Unit().Running()
}

func (p *Plan) planSysctls() {
	wanted := slices.Clone(nodeSysctls)
	if strings.Contains(strings.Join(p.After.Settings.List("cluster-cidr"), ""), ":") {
		wanted = append(wanted, ipv6Sysctls...)
	}
	if p.Hardened() {
		wanted = append(wanted, KubeletSysctls...)
	}
	var text strings.Builder
	for _, sysctl := range wanted {
		shown, settable := p.Host.Sysctl(sysctl.Name)
		live, _ := strconv.Atoi(shown)
		if sysctl.AtLeast && live > sysctl.Value {
			continue
		}
		fmt.Fprintf(&text, "%s = %d\n", sysctl.Name, sysctl.Value)
		// A module that is about to be loaded may bring the parameter.
		if settable && live != sysctl.Value || shown == "" && p.Preparation.Modules != nil {
			p.Preparation.Sysctls = append(p.Preparation.Sysctls, sysctl)
		}
	}
	p.own("/etc/sysctl.d/90-rkeboot.conf", text.String())
}

// Hardened reports whether the kubelet will demand [KubeletSysctls].
func (p *Plan) Hardened() bool {
	return strings.HasPrefix(p.After.Settings.String("profile"), "cis") || p.After.Settings.Bool("protect-kernel-defaults")
}

func (p *Plan) fapolicydRules() string {
	rules := "allow perm=any all : path=" + p.Layout().Program() + "\n"
	for _, dir := range unique([]string{"/var/lib/rancher", "/opt/cni", "/run/k3s", "/var/lib/kubelet", p.Layout().DataDir}) {
		rules += "allow perm=any all : dir=" + dir + "/\n"
	}
	return rules
}
