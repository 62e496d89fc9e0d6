package checks

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/prometheus/procfs"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/rkeboot/rkeboot/internal/cilium"
	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/facts"
	"github.com/rkeboot/rkeboot/internal/report"
)

var (
	timeUnits = []string{"chronyd.service", "chrony.service", "systemd-timesyncd.service", "ntpd.service", "ntp.service", "ntpsec.service"}
	// otherUnits are all the services whose state a check asks for.
	otherUnits = append([]string{"NetworkManager.service", "firewalld.service", "fapolicyd.service"}, timeUnits...)
)

// whileActive passes unless a unit runs, and leaves the rest to judge.
func (s *Subject) whileActive(service string, judge func() report.Finding) report.Finding {
	active, err := s.active()
	if err != nil {
		return unknown(err)
	} else if !slices.Contains(active, service+".service") {
		return passf("%s does not run", service)
	}
	return judge()
}

func ciliumLeftovers(ctx context.Context, _ *Subject) report.Finding {
	switch left := cilium.Find(ctx); {
	case len(left.Found) > 0 && left.InUseBy != "":
		return failf("another cluster's Cilium runs here (%s): %s", left.InUseBy, left).Fixf("take this host out of that cluster first")
	case len(left.Found) > 0:
		return failf("an earlier Cilium left what will stall every image pull: %s", left).Fixf("run `rkeboot uninstall --yes`, or reboot")
	case len(left.Unseen) > 0:
		return unknown(left.Unseen[0])
	}
	return passf("none")
}

func systemd(_ context.Context, s *Subject) report.Finding {
	if !s.Host.HasSystemd() {
		return failf("this host was not booted with systemd").Fixf("use an image that has systemd as its init")
	}
	return passf("it is the init")
}

func size(_ context.Context, s *Subject) report.Finding {
	proc, _ := procfs.NewFS(s.Host.Root.Path("/proc"))
	memory, err := proc.Meminfo()
	if err != nil || memory.MemTotalBytes == nil {
		return unknown(errors.New("/proc/meminfo does not give the memory"))
	}
	total, minimum := *memory.MemTotalBytes, s.needs().Sizes[s.Layout().Role]
	// The kernel keeps up to a fifth of a small machine's memory to itself.
	if runtime.NumCPU() < minimum.CPUs || total < minimum.Memory*4/5 {
		return warnf("%d CPUs and %s; %s asks for %d and %s", runtime.NumCPU(), humanize.IBytes(total), s.Layout().Distro, minimum.CPUs, humanize.IBytes(minimum.Memory)).
			Fixf("use a larger machine")
	}
	return passf("%d CPUs and %s", runtime.NumCPU(), humanize.IBytes(total))
}

func swap(_ context.Context, s *Subject) report.Finding {
	areas := facts.Rows(s.Host.Text("/proc/swaps"))
	switch {
	case len(areas) < 2: // the first is a heading
		return passf("off")
	case s.After.Settings.Argument("kubelet-arg", "fail-swap-on") == "true":
		return failf("%s is swap, and kubelet-arg sets fail-swap-on", areas[1][0]).Fixf("drop that argument, or turn swap off")
	}
	return passf("on, which the kubelet is told to tolerate")
}

// earliestDate is before any build of rkeboot, and after where a dead battery leaves a clock.
var earliestDate = time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)

const ntpFix = "install chrony or systemd-timesyncd, and give it a time server that it can reach"

func clock(_ context.Context, s *Subject) report.Finding {
	if time.Now().Before(earliestDate) {
		return report.Foundf(settling, "the clock says %s", time.Now().Format(time.DateOnly)).Fixf(ntpFix)
	} else if facts.ClockSynced() {
		return passf("synchronised")
	}
	active, err := s.active()
	if err != nil {
		return unknown(err)
	} else if i := slices.IndexFunc(active, func(unit string) bool { return slices.Contains(timeUnits, unit) }); i >= 0 {
		return passf("%s runs", active[i])
	}
	return warnf("nothing keeps the clock right").Fixf(ntpFix)
}

// imageNames are what images call themselves until something names the machine.
var imageNames = []string{
	"localhost", "ubuntu", "ubuntu-server", "debian", "centos", "rocky", "almalinux", "fedora", "rhel",
	"opensuse", "suse", "sles", "linux", "alpine", "archlinux", "raspberrypi", "packer", "template",
}

func nodeName(_ context.Context, s *Subject) report.Finding {
	const fix = "give the host a name of its own, or set node-name"
	if s.enabled("node-name-from-cloud-provider-metadata") {
		return passf("the cloud provider names the node")
	}
	name := s.After.NodeName(s.Host.Hostname)
	full := name
	if s.enabled("with-node-id") {
		full += "-12345678"
	}
	// The name is also the value of the label kubernetes.io/hostname.
	if len(validation.IsDNS1123Subdomain(full)) > 0 || len(validation.IsValidLabelValue(full)) > 0 {
		return failf("%q is not a node name: at most 63 lower-case letters, digits, dashes and dots", full).Fixf(fix)
	}
	first, _, _ := strings.Cut(name, ".")
	isDefault := slices.Contains(imageNames, name) || first == "localhost"
	if !isDefault || s.setting("node-name") != "" || full != name || s.Before.Joined() {
		return passf("%s", name)
	}
	finding := failf("%q is an image's default name, and the second node to use it will be rejected", name).Fixf(fix)
	if s.Layout().Role == distro.Server && !s.joins() { // it may stay the only node
		finding.Status = report.Warn
	}
	return finding
}
