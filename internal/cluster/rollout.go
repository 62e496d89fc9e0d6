package cluster

import (
	"context"

	coordination "k8s.io/client-go/applyconfigurations/coordination/v1"

	"github.com/rkeboot/rkeboot/internal/distro"
)

const (
	rolloutLease = "rollout"
	targetKey    = "rkeboot/target"
	snapshotKey  = "rkeboot/snapshot"
)

// Rollout is the upgrade that the servers began last.
type Rollout struct {
	Target distro.Version `json:"target"`
	// Snapshot says where the first one is: the last state that no new version has touched.
	Snapshot string `json:"snapshot,omitempty"`
}

// Rollout returns what the servers announced; the zero value if nothing.
func (c *Client) Rollout(ctx context.Context) (Rollout, error) {
	lease, err := get(ctx, c.leases, rolloutLease)
	if err != nil {
		return Rollout{}, unlessAbsent(err)
	}
	target, _ := distro.ParseVersion(lease.Annotations[targetKey])
	return Rollout{Target: target, Snapshot: lease.Annotations[snapshotKey]}, nil
}

// Announce tells the agents to wait for the servers. Only the holder of the
// servers' turn may call it.
func (c *Client) Announce(ctx context.Context, rollout Rollout) error {
	lease := coordination.Lease(rolloutLease, Namespace).
		WithAnnotations(map[string]string{targetKey: rollout.Target.String(), snapshotKey: rollout.Snapshot})
	return Retry(ctx, func(ctx context.Context) error {
		return errorOf(c.leases.Apply(ctx, lease, asRkeboot))
	})
}
