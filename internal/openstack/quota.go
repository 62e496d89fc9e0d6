package openstack

import (
	"fmt"
	"strings"

	volumelimits "github.com/gophercloud/gophercloud/v2/openstack/blockstorage/v3/limits"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/limits"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/quotas"

	"github.com/rkeboot/rkeboot/internal/report"
)

// quota is one resource, named as `openstack quota set` names it.
type quota struct {
	name                 string
	perNode, used, limit int // a negative limit is none
}

func (s *survey) fit(all ...quota) report.Finding {
	var enough, short, raise []string
	for _, q := range all {
		need := q.perNode * s.spec.Nodes
		if q.limit < 0 {
			enough = append(enough, q.name+" unlimited")
			continue
		}
		text := fmt.Sprintf("%s: need %d, %d left", q.name, need, max(0, q.limit-q.used))
		if q.used+need <= q.limit {
			enough = append(enough, text)
		} else {
			short, raise = append(short, text), append(raise, fmt.Sprintf("--%s %d", q.name, q.used+need))
		}
	}
	if len(short) > 0 {
		return report.Foundf(report.Fail, "%s", strings.Join(short, "; ")).
			Fixf("free some, or have an administrator run: openstack quota set %s %s", strings.Join(raise, " "), s.token.Project.ID)
	}
	return report.Foundf(report.Pass, "%s", strings.Join(enough, "; "))
}

func checkComputeQuota(s *survey) (report.Finding, error) {
	nova, err := s.nova()
	if err != nil {
		return report.Finding{}, err
	}
	reply, err := limits.Get(s.ctx, nova, nil).Extract()
	if err != nil {
		return report.Finding{}, err
	}
	flavor, err := given("flavor", s.flavor)
	has := reply.Absolute
	return s.fit(
		quota{"instances", 1, has.TotalInstancesUsed, has.MaxTotalInstances},
		quota{"cores", flavor.VCPUs, has.TotalCoresUsed, has.MaxTotalCores},
		quota{"ram", flavor.RAM, has.TotalRAMUsed, has.MaxTotalRAMSize},
	), err
}

func checkNetworkQuota(s *survey) (report.Finding, error) {
	neutron, err := s.neutron()
	if err != nil {
		return report.Finding{}, err
	}
	has, err := quotas.GetDetail(s.ctx, neutron, s.token.Project.ID).Extract()
	if err != nil {
		return report.Finding{}, err
	}
	needs := []quota{{"ports", 1, has.Port.Used + has.Port.Reserved, has.Port.Limit}}
	if s.spec.FloatingPool != "" {
		needs = append(needs, quota{"floating-ips", 1, has.FloatingIP.Used + has.FloatingIP.Reserved, has.FloatingIP.Limit})
	}
	return s.fit(needs...), nil
}

func checkVolumeQuota(s *survey) (report.Finding, error) {
	if s.spec.VolumeGiB == 0 {
		return report.Finding{}, nil
	}
	cinder, err := s.cinder()
	if err != nil {
		return report.Finding{}, err
	}
	reply, err := volumelimits.Get(s.ctx, cinder).Extract()
	if err != nil {
		return report.Finding{}, err
	}
	has := reply.Absolute
	return s.fit(
		quota{"volumes", 1, has.TotalVolumesUsed, has.MaxTotalVolumes},
		quota{"gigabytes", s.spec.VolumeGiB, has.TotalGigabytesUsed, has.MaxTotalVolumeGigabytes},
	), nil
}
