package upgrade

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/rkeboot/rkeboot/internal/cluster"
	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/report"
)

const (
	// quorumSurvives is the fewest etcd members that can spare one.
	quorumSurvives = 3
	shownBlockers  = 20
	// election is how long an API may fail because another server has just gone down.
	election = 15 * time.Second
)

// Grant has a server open the turns to the agents.
func Grant(ctx context.Context, layout distro.Layout) error {
	own, err := cluster.Connect(layout.Kubeconfig())
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, tidyWithin)
	defer cancel()
	return cluster.Retry(ctx, own.Grant)
}

// etcd returns nil for a server with another datastore.
func (t *Transaction) etcd() (*cluster.Etcd, error) {
	if !t.root.Exists(t.layout().EtcdDir()) && !t.usesOthersEtcd() {
		return nil, nil
	}
	return cluster.ConnectEtcd(t.layout())
}

// usesOthersEtcd needs `server` too: without it, RKE2 takes disable-etcd to mean SQLite.
func (t *Transaction) usesOthersEtcd() bool {
	return t.setup.Settings.Bool("disable-etcd") && t.setup.Settings.String("server") != ""
}

func (t *Transaction) health(ctx context.Context) (cluster.Health, error) {
	own, err := cluster.Connect(t.layout().Kubeconfig())
	if err != nil {
		return cluster.Health{}, err
	}
	etcd, err := t.etcd()
	if err != nil {
		return cluster.Health{}, err
	}
	return own.Health(ctx, etcd)
}

// hasPeers reports whether this is a server whose restart others must not
// coincide with. One whose own API is down has none: it could never be mended.
func (t *Transaction) hasPeers(ctx context.Context) bool {
	if !t.isServer() || !t.wasUp {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, election)
	defer cancel()
	var health cluster.Health
	_ = cluster.Retry(ctx, func(ctx context.Context) (err error) {
		if health, err = t.health(ctx); health != (cluster.Health{}) {
			return nil
		}
		return err
	})
	return health.APIServers > 1 || health.Members > 1
}

// awaitHealth holds a server until the others can do without it.
func (t *Transaction) awaitHealth(ctx context.Context) error {
	var said string
	for deadline := time.Now().Add(t.options.Timeout); ; {
		health, err := t.health(ctx)
		if err == nil {
			t.warnOfOutage(health)
			return nil
		}
		if time.Now().After(deadline) {
			return report.Failf(report.Blocked, "a server restarts only while all are healthy: %w", err).
				Fixf("mend that server, or delete its Node if it is gone for good")
		}
		if sick, _, _ := strings.Cut(err.Error(), ":"); sick != said {
			said = sick
			if err := t.tell(ctx, "waiting for %s to be healthy", sick); err != nil {
				return err
			}
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(time.Second):
		}
	}
}

func (t *Transaction) warnOfOutage(health cluster.Health) {
	switch {
	case health.APIServers == 1:
		t.out.Warnf("the cluster has one API server, so its API is down while that restarts")
	case health.Members > 0 && health.Members < quorumSurvives:
		t.out.Warnf("with %d etcd members the API is down while one restarts", health.Members)
	}
}

// announce tells the agents to wait. The first server also looks ahead for the fleet.
func (t *Transaction) announce(ctx context.Context) error {
	if !t.ChangesVersion() {
		return nil
	}
	ctx, cancel := t.patiently(ctx)
	defer cancel()
	rollout, err := t.api.Rollout(ctx)
	if err != nil {
		return err
	}
	// An attempt that moved no server may be long past, and its snapshot with it.
	moved := func(server cluster.Node) bool { return server.Runs(t.To) }
	if t.Snapshot = ""; rollout.Target == t.To && slices.ContainsFunc(t.controlPlane, moved) {
		t.Snapshot = rollout.Snapshot
		return nil
	}
	t.Preview(ctx)
	return t.api.Announce(ctx, cluster.Rollout{Target: t.To})
}

// Preview warns of what would block a drain anywhere in the cluster.
func (t *Transaction) Preview(ctx context.Context) {
	if !t.isServer() || !t.ChangesVersion() || t.options.InPlace || t.connect() != nil {
		return
	}
	blockers, err := t.api.Blockers(ctx, t.options)
	if err != nil {
		t.out.Warnf("cannot tell what would block a drain: %v", err)
	}
	for _, blocker := range blockers[:min(len(blockers), shownBlockers)] {
		t.out.Warnf("a drain of %s would block: %s; %s", blocker.Node, blocker, blocker.Fix)
	}
	if more := len(blockers) - shownBlockers; more > 0 {
		t.out.Warnf("%d more pods would block a drain; `rkeboot upgrade --status` lists them all", more)
	}
}
