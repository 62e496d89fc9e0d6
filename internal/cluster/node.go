package cluster

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/rkeboot/rkeboot/internal/distro"
)

// Node is what rkeboot reads of a Kubernetes Node.
type Node struct {
	Name string `json:"name"`
	// Version is zero for a kubelet that is neither RKE2's nor K3s's.
	Version  distro.Version `json:"version"`
	Ready    bool           `json:"ready"`
	Reason   string         `json:"reason,omitempty"` // why it is not Ready
	Cordoned bool           `json:"cordoned"`
}

func nodeOf(object *corev1.Node) Node {
	node := Node{Name: object.Name, Cordoned: object.Spec.Unschedulable, Reason: "the kubelet has not reported"}
	node.Version, _ = distro.ParseVersion(object.Status.NodeInfo.KubeletVersion)
	for _, condition := range object.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			node.Ready, node.Reason = condition.Status == corev1.ConditionTrue, condition.Message
		}
	}
	if node.Ready {
		node.Reason = ""
	}
	return node
}

// Node reads one Node. A kubelet's credential can read its own.
func (c *Client) Node(ctx context.Context, name string) (Node, error) {
	object, err := get(ctx, c.api.CoreV1().Nodes(), name)
	if err != nil {
		return Node{}, err
	}
	return nodeOf(object), nil
}

// WaitReady returns once the Node is Ready. When ctx ends first, the error
// says why it was not.
func (c *Client) WaitReady(ctx context.Context, name string) error {
	reason := "the API did not answer"
	err := until(ctx, c.api.CoreV1().Nodes(), name, func(object *corev1.Node) bool {
		if object == nil {
			reason = "it is not registered"
			return false
		}
		node := nodeOf(object)
		reason = node.Reason
		return node.Ready
	})
	if err != nil {
		return fmt.Errorf("node %s is not Ready: %s: %w", name, reason, err)
	}
	return nil
}
