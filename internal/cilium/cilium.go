// Package cilium finds and removes what Cilium keeps in the kernel. All of it
// outlives Cilium's pods and upstream's uninstall scripts, and the socket
// programs go on rewriting the host's connections.
package cilium

import (
	"context"
	"errors"
	"fmt"
	"strings"
)

// Files are Cilium's state and CNI configuration. Its cgroup mount lies in the
// first, so they may go only after [Leftovers.Remove].
var Files = []string{"/run/cilium", "/var/lib/cilium", "/etc/cni/net.d/05-cilium.conflist", "/etc/cni/net.d/05-cilium.conf"}

// Kind is a sort of leftover.
type Kind string

// The kinds, in the order of removal: a program goes before the maps that it
// needs to pass packets, and a rule before the device that it sends them to.
const (
	DeviceProgram Kind = "device program"
	SocketProgram Kind = "socket program"
	Pin           Kind = "BPF pin"
	Chain         Kind = "iptables chain"
	RoutingRule   Kind = "routing rule"
	Device        Kind = "device"
	Mount         Kind = "mount"
)

// Leftover is one thing that Cilium made.
type Leftover struct {
	Kind Kind
	Name string

	remove func(context.Context) error
}

// Leftovers is what a host holds of Cilium.
type Leftovers struct {
	Found []Leftover
	// Unseen has the kinds that could not be looked for, with the reason.
	Unseen []error
	// InUseBy names a running Cilium agent or kubelet of this host. What was
	// found is then that cluster's network, and not left over.
	InUseBy string
}

// Summary names the first few of each kind, one kind a line.
func (l Leftovers) Summary() []string {
	const named = 3
	var lines []string
	for rest := l.Found; len(rest) > 0; {
		kind := rest[0].Kind
		var names []string
		for ; len(rest) > 0 && rest[0].Kind == kind; rest = rest[1:] {
			names = append(names, rest[0].Name)
		}
		line := fmt.Sprintf("%s %s", kind, strings.Join(names[:min(named, len(names))], ", "))
		if len(names) > named {
			line += fmt.Sprintf(" and %d more", len(names)-named)
		}
		lines = append(lines, line)
	}
	return lines
}

func (l Leftovers) String() string { return strings.Join(l.Summary(), "; ") }

// Remove takes what was found out of the kernel. It carries on past errors.
func (l Leftovers) Remove(ctx context.Context) error {
	if l.InUseBy != "" {
		return fmt.Errorf("Cilium is in use by %s", l.InUseBy)
	}
	var errs []error
	for _, leftover := range l.Found {
		if err := leftover.remove(ctx); err != nil {
			errs = append(errs, fmt.Errorf("remove Cilium's %s %s: %w", leftover.Kind, leftover.Name, err))
		}
	}
	return errors.Join(errs...)
}
