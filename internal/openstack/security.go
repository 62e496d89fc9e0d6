package openstack

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/addressgroups"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/groups"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/subnets"

	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/report"
)

func (n network) unfiltered() bool { return n.PortSecurity != nil && !*n.PortSecurity }

func checkSecurityGroups(s *survey) (report.Finding, error) {
	chosen, err := s.groups()
	var names []string
	for _, group := range chosen {
		names = append(names, group.Name)
	}
	if network, _ := s.network(); network.unfiltered() && slices.ContainsFunc(names, func(name string) bool { return name != "default" }) {
		return report.Foundf(report.Fail, "%s has port security off, and Nova refuses security groups there", network.Name).
			Fixf("name no group, or: openstack network set --enable-port-security %s", network.ID), nil
	}
	return report.Foundf(report.Pass, "in this project: %s", strings.Join(names, ", ")), err
}

// readRules returns the rules of the nodes' groups, which add up.
func (s *survey) readRules() (all []rule, err error) {
	chosen, err := given("security groups", s.groups)
	for _, group := range chosen {
		for _, r := range group.Rules {
			next := rule{SecGroupRule: r}
			if r.RemoteIPPrefix != "" {
				next.prefixes = []string{r.RemoteIPPrefix}
			} else if r.RemoteAddressGroupID != "" {
				found, err := list(s, s.neutron, with[addressgroups.ListOptsBuilder](addressgroups.List,
					addressgroups.ListOpts{ID: r.RemoteAddressGroupID}), addressgroups.ExtractGroups)
				if err != nil {
					return nil, err
				}
				for _, addresses := range found {
					next.prefixes = addresses.Addresses
				}
			}
			all = append(all, next)
		}
	}
	return all, err
}

// Closed ports of the two kinds fail differently: no node joins, or all do and
// their pods cannot reach each other.
func checkClusterPorts(s *survey) (report.Finding, error) { return s.checkFlows(s.flows.Cluster) }
func checkCNIPorts(s *survey) (report.Finding, error)     { return s.checkFlows(s.flows.CNI) }

func (s *survey) checkFlows(flows []distro.Flow) (report.Finding, error) {
	if len(flows) == 0 {
		return report.Finding{}, nil
	}
	all, rulesErr := s.rules()
	network, nodeSubnets, err := s.nodeNetwork()
	if network.unfiltered() {
		return report.Foundf(report.Pass, "%s has port security off", network.Name), nil
	} else if err != nil {
		return report.Finding{}, err
	} else if rulesErr != nil {
		return report.Finding{}, rulesErr
	}
	chosen, _ := s.groups() // reading the rules has read them

	status := report.Warn
	var open, closed, fixes []string
	for _, flow := range flows {
		open = append(open, flow.String())
		for _, subnet := range nodeSubnets {
			for _, direction := range []string{"ingress", "egress"} {
				forPort := filter(all, func(r rule) bool { return r.Direction == direction && r.carries(flow, subnet) })
				if reaches(forPort, chosen, subnet) {
					continue
				}
				if !flow.Monitoring {
					status = report.Fail
				}
				closed = append(closed, describeClosed(flow, direction, subnet, forPort))
				fixes = append(fixes, fmt.Sprintf("openstack security group rule create --%s --protocol %s --dst-port %d --remote-ip %s %s",
					direction, flow.Protocol, flow.Port, subnet.CIDR, chosen[0].ID))
			}
		}
	}
	if len(closed) > 0 {
		return report.Foundf(status, "%s", strings.Join(closed, "; ")).Fixf("%s", strings.Join(fixes, " && ")), nil
	}
	return report.Foundf(report.Pass, "open between nodes: %s", strings.Join(open, ", ")), nil
}

func describeClosed(flow distro.Flow, direction string, subnet subnets.Subnet, forPort []rule) string {
	text := fmt.Sprintf("no %s rule for %s covers %s", direction, flow, subnet.CIDR)
	var others []string
	for _, r := range forPort {
		others = append(others, r.prefixes...)
		if r.RemoteGroupID != "" {
			others = append(others, "group "+r.RemoteGroupID)
		}
	}
	if len(others) > 0 {
		text += ", only " + strings.Join(others, " and ")
	}
	return text
}

var protocolNumbers = map[string]string{"tcp": "6", "udp": "17"}

// carries reports whether the rule is about a flow, whoever is at the other end.
func (r rule) carries(flow distro.Flow, subnet subnets.Subnet) bool {
	return r.EtherType == fmt.Sprintf("IPv%d", subnet.IPVersion) &&
		slices.Contains([]string{"", "any", flow.Protocol, protocolNumbers[flow.Protocol]}, strings.ToLower(r.Protocol)) &&
		(r.PortRangeMax == 0 || r.PortRangeMin <= flow.Port && flow.Port <= r.PortRangeMax)
}

// reaches reports whether the rules' remote ends include every node.
func reaches(all []rule, nodeGroups []groups.SecGroup, subnet subnets.Subnet) bool {
	var remotes []netip.Prefix
	for _, r := range all {
		anywhere := r.RemoteGroupID+r.RemoteIPPrefix+r.RemoteAddressGroupID == ""
		if anywhere || slices.ContainsFunc(nodeGroups, func(g groups.SecGroup) bool { return g.ID == r.RemoteGroupID }) {
			return true
		}
		for _, text := range r.prefixes {
			if prefix, err := netip.ParsePrefix(text); err == nil {
				remotes = append(remotes, prefix)
			}
		}
	}
	nodes, err := netip.ParsePrefix(subnet.CIDR)
	return err == nil && covers(remotes, nodes.Masked())
}

// covers reports whether the prefixes together hold every address of want.
func covers(prefixes []netip.Prefix, want netip.Prefix) bool {
	prefixes = filter(prefixes, want.Overlaps)
	if len(prefixes) == 0 {
		return false
	}
	if slices.ContainsFunc(prefixes, func(p netip.Prefix) bool { return p.Bits() <= want.Bits() }) {
		return true
	}
	bytes := want.Addr().AsSlice()
	bytes[want.Bits()/8] |= 0x80 >> (want.Bits() % 8)
	upper, _ := netip.AddrFromSlice(bytes)
	return covers(prefixes, netip.PrefixFrom(want.Addr(), want.Bits()+1)) && covers(prefixes, netip.PrefixFrom(upper, want.Bits()+1))
}
