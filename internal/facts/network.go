package facts

import (
	"cmp"
	"errors"
	"net"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
)

// Link is a network interface.
type Link struct {
	Name      string
	MTU       int
	Addresses []netip.Prefix
}

// Route is an entry of the main routing table that leads out of an interface.
type Route struct {
	To   netip.Prefix // invalid for a default route
	Link string
	MTU  int // 0 for the link's own
}

// Network is the host's interfaces and routes.
type Network struct {
	Links  []Link
	Routes []Route // IPv4 first, then by metric
}

// ReadNetwork asks the kernel three times, however many interfaces pods have added.
func ReadNetwork() (Network, error) {
	const anyFamily = 0
	interfaces, linkErr := net.Interfaces()
	addresses, addressErr := netlink.AddrList(nil, anyFamily)
	routes, routeErr := netlink.RouteList(nil, anyFamily)

	var n Network
	own := map[int][]netip.Prefix{}
	for _, address := range addresses {
		own[address.LinkIndex] = append(own[address.LinkIndex], prefixOf(address.IPNet))
	}
	leadsOut := map[int]string{}
	for _, link := range interfaces {
		n.Links = append(n.Links, Link{link.Name, link.MTU, own[link.Index]})
		if link.Flags&net.FlagLoopback == 0 {
			leadsOut[link.Index] = link.Name
		}
	}
	slices.SortStableFunc(routes, func(a, b netlink.Route) int {
		return cmp.Or(cmp.Compare(a.Family, b.Family), cmp.Compare(a.Priority, b.Priority))
	})
	for _, route := range routes {
		if len(route.MultiPath) > 0 {
			route.LinkIndex = route.MultiPath[0].LinkIndex
		}
		if name, ok := leadsOut[route.LinkIndex]; ok {
			n.Routes = append(n.Routes, Route{prefixOf(route.Dst), name, route.MTU})
		}
	}
	return n, errors.Join(linkErr, addressErr, routeErr)
}

func prefixOf(addresses *net.IPNet) netip.Prefix {
	prefix, _ := netip.ParsePrefix(addresses.String())
	if prefix.Bits() == 0 {
		return netip.Prefix{}
	}
	return prefix
}

// Uplink returns the interface of the default route, with that route's MTU.
func (n Network) Uplink() (Link, bool) {
	for _, route := range n.Routes {
		if link, ok := n.Named(route.Link); ok && !route.To.IsValid() {
			link.MTU = cmp.Or(route.MTU, link.MTU)
			return link, true
		}
	}
	return Link{}, false
}

// Named returns an interface.
func (n Network) Named(name string) (Link, bool) {
	return n.find(func(link Link) bool { return link.Name == name })
}

// Holding returns the interface that has an address.
func (n Network) Holding(address string) (Link, bool) {
	ip, _ := netip.ParseAddr(address)
	return n.find(func(link Link) bool {
		return slices.ContainsFunc(link.Addresses, func(own netip.Prefix) bool { return own.Addr() == ip })
	})
}

func (n Network) find(match func(Link) bool) (Link, bool) {
	if i := slices.IndexFunc(n.Links, match); i >= 0 {
		return n.Links[i], true
	}
	return Link{}, false
}

// Address returns the address that upstream would take from the interface, or "".
func (l Link) Address() string {
	for _, own := range l.Addresses {
		if own.Addr().IsGlobalUnicast() {
			return own.Addr().String()
		}
	}
	return ""
}

// Subnets returns the networks on which a node meets its peers: those of
// nodeIPs, or without any that of the address which upstream would take.
// Addresses that the CNI or a virtual IP adds later do not change the answer.
func (n Network) Subnets(nodeIPs []string) (subnets []string) {
	if uplink, _ := n.Uplink(); len(nodeIPs) == 0 {
		nodeIPs = []string{uplink.Address()}
	}
	for _, link := range n.Links {
		for _, own := range link.Addresses {
			if slices.Contains(nodeIPs, own.Addr().String()) {
				subnets = append(subnets, own.Masked().String())
			}
		}
	}
	return subnets
}
