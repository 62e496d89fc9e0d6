//go:build linux

package bed

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"sync/atomic"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
)

// HostIP is the test's own address on every Network, and the gateway that leads nowhere.
const HostIP = "10.0.0.1"

// Network is a bridge in a namespace of its own. Its machines are 10.0.0.11, 10.0.0.12 and so on.
type Network struct {
	t        T
	ns       netns.NsHandle
	bridge   *netlink.Bridge
	machines atomic.Int32
	defaults []Option
}

// NewNetwork makes a network that lasts as long as the test. Each of its machines gets the options.
func NewNetwork(t T, defaults ...Option) *Network {
	t.Helper()
	_, err := scratch()
	check(t, err)
	n := &Network{t: t, ns: newNamespace(t), defaults: defaults}
	n.bridge = &netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: "bridge", HardwareAddr: net.HardwareAddr{2, 0, 0, 0, 0, 1}}}
	check(t, inside(n.ns, func() error {
		return errors.Join(
			netlink.LinkAdd(n.bridge),
			bringUp("bridge", HostIP),
			// A router with no routes says "unreachable" at once, which spares tests the timeouts.
			os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0),
			os.WriteFile("/proc/sys/net/ipv4/icmp_ratemask", []byte("0"), 0))
	}))
	return n
}

// plug makes a machine's namespace, with eth0 on the bridge and a default route.
func (n *Network) plug() (ns netns.NsHandle, ip string) {
	n.t.Helper()
	number := 10 + n.machines.Add(1)
	ns, ip = newNamespace(n.t), fmt.Sprintf("10.0.0.%d", number)
	check(n.t, inside(n.ns, func() error {
		port := netlink.NewLinkAttrs()
		port.Name, port.MasterIndex, port.Flags = fmt.Sprintf("port%d", number), n.bridge.Index, net.FlagUp
		veth := netlink.NewVeth(port)
		veth.PeerName, veth.PeerNamespace = "eth0", netlink.NsFd(ns)
		return netlink.LinkAdd(veth)
	}))
	check(n.t, inside(ns, func() error {
		return errors.Join(bringUp("eth0", ip), netlink.RouteAdd(&netlink.Route{Gw: net.ParseIP(HostIP)}))
	}))
	return ns, ip
}

// DialContext connects from the test's process to an IP address on the network.
func (n *Network) DialContext(ctx context.Context, network, address string) (conn net.Conn, err error) {
	err = inside(n.ns, func() error {
		conn, err = new(net.Dialer).DialContext(ctx, network, address)
		return err
	})
	return conn, err
}

func bringUp(name, ip string) error {
	link, err := netlink.LinkByName(name)
	if err != nil {
		return err
	}
	return errors.Join(
		netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: "lo"}}),
		netlink.AddrAdd(link, &netlink.Addr{IPNet: &net.IPNet{IP: net.ParseIP(ip), Mask: net.CIDRMask(24, 32)}}),
		netlink.LinkSetUp(link))
}

// newNamespace makes a network namespace without a name, which therefore cannot be left behind.
func newNamespace(t T) (ns netns.NsHandle) {
	t.Helper()
	check(t, onBorrowedThread(func() (err error) {
		ns, err = netns.New()
		return err
	}))
	t.Cleanup(func() { check(t, ns.Close()) })
	return ns
}

// inside runs do in a network namespace. Sockets and processes that it makes stay there.
func inside(ns netns.NsHandle, do func() error) error {
	return onBorrowedThread(func() error {
		if err := netns.Set(ns); err != nil {
			return err
		}
		return do()
	})
}

func onBorrowedThread(do func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	home, err := netns.Get()
	if err != nil {
		return err
	}
	defer home.Close()
	return errors.Join(do(), netns.Set(home))
}
