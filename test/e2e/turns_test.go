//go:build e2e

package e2e

import (
	"context"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/rkeboot/rkeboot/internal/cluster"
	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/report"
	"github.com/rkeboot/rkeboot/test/bed"
)

func TestTurnsOnARealAPI(t *testing.T) {
	t.Parallel()
	api, ctx := bed.NewAPIServer(t), t.Context()
	admin, k := given(cluster.NewClient(api.Admin))(t), kubernetes.NewForConfigOrDie(api.Admin)
	given("", admin.Grant(ctx))(t)
	agent := func(name string, patience time.Duration) (take func() error) {
		given(k.CoreV1().Nodes().Create(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{}))(t)
		client, node := given(cluster.NewClient(api.NodeConfig(name)))(t), given(admin.Node(ctx, name))(t)
		return func() error {
			return client.Take(ctx, cluster.Request{Holder: node, Role: distro.Agent, Purpose: "test", Limit: 2, Patience: patience})
		}
	}
	inBackground := func(take func() error) <-chan error {
		done := make(chan error, 1)
		go func() { done <- take() }()
		bed.Eventually(t, "a node waits", func() bool { return len(given(admin.Tickets(ctx))(t)) > 0 })
		return done
	}

	given("", agent("one", bed.Patience)())(t)
	given("", agent("two", bed.Patience)())(t)
	if err := agent("impatient", time.Second)(); err == nil || report.AsFailure(err).Code != report.Blocked {
		t.Fatalf("a third turn of two: %v", err)
	}

	// The hand-over passes a waiter that has died.
	next := inBackground(agent("three", bed.Patience))
	given(k.CoordinationV1().Leases(cluster.Namespace).Create(ctx, &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{
		Name: "waiting.dead", Labels: map[string]string{"rkeboot/kind": "ticket", "rkeboot/role": "agent"},
	}}, metav1.CreateOptions{}))(t)
	given(admin.Release(ctx, "one"))(t)
	given("", <-next)(t)
	if left := given(admin.Tickets(ctx))(t); len(left) > 0 {
		t.Errorf("tickets are left: %v", left)
	}

	// A turn ends with its Node, also a failed one whose name is used again.
	next = inBackground(agent("four", bed.Patience))
	given("", admin.DeleteNode(ctx, "two"))(t)
	given("", <-next)(t)
	given("", admin.Fail(ctx, "three", "broken"))(t)
	given("", admin.DeleteNode(ctx, "three"))(t)
	agent("three", 0)
	given("", agent("five", bed.Patience)())(t)

	// The role reaches no further than the manual says.
	config := api.NodeConfig("one")
	for _, user := range []string{"", "rkeboot:turns", "system:admin"} {
		config.Impersonate.UserName = user
		as := kubernetes.NewForConfigOrDie(config)
		for what, try := range map[string]func(context.Context, metav1.ListOptions) error{
			"secrets":       listing(as.CoreV1().Secrets(cluster.Namespace).List),
			"all pods":      listing(as.CoreV1().Pods("").List),
			"others' locks": listing(as.CoordinationV1().Leases("kube-system").List),
		} {
			if err := try(ctx, metav1.ListOptions{}); !apierrors.IsForbidden(err) {
				t.Errorf("listing %s as %q: %v", what, user, err)
			}
		}
	}
}

func listing[T any](list func(context.Context, metav1.ListOptions) (T, error)) func(context.Context, metav1.ListOptions) error {
	return func(ctx context.Context, options metav1.ListOptions) error {
		_, err := list(ctx, options)
		return err
	}
}
