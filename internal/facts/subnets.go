package facts

import (
	"net"
	"net/netip"
	"slices"

	"github.com/prometheus/procfs"
)

// NodeSubnets returns the networks on which the node meets its peers: those
// of nodeIPs, or without any the IPv4 ones of the default route's interface.
// Addresses that the CNI or a virtual IP adds later do not change the answer.
func (h *Host) NodeSubnets(nodeIPs []string) (subnets []string) {
	proc, _ := procfs.NewDefaultFS()
	routes, _ := proc.NetRoute()
	interfaces, _ := net.Interfaces()
	for _, link := range interfaces {
		isDefault := slices.ContainsFunc(routes, func(r procfs.NetRouteLine) bool { return r.Iface == link.Name && r.Mask == 0 })
		addresses, _ := link.Addrs()
		for _, address := range addresses {
			prefix, err := netip.ParsePrefix(address.String())
			if err != nil || prefix.IsSingleIP() {
				continue
			}
			if slices.Contains(nodeIPs, prefix.Addr().String()) || len(nodeIPs) == 0 && isDefault && prefix.Addr().Is4() {
				subnets = append(subnets, prefix.Masked().String())
			}
		}
	}
	return subnets
}
