package facts

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rkeboot/rkeboot/internal/artifact"
	"github.com/rkeboot/rkeboot/internal/cluster"
	"github.com/rkeboot/rkeboot/internal/distro"
)

// Versions is what the rules on skew judge a release against.
type Versions struct {
	// Current is the version that runs, else the installed one.
	Current distro.Version
	// Nodes are those that bound this one: the control plane, and for a server that changes, all.
	Nodes []cluster.Node
	// Unread says why Nodes could not be read.
	Unread error
}

// Of returns the nodes of a role whose version is known.
func (v Versions) Of(role distro.Role) []cluster.Node {
	return slices.DeleteFunc(slices.Clone(v.Nodes), func(n cluster.Node) bool { return n.Role != role || n.Version.IsZero() })
}

// Span returns the nodes of a role with the oldest and the newest kubelet;
// zero if there is none.
func (v Versions) Span(role distro.Role) (oldest, newest cluster.Node) {
	nodes := v.Of(role)
	if len(nodes) == 0 {
		return oldest, newest
	}
	byVersion := func(a, b cluster.Node) int { return a.Version.Compare(b.Version) }
	return slices.MinFunc(nodes, byVersion), slices.MaxFunc(nodes, byVersion)
}

// ControlPlane is the lowest version among the servers; zero if unknown.
func (v Versions) ControlPlane() distro.Version {
	oldest, _ := v.Span(distro.Server)
	return oldest.Version
}

const clusterTimeout = 5 * time.Second

// ReadNodes reads the control plane, or all nodes.
func ReadNodes(ctx context.Context, client *cluster.Client, all bool) ([]cluster.Node, error) {
	ctx, cancel := context.WithTimeout(ctx, clusterTimeout)
	defer cancel()
	if all {
		return client.Nodes(ctx)
	}
	return client.ControlPlane(ctx)
}

// RunningVersion returns the version of a unit's process, given that of the
// installed program. It runs something only if that was replaced since the start.
func (h *Host) RunningVersion(ctx context.Context, install Install, installed distro.Version) (distro.Version, error) {
	unit, program := install.Unit(), install.Layout.Program()
	if unit.PID == 0 {
		return installed, nil
	}
	now := h.StartOf(install.Setup, nil)
	if h.StartedWith(unit, now).Inputs[program].SHA256 == now.Inputs[program].SHA256 {
		return installed, nil
	}
	// K3s has unpacked another program and become that, which knows the version too.
	return artifact.ProgramVersion(ctx, fmt.Sprintf("/proc/%d/exe", unit.PID))
}
