package facts

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/prometheus/procfs"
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

// Listener is a TCP socket that waits for connections.
type Listener struct {
	IP    net.IP
	Port  int
	inode uint64
}

// Listeners returns the host's listening TCP sockets.
func (h *Host) Listeners() (listeners []Listener, err error) {
	proc, err := procfs.NewFS(h.Root.Path("/proc"))
	if err != nil {
		return nil, err
	}
	v4, err := proc.NetTCP() //nolint:staticcheck // its successor needs a module that trimmed kernels lack
	v6, _ := proc.NetTCP6()  //nolint:staticcheck // likewise; absent where IPv6 is off
	for _, socket := range slices.Concat(v4, v6) {
		if listening := uint64(10); socket.St == listening {
			listeners = append(listeners, Listener{socket.LocalAddr, int(socket.LocalPort), socket.Inode})
		}
	}
	return listeners, err
}

// Owner names the process that holds a listener, as far as this user can see.
func (h *Host) Owner(listener Listener) string {
	descriptors, _ := filepath.Glob(h.Root.Path("/proc") + "/[0-9]*/fd/*")
	for _, descriptor := range descriptors {
		if target, _ := os.Readlink(descriptor); target == fmt.Sprintf("socket:[%d]", listener.inode) {
			process := filepath.Dir(filepath.Dir(descriptor))
			name, _ := os.ReadFile(filepath.Join(process, "comm"))
			return fmt.Sprintf("%s (pid %s)", strings.TrimSpace(string(name)), filepath.Base(process))
		}
	}
	return "another program"
}
