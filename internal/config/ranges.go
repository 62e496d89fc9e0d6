package config

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"

	"github.com/rkeboot/rkeboot/internal/distro"
)

// reviewRanges judges the pod and service ranges against each other and the file's addresses.
func (r *review) reviewRanges() {
	const podKey, serviceKey = "cluster-cidr", "service-cidr"
	effective := r.Settings.WithDefaults(distro.RKE2) // both have the same ranges
	pods, services := prefixes(effective[podKey]), prefixes(effective[serviceKey])
	for _, key := range []string{podKey, serviceKey} {
		if !r.reviewRange(key) {
			return // what follows would only repeat it
		}
	}
	for _, pod := range pods {
		if i := slices.IndexFunc(services, pod.Overlaps); i >= 0 {
			key := podKey
			if !r.has(key) {
				key = serviceKey
			}
			r.faultf(key, "the pod range %s overlaps the service range %s", pod, services[i])
		}
		r.reviewPodRangeSize(pod)
	}
	if r.has(podKey) && r.has(serviceKey) && len(pods) > 0 && len(services) > 0 && pods[0].Addr().Is4() != services[0].Addr().Is4() {
		r.faultf(serviceKey, "must begin with the same address family as cluster-cidr")
	}
	disabled := r.Settings["disable"]
	if slices.Contains(disabled, "coredns") || slices.Contains(disabled, "rke2-coredns") {
		return
	}
	for _, text := range effective["cluster-dns"] {
		address, err := netip.ParseAddr(text)
		switch {
		case err != nil, slices.ContainsFunc(services, func(p netip.Prefix) bool { return p.Contains(address) }):
		case !r.has("cluster-dns"):
			r.faultf(serviceKey, "is too small to hold cluster DNS at %s", address)
		case r.has(serviceKey) || address.Is4():
			r.faultf("cluster-dns", "%s is outside the service range %s", address, services)
		}
	}
}

// reviewRange reports whether key, if set, holds one range or a dual-stack pair.
func (r *review) reviewRange(key string) bool {
	ranges := prefixes(r.Settings[key])
	if r.has(key) && len(ranges) == 0 {
		return false
	}
	if len(ranges) > 2 || len(ranges) == 2 && ranges[0].Addr().Is4() == ranges[1].Addr().Is4() {
		r.faultf(key, "must be one range, or one IPv4 and one IPv6 range")
		return false
	}
	for _, owner := range []string{"node-ip", "node-external-ip", "advertise-address", "server"} {
		for _, text := range r.Settings[owner] {
			if u, err := parseURL(text, "https"); err == nil {
				text = u.Hostname()
			}
			address, _ := netip.ParseAddr(text) // a name is in no range
			if i := slices.IndexFunc(ranges, func(p netip.Prefix) bool { return p.Contains(address) }); i >= 0 {
				r.faultf(key, "%s holds %s, the address in %s; choose a range that no host network uses", ranges[i], address, owner)
			}
		}
	}
	return true
}

// reviewPodRangeSize applies kube-controller-manager's rules for cutting a range into one per node.
func (r *review) reviewPodRangeSize(pods netip.Prefix) {
	flag := func(name string) string {
		return cmp.Or(r.Settings.Argument("kube-controller-manager-arg", name), r.Settings.Argument("kube-controller-arg", name))
	}
	family, usual := "-ipv4", "24"
	if pods.Addr().Is6() {
		family, usual = "-ipv6", "64"
	}
	perNode, err := strconv.Atoi(cmp.Or(flag("node-cidr-mask-size"+family), flag("node-cidr-mask-size"), usual))
	switch {
	case err != nil, flag("allocate-node-cidrs") == "false":
	case pods.Bits() > perNode:
		r.faultf("cluster-cidr", "%s is too small: each node takes a /%d of it", pods, perNode)
	case pods.Addr().Is6() && perNode-pods.Bits() > 16:
		r.faultf("cluster-cidr", "%s is too large: Kubernetes cuts at most a /%d into ranges of /%d", pods, perNode-16, perNode)
	}
}

// reviewServiceRangeSize applies the limit that kube-apiserver had before 1.33.
func (r *review) reviewServiceRangeSize(v distro.Version) {
	for _, services := range prefixes(r.Settings["service-cidr"]) {
		if widest := services.Addr().BitLen() - 20; !v.IsZero() && v.Minor < 33 && services.Bits() < widest {
			r.faultf("service-cidr", "%s is too large: %s takes at most a /%d", services, v, widest)
		}
	}
}
