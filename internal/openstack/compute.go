package openstack

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/availabilityzones"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/services"
	"github.com/gophercloud/gophercloud/v2/openstack/image/v2/images"

	"github.com/rkeboot/rkeboot/internal/report"
)

const (
	gib = 1 << 30
	// RKE2's archives and unpacked images take about 5 GiB beside the system,
	// and the kubelet evicts at 85% use.
	minimumDiskGiB     = 10
	comfortableDiskGiB = 20
	comfortableMiB     = 2048
)

func checkFlavor(s *survey) (report.Finding, error) {
	flavor, err := s.flavor()
	if err != nil {
		return report.Finding{}, err
	}
	has := fmt.Sprintf("%s has %d vCPU and %d MiB", flavor.Name, flavor.VCPUs, flavor.RAM)
	if image, err := s.image(); err == nil && flavor.RAM < image.MinRAMMegabytes {
		return report.Foundf(report.Fail, "%s, and the image demands %d MiB", has, image.MinRAMMegabytes).Fixf("pick a flavor with more memory"), nil
	}
	if flavor.RAM < comfortableMiB {
		return report.Foundf(report.Warn, "%s", has).Fixf("a server needs %d MiB or more", comfortableMiB), nil
	}
	return report.Foundf(report.Pass, "%s", has), nil
}

func checkImage(s *survey) (report.Finding, error) {
	image, err := s.image()
	if err != nil {
		return report.Finding{}, err
	}
	if image.Status != images.ImageStatusActive {
		return report.Foundf(report.Fail, "%s is %s, not active", image.Name, image.Status).Fixf("finish its upload, or reactivate it"), nil
	}
	return report.Foundf(report.Pass, "%s is active (%s, %s)", image.Name, image.DiskFormat, image.Visibility), nil
}

func checkRootDisk(s *survey) (report.Finding, error) {
	image, err := given("image", s.image)
	if err != nil {
		return report.Finding{}, err
	}
	size, source, fix := int64(s.spec.VolumeGiB)*gib, "the volume", "give the volume %d GiB or more"
	if !s.spec.BootFromVolume {
		flavor, err := given("flavor", s.flavor)
		if err != nil {
			return report.Finding{}, err
		}
		size, source, fix = int64(flavor.Disk)*gib, "flavor "+flavor.Name, "pick a flavor whose disk has %d GiB or more, or boot from a volume of that size"
	}
	needed := max(image.VirtualSize, image.SizeBytes, int64(image.MinDiskGigabytes)*gib)
	fix = fmt.Sprintf(fix, max(comfortableDiskGiB, (needed+gib-1)/gib))
	found := func(status report.Status, format string, args ...any) (report.Finding, error) {
		return report.Foundf(status, format, args...).Fixf("%s", fix), nil
	}

	gives := fmt.Sprintf("%s gives a root disk of %s", source, ibytes(size))
	if size == 0 { // an ephemeral disk never counts
		size, needed = image.VirtualSize, 0
		gives = fmt.Sprintf("%s has disk=0, so the root disk is only the image's own %s", source, ibytes(size))
		if !s.isAdmin() {
			return found(report.Fail, "%s; Nova lets only administrators boot that", gives)
		}
	}
	switch {
	case size == 0:
		return found(report.Unknown, "%s", gives)
	case size < needed:
		return found(report.Fail, "%s, and image %s needs %s", gives, image.Name, ibytes(needed))
	case size < minimumDiskGiB*gib:
		return found(report.Fail, "%s; a node needs %d GiB", gives, minimumDiskGiB)
	case size < comfortableDiskGiB*gib:
		return found(report.Warn, "%s, which leaves little for workloads' images", gives)
	case image.VirtualSize == 0:
		return report.Foundf(report.Unknown, "%s, but Glance does not know how large image %s is unpacked", gives, image.Name).
			Fixf("compare with the virtual size from `qemu-img info`"), nil
	}
	return report.Foundf(report.Pass, "%s", gives), nil
}

func ibytes(size int64) string {
	if size == 0 {
		return "unrecorded size"
	}
	return humanize.IBytes(uint64(size))
}

func checkComputeServices(s *survey) (report.Finding, error) {
	all, err := list(s, s.nova, with[services.ListOptsBuilder](services.List, nil), services.ExtractServices)
	if err != nil {
		return report.Finding{}, err
	}
	working := map[string]int{}
	var down []string
	for _, service := range all {
		elsewhere := service.Binary == "nova-compute" && s.spec.Zone != "" && service.Zone != s.spec.Zone
		switch {
		case service.Status != "enabled" || elsewhere:
		case service.State == "up":
			working[service.Binary]++
		default:
			down = append(down, service.Binary+" on "+service.Host)
		}
	}
	const fix = "see `openstack compute service list`, and restart or enable the service on its host"
	for _, binary := range []string{"nova-scheduler", "nova-conductor", "nova-compute"} {
		if working[binary] == 0 {
			return report.Foundf(report.Fail, "no %s is up and enabled for %s", binary, cmp.Or(s.spec.Zone, "any zone")).Fixf(fix), nil
		}
	}
	if len(down) > 0 {
		return report.Foundf(report.Warn, "down: %s; others can take the nodes", strings.Join(down, ", ")).Fixf(fix), nil
	}
	return report.Foundf(report.Pass, "scheduler, conductor and %d nova-compute are up", working["nova-compute"]), nil
}

func checkZone(s *survey) (report.Finding, error) {
	zones, err := list(s, s.nova, availabilityzones.List, availabilityzones.ExtractAvailabilityZones)
	if err != nil {
		return report.Finding{}, err
	}
	var available []string
	for _, zone := range zones {
		if zone.ZoneState.Available {
			available = append(available, zone.ZoneName)
		}
	}
	names := strings.Join(available, ", ")
	switch {
	case len(available) == 0:
		return report.Foundf(report.Fail, "no zone is available").Fixf("ask the cloud's operator to enable a compute host"), nil
	case s.spec.Zone != "" && !slices.Contains(available, s.spec.Zone):
		return report.Foundf(report.Fail, "zone %q is not available", s.spec.Zone).Fixf("pick one of: %s", names), nil
	}
	return report.Foundf(report.Pass, "available: %s", names), nil
}
