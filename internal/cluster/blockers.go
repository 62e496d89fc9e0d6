package cluster

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/rkeboot/rkeboot/internal/config"
)

// Blocker is a pod that stands in the way of a drain.
type Blocker struct {
	Node string `json:"node"`
	Pod  string `json:"pod"`
	Why  string `json:"why"`
	Fix  string `json:"fix"`
}

func (b Blocker) String() string { return fmt.Sprintf("pod %s %s", b.Pod, b.Why) }

func blocker(pod *corev1.Pod, why, fix string) Blocker {
	return Blocker{Node: pod.Spec.NodeName, Pod: pod.Namespace + "/" + pod.Name, Why: why, Fix: fix}
}

// wouldLose reports a pod whose eviction loses something that the user has not
// given up. Upstream's own pods in kube-system keep nothing of worth.
func wouldLose(pod *corev1.Pod, allowed config.Upgrade) (Blocker, bool) {
	hasEmptyDir := slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.EmptyDir != nil })
	switch {
	case pod.Namespace == metav1.NamespaceSystem || isOver(pod):
	case hasEmptyDir && !allowed.DeleteEmptyDirData:
		return blocker(pod, "holds emptyDir data", "set upgrade.delete-emptydir-data, or move the pod yourself"), true
	case metav1.GetControllerOf(pod) == nil && !allowed.DeleteUnownedPods:
		return blocker(pod, "has no owner that would replace it", "set upgrade.delete-unowned-pods, or move the pod yourself"), true
	}
	return Blocker{}, false
}

func isOver(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// stays reports a pod that no drain touches.
func stays(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOf(pod)
	return metav1.HasAnnotation(pod.ObjectMeta, corev1.MirrorPodAnnotationKey) || owner != nil && owner.Kind == "DaemonSet"
}

// Blockers lists what would block a drain on any node, were it to begin now.
func (c *Client) Blockers(ctx context.Context, allowed config.Upgrade) (found []Blocker, err error) {
	type budget struct {
		name string
		pods labels.Selector
	}
	spent := map[string][]budget{} // by namespace
	err = each(ctx, c.api.PolicyV1().PodDisruptionBudgets("").List, metav1.ListOptions{}, func(b *policyv1.PodDisruptionBudget) error {
		if pods, err := metav1.LabelSelectorAsSelector(b.Spec.Selector); err == nil && b.Status.DisruptionsAllowed == 0 {
			spent[b.Namespace] = append(spent[b.Namespace], budget{b.Name, pods})
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	err = each(ctx, c.api.CoreV1().Pods("").List, metav1.ListOptions{FieldSelector: "spec.nodeName!="}, func(pod *corev1.Pod) error {
		if stays(pod) || isOver(pod) {
			return nil
		}
		if loss, ok := wouldLose(pod, allowed); ok {
			found = append(found, loss)
		}
		for _, b := range spent[pod.Namespace] {
			if b.pods.Matches(labels.Set(pod.Labels)) {
				found = append(found, blocker(pod, "is held by the disruption budget "+b.name, budgetFix))
			}
		}
		return nil
	})
	return found, err
}

const budgetFix = "add a healthy replica or loosen the budget"
