package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/kubectl/pkg/drain"

	"github.com/rkeboot/rkeboot/internal/config"
	"github.com/rkeboot/rkeboot/internal/report"
)

// kubectl is its drain library, told to stop at nothing: [wouldLose] does that.
func (c *Client) kubectl(ctx context.Context) *drain.Helper {
	return &drain.Helper{
		Ctx: ctx, Client: c.api, Out: io.Discard, ErrOut: io.Discard,
		Force: true, DeleteEmptyDirData: true, IgnoreAllDaemonSets: true, GracePeriodSeconds: -1,
	}
}

// Cordon sets whether new pods keep off a node.
func (c *Client) Cordon(ctx context.Context, name string, cordoned bool) error {
	return Retry(ctx, func(ctx context.Context) error {
		node, err := get(ctx, c.api.CoreV1().Nodes(), name)
		if err != nil {
			return unlessAbsent(err)
		}
		return drain.RunCordonOrUncordon(c.kubectl(ctx), node, cordoned)
	})
}

// IsSole reports whether no other node could take this one's pods: each is
// cordoned, or has a taint that this one lacks.
func (c *Client) IsSole(ctx context.Context, name string) (bool, error) {
	found := errors.New("found another")
	var another bool
	err := Retry(ctx, func(ctx context.Context) error {
		own, err := get(ctx, c.api.CoreV1().Nodes(), name)
		if err != nil {
			return err
		}
		repels := func(taint corev1.Taint) bool {
			shared := slices.ContainsFunc(own.Spec.Taints, func(t corev1.Taint) bool { return t.MatchTaint(&taint) })
			return !shared && taint.Effect != corev1.TaintEffectPreferNoSchedule && taint.Key != corev1.TaintNodeUnschedulable
		}
		err = each(ctx, c.api.CoreV1().Nodes().List, metav1.ListOptions{FieldSelector: "spec.unschedulable=false", Limit: 10}, func(other *corev1.Node) error {
			if other.Name != name && !slices.ContainsFunc(other.Spec.Taints, repels) {
				return found
			}
			return nil
		})
		if another = errors.Is(err, found); another {
			return nil
		}
		return err
	})
	return !another, err
}

// CanDrain refuses, before any cordon, if a drain would lose what the user has not given up.
func (c *Client) CanDrain(ctx context.Context, name string, allowed config.Upgrade) error {
	var pods []corev1.Pod
	err := Retry(ctx, func(ctx context.Context) (err error) {
		pods, err = c.evictable(ctx, name)
		return err
	})
	if err != nil {
		return cannotDrain(name, err)
	}
	return refuseLosses(name, pods, allowed)
}

func (c *Client) evictable(ctx context.Context, name string) ([]corev1.Pod, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	list, errs := c.kubectl(ctx).GetPodsForDeletion(name)
	if len(errs) > 0 {
		return nil, errors.Join(errs...)
	}
	return list.Pods(), nil
}

func refuseLosses(name string, pods []corev1.Pod, allowed config.Upgrade) error {
	var losses []Blocker
	for _, pod := range pods {
		if loss, ok := wouldLose(&pod, allowed); ok {
			losses = append(losses, loss)
		}
	}
	if len(losses) == 0 {
		return nil
	}
	return blocked(name, losses)
}

func cannotDrain(name string, err error) error {
	return report.Failf(report.Blocked, "cannot drain %s: %w", name, err).Fixf("give --kubeconfig, or set upgrade.in-place")
}

func blocked(name string, blockers []Blocker) error {
	failure := report.Failf(report.Blocked, "cannot drain %s: %s", name, summary(blockers)).Fixf("%s", blockers[0].Fix)
	for _, b := range blockers[1:] {
		failure.Details = append(failure.Details, b.String())
	}
	return failure
}

func summary(blockers []Blocker) string {
	if more := len(blockers) - 1; more > 0 {
		return fmt.Sprintf("%s (and %d more)", blockers[0], more)
	}
	return blockers[0].String()
}

// Drain evicts a cordoned node's pods and waits until they are gone. It gives
// up once none has left for allowed.Timeout. waiting hears what holds it.
//
// It lists the node's pods where kubectl would ask for each: a kubelet that
// asks for a pod that has left is told Forbidden, not NotFound.
func (c *Client) Drain(ctx context.Context, name string, allowed config.Upgrade, waiting func(string)) error {
	var (
		pace       pacer
		said       string
		fewest     = math.MaxInt
		progressed = time.Now()
	)
	for {
		pods, err := c.evictable(ctx, name)
		if loss := refuseLosses(name, pods, allowed); loss != nil || err == nil && len(pods) == 0 {
			return loss
		}
		holdup := cannotDrain(name, err)
		if err == nil {
			if len(pods) < fewest {
				fewest, progressed, pace = len(pods), time.Now(), pacer{}
			}
			left := c.evict(ctx, pods)
			if now := summary(left); now != said {
				said = now
				waiting(now)
			}
			holdup = blocked(name, left)
		}
		if time.Since(progressed) >= allowed.Timeout {
			return holdup
		}
		if err := pace.wait(ctx); err != nil {
			return err
		}
	}
}

// evict asks each pod to go and says why it is still there, refusals first.
func (c *Client) evict(ctx context.Context, pods []corev1.Pod) []Blocker {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	errs := make([]error, len(pods))
	var group errgroup.Group
	group.SetLimit(16)
	for i, pod := range pods {
		if pod.DeletionTimestamp == nil {
			group.Go(func() error {
				errs[i] = unlessAbsent(c.kubectl(ctx).EvictPod(pod, policyv1.SchemeGroupVersion))
				return nil
			})
		}
	}
	_ = group.Wait()

	var refused, leaving []Blocker
	for i, err := range errs {
		if cause, ok := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); ok {
			refused = append(refused, blocker(&pods[i], "may not go: "+cause.Message, budgetFix))
		} else if err != nil {
			refused = append(refused, blocker(&pods[i], "may not go: "+err.Error(), "remove what refuses the eviction, or the pod"))
		} else {
			leaving = append(leaving, blocker(&pods[i], "is still terminating", "see what holds it with `kubectl describe pod`"))
		}
	}
	return append(refused, leaving...)
}
