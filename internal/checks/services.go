package checks

import (
	"context"
	"os/exec"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/report"
)

func cloudSetup(_ context.Context, s *Subject) report.Finding {
	const fix = "run `systemctl disable nm-cloud-setup.service nm-cloud-setup.timer` in the image, or here and then reboot"
	switch unit := s.enabledCloudSetup(); {
	case unit == "":
		return passf("not enabled")
	case s.anyFileHolds(s.After.UnitFiles, "nm-cloud-setup"), s.Release != nil && s.Release.Version.RefusesCloudSetup():
		return failf("%s is enabled, and this release's unit does not start beside it", unit).Fixf(fix)
	default:
		return warnf("%s is enabled; before NetworkManager 1.32 its routing rules cut pods off", unit).Fixf(fix)
	}
}

// enabledCloudSetup goes by the links that enable it, since it runs too briefly to be seen active.
func (s *Subject) enabledCloudSetup() (unit string) {
	for _, dir := range s.Host.Root.List(distro.AdminUnitDir, "*.wants") {
		for _, link := range s.Host.Root.List(dir, "nm-cloud-setup.*") {
			override := path.Join(distro.AdminUnitDir, path.Base(link))
			if masked := s.Host.Root.Exists(override) && s.Host.Text(override) == ""; !masked {
				return path.Base(link)
			}
		}
	}
	return ""
}

func networkManager(_ context.Context, s *Subject) report.Finding {
	return s.whileActive("NetworkManager", func() report.Finding {
		files := append(s.After.Files.List("/etc/NetworkManager/conf.d", ".conf"), "/etc/NetworkManager/NetworkManager.conf")
		if s.anyFileHolds(files, "interface-name:cali") || s.anyFileHolds(files, "interface-name:flannel") {
			return passf("a rule leaves the plugin's interfaces unmanaged")
		}
		return warnf("NetworkManager may take over the network plugin's interfaces").
			Fixf("leave prepare-host on, or list cali* and flannel* under unmanaged-devices")
	})
}

func firewall(_ context.Context, s *Subject) report.Finding {
	const fix = "admit the cluster's ports and its pod and service ranges, or turn it off"
	if slices.Contains(strings.Fields(s.Host.Text("/etc/ufw/ufw.conf")), "ENABLED=yes") { // its unit is active either way
		return warnf("ufw is enabled, and by default drops pod traffic").Fixf(fix)
	}
	return s.whileActive("firewalld", func() report.Finding {
		return warnf("firewalld runs, and by default drops pod traffic").Fixf(fix)
	})
}

var duplicatingIptables = regexp.MustCompile(`v1\.8\.[0-4] \(nf_tables\)`)

func iptables(ctx context.Context, s *Subject) report.Finding {
	dir := s.After.Files.DirHolding("iptables", programDirs)
	switch {
	case dir == "" && s.cni() == "canal":
		return warnf("the host has no iptables, without which Canal cannot open a hostPort").Fixf("install the iptables package")
	case dir == "" || s.enabled("prefer-bundled-bin"):
		return passf("the host's is not used")
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	output, err := exec.CommandContext(ctx, s.Host.Root.Path(path.Join(dir, "iptables")), "--version").Output()
	if err != nil {
		return unknown(err)
	}
	version := strings.TrimSpace(string(output))
	if duplicatingIptables.MatchString(version) {
		return warnf("%s piles up duplicate rules", version).Fixf("upgrade it; on K3s, set `prefer-bundled-bin: true`")
	}
	return passf("%s", version)
}
