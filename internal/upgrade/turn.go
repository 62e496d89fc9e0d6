package upgrade

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/rkeboot/rkeboot/internal/cluster"
	"github.com/rkeboot/rkeboot/internal/report"
)

// TakeTurn waits until this node may leave service.
func (t *Transaction) TakeTurn(ctx context.Context) error {
	err := t.meetCluster(ctx)
	if t.options.InPlace && (err != nil || !t.isServer()) { // a server that can queue does, for etcd's sake
		t.out.Stepf("upgrading in place, with no turn and no drain")
		return nil
	} else if err != nil {
		return report.Failf(report.Blocked, "no turn: %w", err).Fixf("bring the API back, or give --kubeconfig, or set upgrade.in-place")
	}

	request := t.request()
	if !t.isServer() {
		request.Gate = t.serversFirst()
	}
	if err := t.grant(ctx); err != nil {
		return err
	}
	t.Turn = true
	if err := t.save(); err != nil {
		return err
	}
	if err := t.api.Take(ctx, request); err != nil {
		t.Turn = !errors.Is(err, cluster.ErrNoRole)
		if names, _ := t.behind(t.controlPlane); names != "" && !t.Turn {
			return fmt.Errorf("%w; the servers are %s", err, names)
		}
		return err
	}
	t.holding = true
	t.out.Stepf("took a turn for the %s", t.purpose())
	t.noteServers(ctx)
	if !t.isServer() {
		return nil
	}
	if err := t.announce(ctx); err != nil {
		return err
	}
	return t.awaitHealth(ctx)
}

func (t *Transaction) request() cluster.Request {
	return cluster.Request{
		Holder: t.node, Role: t.layout().Role, Purpose: t.purpose(), Limit: t.options.MaxUnavailable,
		// A holder that gives up after the same time needs a moment to back out.
		Patience: t.options.Timeout + min(t.options.Timeout/2, tidyWithin),
		Waiting:  func(whom string) { t.out.Stepf("waiting for %s", whom) },
	}
}

// Regain has a server that goes on with an earlier run's transaction wait for
// its turn, which someone may have released since.
func (t *Transaction) Regain(ctx context.Context) error {
	if !t.Turn || !t.hasPeers(ctx) {
		return nil
	}
	if err := t.connect(); err != nil {
		return err
	}
	t.node, _ = t.api.Node(ctx, t.Node) // without its UID, the turn only outlasts the Node
	t.node.Name = t.Node
	return t.api.Take(ctx, t.request())
}

// meetCluster reads the Node as it is before the transaction. An agent waits
// out an API that is away, since the only server may be upgrading.
func (t *Transaction) meetCluster(ctx context.Context) error {
	if err := t.connect(); err != nil {
		return err
	}
	patience := max(t.options.Timeout, tidyWithin)
	if t.options.InPlace {
		patience = briefly
	} else if t.isServer() {
		patience = tidyWithin
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	slow := time.AfterFunc(briefly, func() { t.out.Stepf("waiting for the API at %s", t.api.Address()) })
	defer slow.Stop()
	return t.readNode(ctx)
}

func (t *Transaction) readNode(ctx context.Context) error {
	return cluster.Retry(ctx, func(ctx context.Context) (err error) {
		t.node, err = t.api.Node(ctx, t.Node)
		t.node.Name, t.HasKubelet, t.WasReady = t.Node, err == nil, t.node.Ready
		if cluster.IsAbsent(err) {
			return nil
		}
		return err
	})
}

// grant makes room for the turns. An agent's own credential cannot, and one
// that its user gave need not be able to.
func (t *Transaction) grant(ctx context.Context) error {
	if t.isServer() && t.ChangesVersion() {
		return Grant(ctx, t.layout())
	} else if t.isServer() {
		return t.api.OpenNamespace(ctx)
	}
	if !t.api.IsKubelet() {
		_ = t.api.Grant(ctx)
	}
	return nil
}

func (t *Transaction) noteServers(ctx context.Context) {
	if servers, err := t.api.ControlPlane(ctx); err == nil { // else those of the plan will do
		t.controlPlane = servers
	}
	t.Servers = nil
	for _, server := range t.controlPlane {
		t.Servers = append(t.Servers, server.Address)
	}
}

// serversFirst holds an agent until the control plane is at its target.
func (t *Transaction) serversFirst() func(context.Context) (string, error) {
	began := time.Now()
	return func(ctx context.Context) (string, error) {
		servers, err := t.api.ControlPlane(ctx)
		if err != nil {
			return "", err
		}
		names, byMinor := t.behind(servers)
		if names == "" {
			return "", nil
		}
		within := min(cluster.AnnounceWithin, t.options.Timeout)
		rollout, err := t.api.Rollout(ctx)
		switch {
		case err != nil:
			return "", err
		case rollout.Target.Compare(t.To) >= 0 || time.Since(began) < within:
			return fmt.Sprintf("the servers to reach %s: %s", t.To, names), nil
		case byMinor:
			return "", report.Failf(report.Blocked, "no server has begun the upgrade to %s in %s, and an agent may not be a minor ahead of %s", t.To, within, names).
				Fixf("run the same command on the servers")
		}
		return "", nil
	}
}

// behind names the servers that are older than the target.
func (t *Transaction) behind(servers []cluster.Node) (names string, byMinor bool) {
	var all []string
	for _, server := range servers {
		if !server.Version.IsZero() && server.Version.Compare(t.To) < 0 {
			all = append(all, fmt.Sprintf("%s (%s)", server.Name, server.Version))
			byMinor = byMinor || server.Version.Minor < t.To.Minor
		}
	}
	return strings.Join(all, ", "), byMinor
}
