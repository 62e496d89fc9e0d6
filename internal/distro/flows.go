package distro

import (
	"fmt"
	"slices"
	"strings"
)

// Flow is traffic that the nodes of a cluster send each other.
type Flow struct {
	Protocol string // tcp or udp
	Port     int
	Purpose  string
	// Monitoring says that upstream lists the port, but the cluster forms without it.
	Monitoring bool
}

func (f Flow) String() string {
	return fmt.Sprintf("%s %d (%s)", strings.ToUpper(f.Protocol), f.Port, f.Purpose)
}

var (
	linuxVXLAN = Flow{"udp", 8472, "VXLAN", false}
	ianaVXLAN  = Flow{"udp", 4789, "VXLAN", false}

	cniFlows = map[string][]Flow{
		"canal":  {linuxVXLAN, {"tcp", 9099, "Canal health", true}},
		"cilium": {linuxVXLAN, {"tcp", 4240, "Cilium health", true}},
		"calico": {ianaVXLAN, {"tcp", 179, "BGP", false}, {"tcp", 5473, "Typha", false}},
		"none":   nil,
	}
	flannelFlows = map[*Distro][]Flow{RKE2: {ianaVXLAN}, K3s: {linuxVXLAN}}
)

// Flows is all that the nodes of a cluster send each other.
type Flows struct {
	Cluster []Flow
	CNI     []Flow
}

// Flows lists what a cluster with the given network plugin needs between its
// nodes; false if the plugin is not known.
func (d *Distro) Flows(cni string) (Flows, bool) {
	plugin, known := cniFlows[cni]
	if cni == "flannel" {
		plugin, known = flannelFlows[d], true
	}
	flows := slices.CompactFunc([]Flow{
		{"tcp", APIPort, "Kubernetes API", false},
		{"tcp", d.SupervisorPort, "supervisor", false},
		{"tcp", 10250, "kubelet", false},
		{"tcp", 2379, "etcd clients", false},
		{"tcp", 2380, "etcd peers", false},
		{"tcp", 2381, "etcd metrics", true},
	}, func(a, b Flow) bool { return a.Port == b.Port })
	return Flows{Cluster: flows, CNI: plugin}, known
}
