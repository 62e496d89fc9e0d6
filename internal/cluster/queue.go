package cluster

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"

	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/report"
)

const (
	// AnnounceWithin is how long agents wait for a server to begin.
	AnnounceWithin = 2 * time.Minute
	// lookEvery is how often some waiting node looks without having been woken,
	// however many there are.
	lookEvery = time.Second
)

// ErrNoRole says that a credential may not take turns.
var ErrNoRole = errors.New("no server has begun an upgrade and granted the role " + nodeRole)

// Request asks for a turn.
type Request struct {
	Holder  Node // only Name and UID count; a server without a kubelet has no UID
	Role    distro.Role
	Purpose string
	// Limit is how many agents may be out at once. Servers go singly.
	Limit int
	// Patience is the longest time without progress anywhere in the fleet.
	Patience time.Duration
	// Gate, if set, names what else the node waits for; "" lets it go.
	// A [report.Failure] ends the wait.
	Gate func(context.Context) (string, error)
	// Waiting hears whom the node waits for, whenever that changes.
	Waiting func(string)
}

// waiter is one node on its way to a turn.
type waiter struct {
	*Client
	Request

	began, progressed time.Time
	seen              string // the fleet at the last look
	awaited           string
	admitted, queued  bool // it has had a ticket; it has one
}

// Take returns once the node holds a turn. It keeps it until [Client.Release].
func (c *Client) Take(ctx context.Context, request Request) error {
	if request.Role == distro.Server {
		request.Limit = 1
	}
	w := &waiter{Client: c, Request: request, began: time.Now(), progressed: time.Now()}
	defer w.dequeue(ctx)
	var pace pacer
	for {
		taken, err := w.round(ctx)
		_, isFinal := errors.AsType[*report.Failure](err)
		switch {
		case taken || isFinal:
			return err
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case err == nil:
			pace = pacer{}
			continue
		}
		if err := w.excuse(err); err != nil {
			return err
		}
		_ = pace.wait(ctx) // the next round notices
	}
}

// round looks once and, without a turn, goes one step further into the queue.
// A look always follows the ticket, or the call could come between the two.
func (w *waiter) round(ctx context.Context) (taken bool, err error) {
	if taken, err = w.look(ctx); taken || err != nil {
		return taken, err
	}
	if time.Since(w.progressed) >= w.Patience {
		return false, report.Failf(report.Blocked, "no turn: nothing has moved for %s while waiting for %s", w.Patience, w.awaited).
			Fixf("see `rkeboot upgrade --status`; run rkeboot on the nodes named, or free a turn with `rkeboot upgrade --release NODE`")
	}
	if !w.queued {
		return false, w.enqueue(ctx)
	}
	return false, w.sleep(ctx)
}

// excuse decides whether an error of the API is worth waiting out.
func (w *waiter) excuse(err error) error {
	switch {
	case w.admitted || !IsForbidden(err) && !IsAbsent(err): // see warmUp
		w.await("the API at " + w.Address())
		if time.Since(w.progressed) >= w.Patience {
			return report.Failf(report.Blocked, "no turn: %w", err).Fixf("bring the API back, or set upgrade.in-place")
		}
	case time.Since(w.began) < min(AnnounceWithin, w.Patience):
		w.await("a server to begin")
	default:
		return report.Failf(report.Blocked, "no turn: %w", ErrNoRole).
			Fixf("run `rkeboot upgrade` on the servers too, or give --kubeconfig, or set upgrade.in-place")
	}
	return nil
}

func (w *waiter) await(whom string) {
	if whom != w.awaited && w.Waiting != nil {
		w.Waiting(whom)
	}
	w.awaited = whom
}

func (w *waiter) look(ctx context.Context) (taken bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	turns, err := w.Turns(ctx)
	if err != nil {
		return false, err
	}
	if own := heldBy(turns, w.Holder.Name); own != nil { // from an earlier run, or an answer that got lost
		if w.Gate != nil { // that run may have had another target
			if whom, err := w.Gate(ctx); err != nil {
				return false, err
			} else if whom != "" {
				return false, w.end(ctx, *own)
			}
		}
		own.lease.Annotations = w.lease("", turnKind).Annotations
		err := errorOf(w.leases.Update(ctx, own.lease, metav1.UpdateOptions{}))
		return err == nil, err
	}
	ahead, err := w.ahead(ctx, turns)
	if err != nil {
		return false, err
	}

	var whom, state string
	for _, turn := range ahead {
		state += turn.lease.ResourceVersion + " "
	}
	if len(ahead) >= w.Limit || slices.ContainsFunc(ahead, func(t Turn) bool { return t.Role == distro.Server }) {
		whom = join(ahead)
	} else if w.Gate != nil {
		if whom, err = w.Gate(ctx); err != nil {
			return false, err
		}
	}
	if state += whom; state != w.seen {
		w.seen, w.progressed = state, time.Now()
	}
	if whom != "" {
		w.await(whom)
		return false, nil
	}

	_, err = w.leases.Create(ctx, w.lease(w.freeTurn(ahead), turnKind), metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		return w.look(ctx)
	}
	return err == nil, err
}

// ahead returns the turns that count against this node: agents yield to
// servers, never the reverse. The turn of a deleted Node ends here.
func (w *waiter) ahead(ctx context.Context, turns []Turn) (ahead []Turn, err error) {
	for _, turn := range turns {
		if w.Role == distro.Server && turn.Role != distro.Server {
			continue
		}
		if w.isOrphan(ctx, turn) {
			if err := w.end(ctx, turn); err != nil {
				return nil, err
			}
			continue
		}
		if turn.Failure != "" {
			return nil, report.Failf(report.Blocked, "no turn: %s failed its %s: %s", turn.Node, turn.Purpose, turn.Failure).
				Fixf("mend %[1]s and run rkeboot there again, or go on without it after `rkeboot upgrade --release %[1]s`", turn.Node)
		}
		ahead = append(ahead, turn)
	}
	return ahead, nil
}

// isOrphan asks only where the answer matters: for a failed turn, and for one
// that has not moved since the last look.
func (w *waiter) isOrphan(ctx context.Context, turn Turn) bool {
	uid := turn.lease.Annotations[nodeKey]
	if stuck := slices.Contains(strings.Fields(w.seen), turn.lease.ResourceVersion); uid == "" || !stuck && turn.Failure == "" {
		return false
	}
	holder, err := w.Node(ctx, turn.Node)
	return IsAbsent(err) || err == nil && holder.UID != uid
}

// freeTurn picks at random, so that nodes which look together rarely collide.
func (w *waiter) freeTurn(held []Turn) string {
	for {
		name := fmt.Sprintf("%s-%d", w.Role, rand.N(w.Limit))
		if !slices.ContainsFunc(held, func(t Turn) bool { return t.lease.Name == name }) {
			return name
		}
	}
}

func (w *waiter) lease(name, kind string) *coordinationv1.Lease {
	return &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{
			Name:        name,
			Labels:      map[string]string{kindLabel: kind, roleLabel: string(w.Role)},
			Annotations: map[string]string{nodeKey: w.Holder.UID, purposeKey: w.Purpose},
		},
		Spec: coordinationv1.LeaseSpec{HolderIdentity: &w.Holder.Name},
	}
}

func (w *waiter) enqueue(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	_, err := w.leases.Create(ctx, w.lease(ticketName(w.Holder.Name), ticketKind), metav1.CreateOptions{})
	if w.queued = err == nil || apierrors.IsAlreadyExists(err); w.queued {
		w.admitted = true
		return nil
	}
	return err
}

func (w *waiter) dequeue(ctx context.Context) {
	if w.queued {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
		defer cancel()
		_ = w.leases.Delete(ctx, ticketName(w.Holder.Name), metav1.DeleteOptions{}) // else the next hand-over does
	}
}

// sleep waits to be woken, or for this node's share of the fleet's own looks.
// Those cover a holder that died before it could wake anyone.
func (w *waiter) sleep(ctx context.Context) error {
	counting, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	page, err := w.leases.List(counting, metav1.ListOptions{Limit: 1})
	if err != nil {
		return err
	}
	crowd := 1 + ptr.Deref(page.RemainingItemCount, 0)
	nap := min(wait.Jitter(time.Duration(crowd)*lookEvery, 1), w.Patience-time.Since(w.progressed))

	ctx, cancel = context.WithTimeout(ctx, nap)
	defer cancel()
	w.queued = until(ctx, w.leases, ticketName(w.Holder.Name), func(ticket *coordinationv1.Lease) bool { return ticket == nil }) != nil
	return nil
}

func join[T fmt.Stringer](items []T) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = item.String()
	}
	return strings.Join(texts, ", ")
}
