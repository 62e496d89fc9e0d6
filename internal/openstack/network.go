package openstack

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/agents"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/routers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/subnets"

	"github.com/rkeboot/rkeboot/internal/report"
)

func checkNetwork(s *survey) (report.Finding, error) {
	network, err := s.network()
	if err != nil {
		return report.Finding{}, err
	}
	switch {
	case !network.AdminStateUp || network.Status != "ACTIVE":
		return report.Foundf(report.Fail, "%s is disabled or down", network.Name).Fixf("openstack network set --enable %s", network.ID), nil
	case network.External && !network.Shared && !s.isAdmin():
		return report.Foundf(report.Fail, "%s is an external network, to which only administrators can attach", network.Name).
			Fixf("pick a project network, and take floating addresses from this one"), nil
	}
	all, err := s.subnets()
	var ranges []string
	for _, subnet := range all {
		ranges = append(ranges, subnet.CIDR)
	}
	return report.Foundf(report.Pass, "%s has %s", network.Name, strings.Join(ranges, ", ")), err
}

// nodeNetwork returns what the checks after checkNetwork build on.
func (s *survey) nodeNetwork() (network, []subnets.Subnet, error) {
	all, err := given("network", s.subnets)
	network, _ := s.network() // reading the subnets has read it
	return network, all, err
}

// routerOwners are the owners of a router's ports: plain, distributed and highly available.
var routerOwners = []string{"network:router_interface", "network:router_interface_distributed", "network:ha_router_replicated_interface"}

func checkRouter(s *survey) (finding report.Finding, err error) {
	network, all, err := s.nodeNetwork()
	for _, subnet := range all {
		if finding, err = s.routeOut(network, subnet); err != nil || finding.Status != report.Pass {
			break
		}
	}
	return finding, err
}

func (s *survey) routeOut(network network, subnet subnets.Subnet) (report.Finding, error) {
	gateway := subnet.GatewayIP
	for _, route := range subnet.HostRoutes {
		if strings.HasSuffix(route.DestinationCIDR, "/0") {
			gateway = route.NextHop
		}
	}
	if gateway == "" {
		return report.Foundf(report.Fail, "%s has no gateway, and a node does not start without a default route", subnet.CIDR).
			Fixf("openstack subnet set --gateway ADDRESS %s", subnet.ID), nil
	}
	holders, err := list(s, s.neutron, with[ports.ListOptsBuilder](ports.List,
		ports.ListOpts{NetworkID: network.ID, FixedIPs: []ports.FixedIPOpts{{IPAddress: gateway}}}), ports.ExtractPorts)
	if err != nil {
		return report.Finding{}, err
	}
	addRouter := fmt.Sprintf("openstack router add subnet ROUTER %s", subnet.ID)
	switch {
	case len(holders) > 0 && slices.Contains(routerOwners, holders[0].DeviceOwner):
		return s.judgeRouter(holders[0].DeviceID)
	case len(holders) > 0:
		return report.Foundf(report.Unknown, "gateway %s is a port of %s, not of a router", gateway, cmp.Or(holders[0].DeviceOwner, "no device")), nil
	case network.External || network.Type == "flat":
		return report.Foundf(report.Pass, "%s is a provider network, routed outside Neutron by %s", network.Name, gateway), nil
	case network.Type == "vlan":
		return report.Foundf(report.Unknown, "no Neutron router holds %s; the VLAN may be routed outside", gateway).Fixf("if it is not: %s", addRouter), nil
	case network.ProjectID != s.token.Project.ID && !s.isAdmin():
		return report.Foundf(report.Unknown, "%s belongs to another project, whose routers are hidden", network.Name).Fixf(needsAdmin), nil
	}
	return report.Foundf(report.Fail, "no router holds %s, the gateway of %s", gateway, subnet.CIDR).Fixf("%s", addRouter), nil
}

func (s *survey) judgeRouter(id string) (report.Finding, error) {
	found, err := list(s, s.neutron, with[routers.ListOptsBuilder](routers.List, routers.ListOpts{ID: id}), routers.ExtractRouters)
	if err != nil {
		return report.Finding{}, err
	}
	if len(found) == 0 {
		return report.Foundf(report.Unknown, "router %s belongs to another project", id).Fixf(needsAdmin), nil
	}
	switch router := found[0]; {
	case !router.AdminStateUp || router.Status != "ACTIVE":
		return report.Foundf(report.Fail, "%s is disabled or down", router.Name).Fixf("openstack router set --enable %s", id), nil
	case router.GatewayInfo.NetworkID == "":
		return report.Foundf(report.Fail, "%s has no external gateway, so nodes reach neither Rancher nor a registry outside", router.Name).
			Fixf("openstack router set --external-gateway NETWORK %s", id), nil
	}
	return report.Foundf(report.Pass, "%s has an external gateway", found[0].Name), nil
}

func checkFloatingPool(s *survey) (report.Finding, error) {
	if s.spec.FloatingPool == "" {
		return report.Finding{}, nil
	}
	pool, err := s.readNetwork(s.spec.FloatingPool)
	if !pool.External {
		return report.Foundf(report.Fail, "%s is not an external network", pool.Name).Fixf("pick one from `openstack network list --external`"), err
	}
	return report.Foundf(report.Pass, "%s is an external network", pool.Name), err
}

func checkUserData(s *survey) (report.Finding, error) {
	if s.spec.ConfigDrive {
		return report.Foundf(report.Pass, "it arrives on a config drive"), nil
	}
	_, all, err := s.nodeNetwork()
	for _, subnet := range all {
		if subnet.EnableDHCP {
			continue
		}
		if image, err := s.image(); err == nil && image.Properties["img_config_drive"] == "mandatory" {
			return report.Foundf(report.Pass, "it arrives on the config drive that the image demands"), nil
		}
		return report.Foundf(report.Fail, "%s has no DHCP and there is no config drive, so a node gets neither address nor user-data", subnet.CIDR).
			Fixf("boot with a config drive, or: openstack subnet set --dhcp %s", subnet.ID), nil
	}
	return report.Foundf(report.Pass, "it arrives by DHCP and the metadata service"), err
}

func checkAgents(s *survey) (report.Finding, error) {
	all, err := list(s, s.neutron, with[agents.ListOptsBuilder](agents.List, agents.ListOpts{}), agents.ExtractAgents)
	if err != nil {
		return report.Finding{}, err
	}
	if len(all) == 0 { // what a member sees, in place of a refusal
		return report.Foundf(report.Unknown, "Neutron shows no agents to these credentials").Fixf(needsAdmin), nil
	}
	enabled := filter(all, func(agent agents.Agent) bool { return agent.AdminStateUp })
	var dead, restarts []string
	for _, agent := range filter(enabled, func(agent agents.Agent) bool { return !agent.Alive }) {
		dead, restarts = append(dead, agent.AgentType+" on "+agent.Host), append(restarts, agent.Binary+" on "+agent.Host)
	}
	switch {
	case len(dead) > 0:
		return report.Foundf(report.Fail, "dead: %s", strings.Join(dead, ", ")).
			Fixf("restart %s; delete the agent if its host is gone for good", strings.Join(restarts, ", ")), nil
	case len(enabled) < len(all):
		return report.Foundf(report.Warn, "%d of %d agents are disabled", len(all)-len(enabled), len(all)).Fixf("see `openstack network agent list`"), nil
	}
	return report.Foundf(report.Pass, "all %d agents are alive", len(all)), nil
}
