package cilium

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/cilium/ebpf"
	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/rkeboot/rkeboot/internal/host"
)

// ownDevice takes in the pods' ends, and leaves out LXC's own lxcbr0.
var ownDevice = regexp.MustCompile(`^(cilium_.+|lxc_health|lxc[0-9a-f]{12})$`)

// proxyTables are the routing tables that steer packets to and from Cilium's proxy.
var proxyTables = []int{2004, 2005}

func devices() ([]Leftover, error) {
	links, err := netlink.LinkList()
	var found []Leftover
	for _, device := range links {
		if name := device.Attrs().Name; ownDevice.MatchString(name) {
			found = append(found, Leftover{Device, name, func(context.Context) error { return host.DeleteLink(device) }})
		}
	}
	return found, err
}

// devicePrograms finds the tc filters and XDP programs on the host's own
// devices. Those attached through links end with their pins.
func devicePrograms() ([]Leftover, error) {
	links, err := netlink.LinkList()
	errs := []error{err}
	var found []Leftover
	for _, device := range links {
		attrs := device.Attrs()
		if ownDevice.MatchString(attrs.Name) {
			continue
		}
		for _, hook := range []uint32{netlink.HANDLE_MIN_INGRESS, netlink.HANDLE_MIN_EGRESS} {
			filters, err := netlink.FilterList(device, hook)
			errs = append(errs, err)
			for _, filter := range filters {
				if bpf, ok := filter.(*netlink.BpfFilter); ok && strings.HasPrefix(bpf.Name, "cil_") {
					found = append(found, Leftover{DeviceProgram, bpf.Name + " on " + attrs.Name, func(context.Context) error {
						return host.IgnoreAbsent(netlink.FilterDel(bpf))
					}})
				}
			}
		}
		if attrs.Xdp != nil && attrs.Xdp.Attached {
			name, err := programName(ebpf.ProgramID(attrs.Xdp.ProgId))
			errs = append(errs, err)
			if strings.HasPrefix(name, "cil_") {
				found = append(found, Leftover{DeviceProgram, name + " on " + attrs.Name, func(context.Context) error { return detachXDP(device) }})
			}
		}
	}
	return found, errors.Join(errs...)
}

func detachXDP(device netlink.Link) error {
	mode := unix.XDP_FLAGS_DRV_MODE
	if device.Attrs().Xdp.AttachMode == nl.XDP_ATTACHED_SKB {
		mode = unix.XDP_FLAGS_SKB_MODE
	}
	if err := netlink.LinkSetXdpFdWithFlags(device, -1, mode); !errors.Is(err, unix.EBUSY) { // busy: a link holds it
		return err
	}
	return nil
}

func routingRules() ([]Leftover, error) {
	var found []Leftover
	for _, family := range []int{netlink.FAMILY_V4, netlink.FAMILY_V6} {
		rules, err := netlink.RuleList(family)
		if err != nil && !errors.Is(err, unix.EOPNOTSUPP) && !errors.Is(err, unix.EAFNOSUPPORT) {
			return found, err
		}
		for _, rule := range rules {
			const magicMask = 0xf00 // the bits of a packet's mark that are Cilium's
			if slices.Contains(proxyTables, rule.Table) && rule.Mask != nil && *rule.Mask == magicMask {
				found = append(found, Leftover{RoutingRule, fmt.Sprintf("fwmark %#x lookup %d", rule.Mark, rule.Table), func(context.Context) error {
					return deleteRule(family, rule)
				}})
			}
		}
	}
	return found, nil
}

// deleteRule empties the table first, since only the rule shows whose it is.
func deleteRule(family int, rule netlink.Rule) error {
	routes, err := netlink.RouteListFiltered(family, &netlink.Route{Table: rule.Table}, netlink.RT_FILTER_TABLE)
	errs := []error{err}
	for _, route := range routes {
		route.Flags = 0 // the kernel reports states here that it does not take back
		errs = append(errs, netlink.RouteDel(&route))
	}
	rule.Family = family
	return errors.Join(append(errs, netlink.RuleDel(&rule))...)
}

func chains(ctx context.Context, iptablesDirs []string) ([]Leftover, error) {
	own := func(chain string) bool { return strings.HasPrefix(strings.TrimPrefix(chain, "OLD_"), "CILIUM_") }
	var found []Leftover
	var errs []error
	for _, iptables := range host.FindIptables(iptablesDirs...) {
		names, err := iptables.Chains(ctx, own)
		errs = append(errs, err)
		// Chains lead to each other, so they go together.
		var once sync.Once
		for _, name := range names {
			found = append(found, Leftover{Chain, name, func(ctx context.Context) (err error) {
				once.Do(func() { err = iptables.DeleteChains(ctx, own) })
				return err
			}})
		}
	}
	return found, cmp.Or(errs...)
}
