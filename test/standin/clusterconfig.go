package main

import (
	"cmp"
	"net"
	"reflect"
	"slices"
)

// criticalConfig is what all servers must share, under upstream's field names.
type criticalConfig struct {
	ClusterDNSs           []net.IP     `flag:"cluster-dns"`
	ClusterIPRanges       []*net.IPNet `flag:"cluster-cidr"`
	ClusterDNS            net.IP       `flag:"cluster-dns"`
	ClusterDomain         string       `flag:"cluster-domain"`
	ClusterIPRange        *net.IPNet   `flag:"cluster-cidr"`
	DisableCCM            bool         `flag:"disable-cloud-controller"`
	DisableHelmController bool         `flag:"disable-helm-controller"`
	DisableNPC            bool         `flag:"disable-network-policy"`
	DisableServiceLB      bool         `flag:"disable-service-lb"`
	EncryptSecrets        bool         `flag:"secrets-encryption"`
	EncryptProvider       string       `flag:"secrets-encryption-provider"`
	EmbeddedRegistry      bool         `flag:"embedded-registry"`
	FlannelBackend        string       `flag:"flannel-backend"`
	FlannelIPv6Masq       bool         `flag:"flannel-ipv6-masq"`
	FlannelExternalIP     bool         `flag:"flannel-external-ip"`
	EgressSelectorMode    string       `flag:"egress-selector-mode"`
	ServiceIPRange        *net.IPNet   `flag:"service-cidr"`
	ServiceIPRanges       []*net.IPNet `flag:"service-cidr"`
	SupervisorMetrics     bool         `flag:"supervisor-metrics"`
}

// clusterConfig is the answer to /v1-PROGRAM/config. Upstream's outer DisableServiceLB
// hides the critical one in JSON, so the one field here serves for both.
type clusterConfig struct {
	criticalConfig
	HTTPSPort, SupervisorPort int
	DataDir                   string
	DisableKubeProxy          bool
	ClusterInit               bool
	JoinURL                   string
	SystemDefaultRegistry     string
	ServerNodeName            string
	SANs                      []string
	PrivateIP                 string
}

func (n *node) clusterConfig() clusterConfig {
	c := n.config
	pods, services := parseRanges(c, "cluster-cidr", "10.42.0.0/16"), parseRanges(c, "service-cidr", "10.43.0.0/16")
	var dns []net.IP
	for _, address := range c.list("cluster-dns") {
		dns = append(dns, net.ParseIP(address))
	}
	if dns == nil {
		for _, r := range services {
			ip := slices.Clone(r.IP)
			ip[len(ip)-1] += 10
			dns = append(dns, ip)
		}
	}
	config := clusterConfig{
		criticalConfig: criticalConfig{
			ClusterDNSs: dns, ClusterDNS: dns[0], ClusterDomain: cmp.Or(c.get("cluster-domain"), "cluster.local"),
			ClusterIPRanges: pods, ClusterIPRange: pods[0], ServiceIPRanges: services, ServiceIPRange: services[0],
			DisableCCM:            c.is("disable-cloud-controller"),
			DisableHelmController: c.is("disable-helm-controller"),
			DisableNPC:            c.is("disable-network-policy"),
			DisableServiceLB:      slices.Contains(c.list("disable"), "servicelb"),
			EncryptSecrets:        c.is("secrets-encryption"),
			EncryptProvider:       cmp.Or(c.get("secrets-encryption-provider"), "aescbc"),
			EmbeddedRegistry:      c.is("embedded-registry"),
			FlannelBackend:        cmp.Or(c.get("flannel-backend"), "vxlan"),
			FlannelIPv6Masq:       c.is("flannel-ipv6-masq"),
			FlannelExternalIP:     c.is("flannel-external-ip"),
			EgressSelectorMode:    cmp.Or(c.get("egress-selector-mode"), "agent"),
			SupervisorMetrics:     c.is("supervisor-metrics"),
		},
		HTTPSPort: 6443, SupervisorPort: 6443, DataDir: n.data("server"), DisableKubeProxy: c.is("disable-kube-proxy"),
		ClusterInit: c.is("cluster-init"), JoinURL: c.get("server"), SystemDefaultRegistry: c.get("system-default-registry"),
		ServerNodeName: n.name, PrivateIP: n.ip,
		SANs: slices.Concat(c.list("tls-san"), c.list("node-external-ip"), []string{n.ip, n.name}),
	}
	if n.isRKE2() {
		config.SupervisorPort, config.ClusterInit = 9345, true
		config.FlannelBackend, config.DisableNPC, config.DisableServiceLB = "none", true, !c.is("enable-servicelb")
		config.EncryptSecrets = c.get("secrets-encryption") == "" || config.EncryptSecrets
	}
	return config
}

func parseRanges(c settings, key, fallback string) (ranges []*net.IPNet) {
	for _, value := range c.list(key, fallback) {
		_, parsed, err := net.ParseCIDR(value)
		if err != nil {
			fatalf("invalid %s %s: %v", key, value, err)
		}
		ranges = append(ranges, parsed)
	}
	return ranges
}

// mismatches lists the flags in which two servers differ.
func (c criticalConfig) mismatches(other criticalConfig) (flags []string) {
	for field, own := range reflect.ValueOf(c).Fields() {
		if string(encode(own.Interface())) != string(encode(reflect.ValueOf(other).FieldByIndex(field.Index).Interface())) {
			flags = append(flags, field.Tag.Get("flag"))
		}
	}
	return flags
}
