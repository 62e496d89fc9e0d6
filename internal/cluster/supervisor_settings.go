package cluster

import (
	"context"
	"net"
	"strconv"

	"github.com/rkeboot/rkeboot/internal/config"
	"github.com/rkeboot/rkeboot/internal/distro"
)

// ServiceLBOff is the name under which [Supervisor.Settings] says that the
// cluster has no ServiceLB. The distributions switch it by different keys.
const ServiceLBOff = "disable-service-lb"

// supervisorConfig is the part of a supervisor's configuration that bears on a
// joining node. An older release lacks some of it.
type supervisorConfig struct {
	ClusterIPRanges, ServiceIPRanges []net.IPNet
	ClusterDNSs                      []string

	ClusterDomain, EgressSelectorMode, EncryptProvider, FlannelBackend, SystemDefaultRegistry string

	DisableCCM, DisableHelmController, DisableNPC, DisableServiceLB *bool
	EmbeddedRegistry, EncryptSecrets, SupervisorMetrics             *bool
	FlannelExternalIP, FlannelIPv6Masq                              *bool
}

// Settings returns what the server says of the cluster, under upstream's keys.
// It is the first thing that an agent asks for, so it also proves the token.
func (s *Supervisor) Settings(ctx context.Context, token distro.Token) (config.Settings, error) {
	var c supervisorConfig
	if err := s.decode(ctx, s.prefix+"/config", asUser("node", token), &c); err != nil {
		return nil, err
	}
	settings := config.Settings{}
	add := func(key, value string) {
		if value != "" {
			settings[key] = append(settings[key], value)
		}
	}
	for key, ranges := range map[string][]net.IPNet{"cluster-cidr": c.ClusterIPRanges, "service-cidr": c.ServiceIPRanges} {
		for _, addresses := range ranges {
			add(key, addresses.String())
		}
	}
	for _, address := range c.ClusterDNSs {
		add("cluster-dns", address)
	}
	add("cluster-domain", c.ClusterDomain)
	add("egress-selector-mode", c.EgressSelectorMode)
	add("secrets-encryption-provider", c.EncryptProvider)
	add("flannel-backend", c.FlannelBackend)
	add("system-default-registry", c.SystemDefaultRegistry)
	for key, on := range map[string]*bool{
		"disable-cloud-controller": c.DisableCCM,
		"disable-helm-controller":  c.DisableHelmController,
		"disable-network-policy":   c.DisableNPC,
		ServiceLBOff:               c.DisableServiceLB,
		"embedded-registry":        c.EmbeddedRegistry,
		"secrets-encryption":       c.EncryptSecrets,
		"supervisor-metrics":       c.SupervisorMetrics,
		"flannel-external-ip":      c.FlannelExternalIP,
		"flannel-ipv6-masq":        c.FlannelIPv6Masq,
	} {
		if on != nil {
			add(key, strconv.FormatBool(*on))
		}
	}
	return settings, nil
}
