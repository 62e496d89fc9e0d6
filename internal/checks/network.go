package checks

import (
	"cmp"
	"context"
	"net/netip"
	"net/url"
	"os"
	"regexp"
	"slices"

	"golang.org/x/net/http/httpproxy"

	"github.com/rkeboot/rkeboot/internal/facts"
	"github.com/rkeboot/rkeboot/internal/report"
)

const (
	vxlanOverhead = 50
	ipv6MinMTU    = 1280
	// canalMTU is what RKE2's Canal gives every pod, whatever the host's interface takes.
	canalMTU = 1450
)

func defaultRoute(_ context.Context, s *Subject) report.Finding {
	network, err := s.network()
	uplink, ok := network.Uplink()
	switch {
	case err != nil:
		return unknown(err)
	case !ok:
		return report.Foundf(settling, "the host has no default route").
			Fixf("add one, which need not lead anywhere: `ip route add default dev INTERFACE metric 1000`")
	case uplink.Address() == "" && s.setting("node-ip") == "":
		return report.Foundf(settling, "the default route is on %s, which has no address for the node", uplink.Name).Fixf("set node-ip")
	}
	return passf("on %s", uplink.Name)
}

// nodeAddress is the one that the node will register with, and its interface.
func (s *Subject) nodeAddress() (string, facts.Link) {
	network, _ := s.network() // default-route reports the error
	if address := cmp.Or(s.settings("node-ip")...); address != "" {
		link, _ := network.Holding(address)
		return address, link
	}
	link, _ := network.Uplink()
	return link.Address(), link
}

func nodeIP(_ context.Context, s *Subject) report.Finding {
	network, err := s.network()
	if err != nil {
		return unknown(err)
	} else if s.setting("vpn-auth") != "" || s.setting("vpn-auth-file") != "" {
		return passf("the VPN will bring the node's address")
	}
	for _, key := range []string{"node-ip", "bind-address"} {
		for _, address := range s.settings(key) {
			ip, _ := netip.ParseAddr(address)
			if _, ok := network.Holding(address); !ok && !ip.IsUnspecified() && !ip.IsLoopback() {
				return report.Foundf(settling, "%s %s is on no interface of this host", key, address).
					Fixf("correct it; a floating or NAT address belongs in node-external-ip")
			}
		}
	}
	if name := s.setting("flannel-iface"); name != "" {
		if _, ok := network.Named(name); !ok {
			return report.Foundf(settling, "flannel-iface %s is not an interface of this host", name).Fixf("see `ip link` for their names")
		}
	}
	address, link := s.nodeAddress()
	return passf("%s on %s", cmp.Or(address, "no address"), cmp.Or(link.Name, "any interface"))
}

var nameServerLine = regexp.MustCompile(`(?m)^\s*nameserver\s+([^\s%]+)`)

func (s *Subject) nameServersIn(name string) (servers []netip.Addr) {
	for _, match := range nameServerLine.FindAllStringSubmatch(string(s.After.Files.Read(name).Data), -1) {
		if server, err := netip.ParseAddr(match[1]); err == nil {
			servers = append(servers, server)
		}
	}
	return servers
}

// podNameServers looks where upstream does, which passes over a whole file for
// one address that a pod could not reach.
func (s *Subject) podNameServers() []netip.Addr {
	if name := s.setting("resolv-conf"); name != "" {
		return slices.DeleteFunc(s.nameServersIn(name), netip.Addr.IsLoopback)
	}
	for _, name := range []string{"/etc/resolv.conf", "/run/systemd/resolve/resolv.conf"} {
		if servers := s.nameServersIn(name); len(servers) > 0 && !slices.ContainsFunc(servers, netip.Addr.IsLoopback) {
			return servers
		}
	}
	return nil
}

func nameServers(_ context.Context, s *Subject) report.Finding {
	if servers := s.podNameServers(); len(servers) > 0 {
		return passf("%s", servers[0])
	}
	return warnf("the host names no name server, or one on its loopback, so pods will be sent to a public one").
		Fixf("name only others in /etc/resolv.conf, or set resolv-conf")
}

func mtu(_ context.Context, s *Subject) report.Finding {
	_, link := s.nodeAddress()
	switch room := link.MTU - vxlanOverhead; {
	case link.Name == "":
		return report.Foundf(report.Unknown, "the node has no interface yet")
	case room < ipv6MinMTU:
		return warnf("%s has MTU %d, which leaves pods %d", link.Name, link.MTU, room).Fixf("raise it to %d or more", ipv6MinMTU+vxlanOverhead)
	case s.cni() == "canal" && room < canalMTU && !s.manifestsHold("vethuMTU"):
		return warnf("%s has MTU %d, and Canal gives pods %d, so their large packets vanish", link.Name, link.MTU, canalMTU).
			Fixf("set calico.vethuMTU to %d in a HelmChartConfig for rke2-canal, under manifests", room)
	}
	return passf("%d on %s", link.MTU, link.Name)
}

func proxy(_ context.Context, s *Subject) report.Finding {
	env := s.After.Env
	rules := httpproxy.Config{HTTPSProxy: cmp.Or(env["HTTPS_PROXY"], env["https_proxy"]), NoProxy: cmp.Or(env["NO_PROXY"], env["no_proxy"])}
	if rules.HTTPSProxy == "" {
		offline := len(s.File.Artifact.Source) > 0 || s.hasRegistry() || env["CONTAINERD_HTTPS_PROXY"] != ""
		if cmp.Or(os.Getenv("HTTPS_PROXY"), os.Getenv("https_proxy")) != "" && !offline {
			return warnf("rkeboot has a proxy in its environment, but the unit, which pulls the images, gets none").Fixf("set proxy.https")
		}
		return passf("the unit has none")
	}
	own, _ := s.nodeAddress()
	peers := []string{own}
	if server, err := url.Parse(s.setting("server")); err == nil {
		peers = slices.Insert(peers, 0, server.Hostname())
	}
	for _, peer := range peers {
		if via, _ := rules.ProxyFunc()(&url.URL{Scheme: "https", Host: hostPort(peer, 443)}); peer != "" && via != nil {
			return failf("%s would send its traffic for %s to the proxy %s", s.Layout().Unit(), peer, via.Host).
				Fixf("add the nodes' network to proxy.no-proxy, or to the unit's NO_PROXY")
		}
	}
	return passf("cluster traffic goes past it")
}
