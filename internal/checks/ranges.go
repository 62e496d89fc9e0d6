package checks

import (
	"context"
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
	"strings"

	"github.com/rkeboot/rkeboot/internal/config"
	"github.com/rkeboot/rkeboot/internal/report"
)

// clusterLink matches the interfaces that a node itself puts into the cluster's ranges.
var clusterLink = regexp.MustCompile(`^(cni0|flannel|cali|tunl|vxlan(-v6)?\.calico|wireguard\.cali|wg-v6\.cali|cilium_|lxc|kube-ipvs|nodelocaldns|kube-bridge)`)

var ipv6Ranges = config.Settings{"cluster-cidr": {"fd00:42::/56"}, "service-cidr": {"fd00:43::/112"}}

// withDefaults is the settings as a server takes them: its default ranges are of its address's family.
func (s *Subject) withDefaults() config.Settings {
	settings := s.After.Settings
	if address, _ := s.nodeAddress(); strings.Contains(address, ":") {
		settings = ipv6Ranges.Overlay(settings)
	}
	return settings.WithDefaults(s.Layout().Distro)
}

func ownRanges(_ context.Context, s *Subject) report.Finding {
	return s.judgeRanges(s.withDefaults(), "choose another %s; it cannot change once the cluster exists")
}

func clusterRanges(_ context.Context, s *Subject) report.Finding {
	return s.judgeRanges(s.join.settings, "move this host's network out of the cluster's %s")
}

// claim is a range that the host uses.
type claim struct {
	addresses netip.Prefix
	what      string
}

func (s *Subject) judgeRanges(settings config.Settings, fix string) report.Finding {
	claims, err := s.claims()
	if err != nil {
		return unknown(err)
	}
	keys := []string{"cluster-cidr", "service-cidr"}
	finding := passf("%s", strings.Join(append(settings.List(keys[0]), settings.List(keys[1])...), ", "))
	for _, key := range keys {
		for _, text := range settings.List(key) {
			cluster, _ := netip.ParsePrefix(text)
			for _, c := range claims {
				switch {
				case !cluster.Overlaps(c.addresses):
				case c.addresses.Bits() >= cluster.Bits():
					return failf("%s %s takes in %s", key, cluster, c.what).Fixf(fix, key)
				default: // the narrower route wins, which harms only if something lives there
					finding = warnf("%s %s hides part of %s", key, cluster, c.what).Fixf("if hosts live there, "+fix, key)
				}
			}
		}
	}
	return finding
}

func (s *Subject) claims() (claims []claim, err error) {
	single := func(ip netip.Addr, what string) {
		claims = append(claims, claim{netip.PrefixFrom(ip, ip.BitLen()), fmt.Sprintf(what, ip)})
	}
	network, err := s.network()
	for _, link := range network.Links {
		for _, own := range link.Addresses {
			if !clusterLink.MatchString(link.Name) {
				single(own.Addr(), "this host's address %s")
			}
		}
	}
	if server, err := url.Parse(s.setting("server")); err == nil {
		if ip, err := netip.ParseAddr(server.Hostname()); err == nil {
			single(ip, "the server's address %s")
		}
	}
	// Once a node has run, routes into the ranges and a resolver in them may be its own.
	if s.Before.Joined() || s.Unit().Running() || s.mode == watching {
		return claims, err
	}
	for _, server := range s.podNameServers() {
		single(server, "the name server %s")
	}
	for _, route := range network.Routes {
		if !clusterLink.MatchString(route.Link) {
			claims = append(claims, claim{route.To, fmt.Sprintf("the route to %s on %s", route.To, route.Link)})
		}
	}
	return claims, err
}
