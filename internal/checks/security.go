package checks

import (
	"context"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/rkeboot/rkeboot/internal/facts"
	"github.com/rkeboot/rkeboot/internal/plan"
	"github.com/rkeboot/rkeboot/internal/report"
)

var programDirs = strings.Split(facts.DefaultPath, ":")

func profile(_ context.Context, s *Subject) report.Finding {
	if s.setting("profile") != "" && s.isServer() && !s.File.PrepareHost && !s.After.Files.HasAccount("etcd") {
		return failf("the profile needs an etcd user and group, and this host lacks one of them").
			Fixf("leave prepare-host on, or run `useradd --system --user-group etcd`")
	}
	for _, sysctl := range plan.KubeletSysctls {
		value, settable := s.Host.Sysctl(sysctl.Name)
		// A plain user can set nothing, which says nothing of root.
		mendable := s.File.PrepareHost && (settable || !s.Host.ReadOnly(facts.SysctlFile(sysctl.Name)))
		if s.Hardened() && value != strconv.Itoa(sysctl.Value) && value != "" && !mendable {
			return failf("%s is %s, and a hardened kubelet demands %d", sysctl.Name, value, sysctl.Value).
				Fixf("leave prepare-host on; in a container, set it on the container's host")
		}
	}
	return passf("the host is prepared, or will be")
}

func selinux(_ context.Context, s *Subject) report.Finding {
	if s.Host.Text("/sys/fs/selinux/enforce") != "1" {
		return passf("not enforcing")
	}
	name := s.Layout().Distro.Name
	hasPolicy := slices.ContainsFunc([]string{
		"/usr/share/selinux/packages/" + name + ".pp",
		"/var/lib/selinux/targeted/active/modules/200/" + name,
		"/var/lib/selinux/targeted/active/modules/400/" + name,
	}, s.Host.Root.Exists)
	switch {
	case !hasPolicy:
		return failf("SELinux is enforcing, and the %s policy is not installed", name).Fixf("install the %s-selinux package in the image", name)
	case !s.enabled("selinux") && !s.Install.RPM && s.File.Rancher == nil:
		return warnf("SELinux is enforcing, but containerd is not told to use it").Fixf("set `selinux: true`")
	}
	return passf("enforcing, with the %s policy", name)
}

func apparmor(_ context.Context, s *Subject) report.Finding {
	switch {
	case s.Host.Text("/sys/module/apparmor/parameters/enabled") != "Y" || !s.Host.Root.Exists("/sys/kernel/security/apparmor"):
		return passf("not enabled")
	case s.After.Files.DirHolding("apparmor_parser", programDirs) == "":
		return warnf("AppArmor is enabled and apparmor_parser is missing, so containers run without a profile").Fixf("install the apparmor package (apparmor-parser on SUSE)")
	}
	return passf("enabled, with its parser")
}

var allowedDir = regexp.MustCompile(`(?m)^allow perm=(?:any|execute) all : dir=(\S+)`)

func fapolicyd(_ context.Context, s *Subject) report.Finding {
	return s.whileActive("fapolicyd", func() report.Finding {
		data := s.Layout().DataDir + "/"
		for _, name := range append(s.After.Files.List("/etc/fapolicyd/rules.d", ".rules"), "/etc/fapolicyd/fapolicyd.rules") {
			for _, rule := range allowedDir.FindAllStringSubmatch(string(s.After.Files.Read(name).Data), -1) {
				if strings.HasPrefix(data, rule[1]) {
					return passf("%s allows %s", path.Base(name), rule[1])
				}
			}
		}
		return failf("fapolicyd runs, and no rule allows the programs in %s", data).
			Fixf("leave prepare-host on, or add the rule `allow perm=any all : dir=%s`", data)
	})
}
