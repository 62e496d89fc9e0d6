package upgrade

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/rkeboot/rkeboot/internal/cluster"
	"github.com/rkeboot/rkeboot/internal/config"
	"github.com/rkeboot/rkeboot/internal/report"
)

// Fleet is how far the cluster's upgrade has come.
type Fleet struct {
	Rollout cluster.Rollout `json:"rollout,omitzero"`
	Nodes   []cluster.Node  `json:"nodes"`
	Turns   []cluster.Turn  `json:"turns"`
	Waiting []cluster.Turn  `json:"waiting"`
	// Blockers need an administrator's credential.
	Blockers []cluster.Blocker `json:"blockers,omitempty"`
}

// ReadFleet changes nothing.
func ReadFleet(ctx context.Context, api *cluster.Client, options config.Upgrade) (*Fleet, error) {
	var (
		f   Fleet
		err error
	)
	if f.Turns, err = api.Turns(ctx); err != nil {
		return nil, unreachable(api, err)
	}
	if f.Waiting, err = api.Tickets(ctx); err != nil {
		return nil, err
	}
	if f.Rollout, err = api.Rollout(ctx); err != nil {
		return nil, err
	}
	if f.Nodes, err = api.Nodes(ctx); err != nil {
		return nil, err
	}
	if f.Blockers, err = api.Blockers(ctx, options); err != nil && !cluster.IsForbidden(err) {
		return nil, err
	}
	return &f, nil
}

func unreachable(api *cluster.Client, err error) error {
	if cluster.IsForbidden(err) && api.IsKubelet() {
		return report.Failf(report.Blocked, "an agent sees no turns until a server has run `rkeboot upgrade`").Fixf("ask on a server, or give --kubeconfig")
	}
	return report.Failf(report.Blocked, "the API at %s: %w", api.Address(), err).Fixf("ask on another node, or give --kubeconfig")
}

// Text is a table of the nodes.
func (f *Fleet) Text() string {
	doing := map[string]string{}
	for _, turn := range f.Waiting {
		doing[turn.Node] = "waits: " + turn.Purpose
	}
	nodes := slices.Clone(f.Nodes)
	for _, turn := range f.Turns {
		doing[turn.Node] = strings.TrimSuffix(fmt.Sprintf("holds: %s: %s", turn.Purpose, turn.Step), ": ")
		if turn.Failure != "" {
			doing[turn.Node] = fmt.Sprintf("FAILED: %s: %s", turn.Purpose, turn.Failure)
		}
		if !slices.ContainsFunc(nodes, func(n cluster.Node) bool { return n.Name == turn.Node }) {
			nodes = append(nodes, cluster.Node{Name: turn.Node, Role: turn.Role})
		}
	}

	var b strings.Builder
	table := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NODE\tROLE\tVERSION\tREADY\tCORDONED\tTURN")
	for _, node := range nodes {
		fmt.Fprintf(table, "%s\t%s\t%s\t%t\t%t\t%s\n", node.Name, node.Role, node.Version, node.Ready, node.Cordoned, doing[node.Name])
	}
	_ = table.Flush() // a builder takes everything
	if !f.Rollout.Target.IsZero() {
		fmt.Fprintf(&b, "last rollout: %s\n", f.Rollout.Target)
	}
	if f.Rollout.Snapshot != "" {
		fmt.Fprintf(&b, "its first snapshot: %s\n", f.Rollout.Snapshot)
	}
	for _, blocker := range f.Blockers {
		fmt.Fprintf(&b, "would block a drain of %s: %s\n", blocker.Node, blocker)
	}
	return b.String()
}

// Released is the result of freeing a turn.
type Released struct {
	Node    string `json:"node"`
	Changed bool   `json:"changed"`
}

// Release frees another node's turn. That node's cordon is left to its own next run.
func Release(ctx context.Context, api *cluster.Client, node string) (*Released, error) {
	ctx, cancel := context.WithTimeout(ctx, tidyWithin)
	defer cancel()
	held, err := api.Release(ctx, node)
	if err != nil {
		return nil, unreachable(api, err)
	}
	return &Released{Node: node, Changed: held}, nil
}

// Text says whether there was a turn.
func (r *Released) Text() string {
	if r.Changed {
		return "released the turn of " + r.Node + "\n"
	}
	return r.Node + " holds no turn\n"
}
