package checks

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/rkeboot/rkeboot/internal/report"
)

// cgroupV2Minor is the first Kubernetes whose kubelet refuses cgroup v1.
const cgroupV2Minor = 35

func cgroup(_ context.Context, s *Subject) report.Finding {
	version, controllers := s.Host.Cgroups()
	needed := map[int][]string{1: {"memory"}, 2: {"cpu", "cpuset", "memory"}}[version]
	missing := slices.DeleteFunc(needed, func(name string) bool { return slices.Contains(controllers, name) })
	const v2Fix = "boot with systemd.unified_cgroup_hierarchy=1, or add fail-cgroupv1=false to kubelet-arg"
	switch refusesV1 := s.After.Settings.Argument("kubelet-arg", "fail-cgroupv1"); {
	case s.enabled("disable-agent"):
		return passf("no kubelet runs here")
	case version == 0:
		return unknown(errors.New("neither /sys/fs/cgroup nor /proc/cgroups lists controllers"))
	case len(missing) > 0:
		return failf("cgroup v%d lacks the controller %s", version, strings.Join(missing, ", ")).
			Fixf("boot with cgroup_enable=%s; in a container, delegate it", missing[0])
	case version == 2 || refusesV1 == "false":
	case s.Release == nil:
		return warnf("cgroup v1, which Kubernetes refuses from 1.%d", cgroupV2Minor).Fixf(v2Fix)
	case s.Release.Version.Minor >= cgroupV2Minor || refusesV1 == "true":
		finding := failf("cgroup v1, on which the kubelet of %s refuses to run", s.Release.Version).Fixf(v2Fix)
		if s.kubeletFilesSay("failCgroupV1: false") {
			return passf("v1, which the kubelet's configuration allows")
		}
		return finding
	}
	return passf("v%d", version)
}

// kubeletFilesSay searches the kubelet's configuration file and its drop-ins.
func (s *Subject) kubeletFilesSay(setting string) bool {
	argument := func(flag string) string { return s.After.Settings.Argument("kubelet-arg", flag) }
	names := slices.Concat(
		s.After.Files.List(s.Layout().Data("agent/etc/kubelet.conf.d"), ".conf"),
		s.After.Files.List(argument("config-dir"), ".conf"),
		[]string{argument("config")},
	)
	return s.anyFileHolds(names, setting)
}

// anyFileHolds reports whether one of the files, as the run will leave it, holds the text.
func (s *Subject) anyFileHolds(names []string, text string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return strings.Contains(string(s.After.Files.Read(name).Data), text) })
}

func kernelModules(_ context.Context, s *Subject) report.Finding {
	modules, listed := s.Host.Modules()
	if !listed {
		return unknown(errors.New("/lib/modules does not list this kernel's modules"))
	}
	lacks := func(choices string) bool { return !slices.ContainsFunc(strings.Split(choices, " or "), modules.Has) }
	needed, likely := s.modulesNeeded()
	const fix = "install the kernel's extra modules (kernel-modules-extra, linux-modules-extra), and see that /etc/modprobe.d does not bar them"
	if missing := slices.DeleteFunc(needed, func(name string) bool { return !lacks(name) }); len(missing) > 0 {
		return failf("the kernel lacks %s", strings.Join(missing, ", ")).Fixf(fix)
	} else if i := slices.IndexFunc(likely, lacks); i >= 0 {
		return warnf("the kernel lacks %s, which most clusters need", likely[i]).Fixf(fix)
	}
	return passf("all are loaded, built in or loadable")
}

// modulesNeeded leaves as likely what depends on settings that this node does not hold.
func (s *Subject) modulesNeeded() (needed, likely []string) {
	if s.enabled("disable-agent") {
		return nil, nil
	}
	needed = []string{"nf_conntrack", "iptable_nat or nf_tables"}
	if snapshotter := s.setting("snapshotter"); snapshotter == "" || snapshotter == "overlayfs" {
		needed = append(needed, "overlay")
	}
	switch backend := s.setting("flannel-backend"); {
	case s.cni() == "" || s.cni() == "none" || s.cni() == "calico" || s.cni() == "cilium": // these can route natively
		return needed, []string{"vxlan", "br_netfilter"}
	case backend == "wireguard-native":
		needed = append(needed, "wireguard")
	case backend != "host-gw":
		needed = append(needed, "vxlan")
	}
	return append(needed, "br_netfilter"), nil
}

func sysctls(_ context.Context, s *Subject) report.Finding {
	if s.File.PrepareHost {
		return passf("prepare-host sets them")
	}
	const fix = "leave prepare-host on, or set it in /etc/sysctl.d"
	shown, _ := s.Host.Sysctl("fs.inotify.max_user_instances")
	if instances, err := strconv.Atoi(shown); err == nil && instances <= 128 {
		return warnf("fs.inotify.max_user_instances is %d, which a few dozen pods use up", instances).Fixf(fix)
	}
	const forwarding = "net.ipv4.conf.all.forwarding"
	if s.Host.Root.Exists("/usr/sbin/wicked") && !s.anyFileHolds(s.After.Files.List("/etc/sysctl.d", ".conf"), forwarding) {
		return warnf("wicked turns %s off unless a file sets it", forwarding).Fixf(fix)
	}
	return passf("the host's own will do")
}
