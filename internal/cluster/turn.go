package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/rkeboot/rkeboot/internal/distro"
)

// Turns work like a futex. A turn is a Lease that its holder created, so the
// API alone decides who has it. A node that must wait leaves a ticket, another
// Lease, and watches only that. Whoever ends a turn wakes one node by deleting
// its ticket. So no event goes to the whole fleet, and a dead waiter holds nobody up.
const (
	kindLabel = "rkeboot/kind"
	roleLabel = "rkeboot/role"

	turnKind   = "turn"
	ticketKind = "ticket"

	nodeKey    = "rkeboot/node-uid"
	purposeKey = "rkeboot/purpose"
	stepKey    = "rkeboot/step"
	failureKey = "rkeboot/failure"
)

// wakeGrace is how long a woken node has to take the turn before another is woken too.
const wakeGrace = 500 * time.Millisecond

// Turn is a node's right to be out of service, or its wish for it.
type Turn struct {
	Node    string      `json:"node"`
	Role    distro.Role `json:"role"`
	Purpose string      `json:"purpose"`
	Step    string      `json:"step,omitempty"`
	Failure string      `json:"failure,omitempty"`
	Since   time.Time   `json:"since"`

	lease *coordinationv1.Lease
}

func turnOf(lease *coordinationv1.Lease) Turn {
	return Turn{
		Node:    ptr.Deref(lease.Spec.HolderIdentity, ""),
		Role:    distro.Role(lease.Labels[roleLabel]),
		Purpose: lease.Annotations[purposeKey],
		Step:    lease.Annotations[stepKey],
		Failure: lease.Annotations[failureKey],
		Since:   lease.CreationTimestamp.UTC(),
		lease:   lease,
	}
}

func (t Turn) String() string {
	if t.Step == "" {
		return fmt.Sprintf("%s (%s)", t.Node, t.Purpose)
	}
	return fmt.Sprintf("%s (%s: %s)", t.Node, t.Purpose, t.Step)
}

// Turns lists the turns that are held.
func (c *Client) Turns(ctx context.Context) ([]Turn, error) { return c.leasesOf(ctx, turnKind) }

// Tickets lists the nodes that wait for a turn.
func (c *Client) Tickets(ctx context.Context) ([]Turn, error) { return c.leasesOf(ctx, ticketKind) }

func (c *Client) leasesOf(ctx context.Context, kind string) ([]Turn, error) {
	turns := []Turn{}
	err := each(ctx, c.leases.List, metav1.ListOptions{LabelSelector: kindLabel + "=" + kind}, func(lease *coordinationv1.Lease) error {
		turns = append(turns, turnOf(lease))
		return nil
	})
	return turns, err
}

// TurnOf returns the turn that a node holds, or nil.
func (c *Client) TurnOf(ctx context.Context, node string) (*Turn, error) {
	turns, err := c.Turns(ctx)
	return heldBy(turns, node), err
}

func heldBy(turns []Turn, node string) *Turn {
	if i := slices.IndexFunc(turns, func(t Turn) bool { return t.Node == node }); i >= 0 {
		return &turns[i]
	}
	return nil
}

// ErrTurnLost says that somebody released a turn while its holder was at work.
var ErrTurnLost = errors.New("this node's turn was released")

// Report tells the fleet what the holder does now, which counts as progress.
func (c *Client) Report(ctx context.Context, node, step string) error {
	return c.amend(ctx, node, map[string]string{stepKey: step, failureKey: ""})
}

// Fail keeps a node's turn and stops the nodes that wait behind it.
func (c *Client) Fail(ctx context.Context, node, cause string) error {
	if err := c.amend(ctx, node, map[string]string{failureKey: cause}); err != nil {
		return err
	}
	return Retry(ctx, func(ctx context.Context) error { return c.wakeAll(ctx, "") })
}

func (c *Client) amend(ctx context.Context, node string, annotations map[string]string) error {
	var turn *Turn
	err := Retry(ctx, func(ctx context.Context) (err error) {
		if turn, err = c.TurnOf(ctx, node); turn == nil {
			return err
		}
		for key, value := range annotations {
			metav1.SetMetaDataAnnotation(&turn.lease.ObjectMeta, key, value)
		}
		return errorOf(c.leases.Update(ctx, turn.lease, metav1.UpdateOptions{}))
	})
	if err == nil && turn == nil {
		return ErrTurnLost
	}
	return err
}

// Release ends a node's turn, if it has one, and hands it on. It reports
// whether there was one.
func (c *Client) Release(ctx context.Context, node string) (bool, error) {
	var ended *Turn
	err := Retry(ctx, func(ctx context.Context) error {
		turn, err := c.TurnOf(ctx, node)
		if turn == nil {
			return errors.Join(err, unlessAbsent(c.leases.Delete(ctx, ticketName(node), metav1.DeleteOptions{})))
		}
		ended = turn
		return c.end(ctx, *turn)
	})
	if err == nil && ended != nil {
		c.handOn(ctx, *ended)
	}
	return ended != nil, err
}

func (c *Client) end(ctx context.Context, turn Turn) error {
	return unlessAbsent(c.leases.Delete(ctx, turn.lease.Name, *metav1.NewPreconditionDeleteOptions(string(turn.lease.UID))))
}

// handOn wakes waiting nodes one by one until the turn is taken. It may fail,
// since they also look for themselves now and then.
func (c *Client) handOn(ctx context.Context, ended Turn) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if ended.Role == distro.Server { // it may have been the last one that agents waited for
		defer func() { _ = c.wakeAll(ctx, distro.Agent) }()
	}
	next := metav1.ListOptions{LabelSelector: tickets(ended.Role), Limit: 1}
	for {
		page, err := c.leases.List(ctx, next)
		if err != nil || len(page.Items) == 0 {
			return
		}
		if c.leases.Delete(ctx, page.Items[0].Name, metav1.DeleteOptions{}) == nil && c.isTakenSoon(ctx, ended) {
			return
		}
		if next.Continue = page.Continue; next.Continue == "" {
			return
		}
	}
}

func (c *Client) isTakenSoon(ctx context.Context, ended Turn) bool {
	ctx, cancel := context.WithTimeout(ctx, wakeGrace)
	defer cancel()
	return until(ctx, c.leases, ended.lease.Name, func(lease *coordinationv1.Lease) bool { return lease != nil }) == nil
}

// wakeAll has every waiting node of a role, or of both, look again.
func (c *Client) wakeAll(ctx context.Context, role distro.Role) error {
	return c.leases.DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: tickets(role)})
}

func tickets(role distro.Role) string {
	selector := kindLabel + "=" + ticketKind
	if role != "" {
		selector += "," + roleLabel + "=" + string(role)
	}
	return selector
}

func ticketName(node string) string { return "waiting." + node }
