package cluster

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/pager"

	"github.com/rkeboot/rkeboot/internal/distro"
)

// Labels that upstream gives to servers.
const (
	controlPlaneLabel = "node-role.kubernetes.io/control-plane"
	etcdLabel         = "node-role.kubernetes.io/etcd"
)

// Node is what rkeboot reads of a Kubernetes Node.
type Node struct {
	Name string `json:"name"`
	// Version is zero for a kubelet that is neither RKE2's nor K3s's.
	Version  distro.Version `json:"version"`
	Ready    bool           `json:"ready"`
	Reason   string         `json:"reason,omitempty"` // why it is not Ready
	Cordoned bool           `json:"cordoned"`

	UID      string      `json:"-"`
	Role     distro.Role `json:"-"`
	Address  string      `json:"-"`
	Reported time.Time   `json:"-"` // by the node's own clock, in whole seconds
}

func nodeOf(object *corev1.Node) Node {
	node := Node{
		Name: object.Name, UID: string(object.UID), Role: distro.Agent,
		Cordoned: object.Spec.Unschedulable, Reason: "the kubelet has not reported",
	}
	node.Version, _ = distro.ParseVersion(object.Status.NodeInfo.KubeletVersion)
	if metav1.HasLabel(object.ObjectMeta, controlPlaneLabel) || metav1.HasLabel(object.ObjectMeta, etcdLabel) {
		node.Role = distro.Server
	}
	for _, address := range slices.Backward(object.Status.Addresses) {
		if address.Type == corev1.NodeInternalIP {
			node.Address = address.Address
		}
	}
	for _, condition := range object.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			node.Ready, node.Reason = condition.Status == corev1.ConditionTrue, condition.Message
			node.Reported = condition.LastHeartbeatTime.Time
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

// Nodes lists every Node.
func (c *Client) Nodes(ctx context.Context) ([]Node, error) { return c.nodesWith(ctx, "") }

// ControlPlane lists the Nodes that run an API server.
func (c *Client) ControlPlane(ctx context.Context) ([]Node, error) {
	return c.nodesWith(ctx, controlPlaneLabel)
}

func (c *Client) nodesWith(ctx context.Context, label string) (nodes []Node, err error) {
	err = each(ctx, c.api.CoreV1().Nodes().List, metav1.ListOptions{LabelSelector: label}, func(node *corev1.Node) error {
		nodes = append(nodes, nodeOf(node))
		return nil
	})
	return nodes, err
}

// each visits a list page by page, so that memory does not grow with the cluster.
func each[List, Item runtime.Object](ctx context.Context, list func(context.Context, metav1.ListOptions) (List, error), options metav1.ListOptions, visit func(Item) error) error {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		return list(ctx, options)
	})
	pages.PageBufferSize = 0
	return pages.EachListItem(ctx, options, func(item runtime.Object) error { return visit(item.(Item)) })
}

// WaitReady returns once the Node is Ready. When ctx ends first, the error
// says why it was not.
func (c *Client) WaitReady(ctx context.Context, name string) error {
	return c.WaitNode(ctx, name, Node.Unready)
}

// Runs reports whether the kubelet is that of a release. A candidate's names the final one.
func (n Node) Runs(release distro.Version) bool {
	n.Version.RC, release.RC = 0, 0
	return n.Version == release
}

// Unready says why the Node is not Ready; "" if it is.
func (n Node) Unready() string {
	if n.Ready {
		return ""
	}
	return "is not Ready: " + n.Reason
}

// WaitNode follows a Node until lacks finds nothing amiss with it.
func (c *Client) WaitNode(ctx context.Context, name string, lacks func(Node) string) error {
	amiss := "could not be read"
	err := until(ctx, c.api.CoreV1().Nodes(), name, func(object *corev1.Node) bool {
		if amiss = "is not registered"; object != nil {
			amiss = lacks(nodeOf(object))
		}
		return amiss == ""
	})
	if err != nil {
		return fmt.Errorf("node %s %s: %w", name, amiss, err)
	}
	return nil
}

// DeleteNode frees a node's name. Upstream also takes a server out of etcd for it.
func (c *Client) DeleteNode(ctx context.Context, name string) error {
	return Retry(ctx, func(ctx context.Context) error {
		return unlessAbsent(c.api.CoreV1().Nodes().Delete(ctx, name, metav1.DeleteOptions{}))
	})
}
