//go:build e2e

package e2e

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/kubernetes"

	"github.com/rkeboot/rkeboot/test/bed"
)

// One cluster shrinks from three servers and an agent to nothing.
func TestUninstallLeavesTheCluster(t *testing.T) {
	t.Parallel()
	network, ctx := bed.NewCluster(t), t.Context()
	a, b, c, agent := network.Boot("a"), network.Boot("b"), network.Boot("c"), network.Boot("agent")
	wantExit(t, applyFile(a, rke2.serverFile(t)), 0)
	for _, server := range []*bed.Machine{b, c} {
		wantExit(t, applyFile(server, "role: server\n"+rke2.agentFile(t, a)), 0)
	}
	wantExit(t, applyFile(agent, rke2.agentFile(t, a)), 0)
	api := kubernetes.NewForConfigOrDie(a.AdminConfig())
	ok := func(_ any, err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	wantNodes := func(want ...string) {
		t.Helper()
		nodes, err := api.CoreV1().Nodes().List(ctx, metav1.ListOptions{FieldSelector: "spec.unschedulable=false"})
		ok(nil, err)
		turns, err := api.CoordinationV1().Leases("rkeboot").List(ctx, metav1.ListOptions{LabelSelector: "rkeboot/kind"})
		ok(nil, err)
		var got []string
		for _, node := range nodes.Items {
			got = append(got, node.Name)
		}
		if !slices.Equal(got, want) || len(turns.Items) > 0 {
			t.Fatalf("schedulable: %q, want %q; turns: %v", got, want, turns.Items)
		}
	}
	wantWhole := func(m *bed.Machine) {
		t.Helper()
		m.Shell("systemctl is-active rke2-server; systemctl is-enabled rke2-server; test ! -e /var/lib/rkeboot/uninstall.json; ls " + rke2.data("server/db/etcd"))
	}

	t.Log("an agent with a credential frees its name")
	agent.WriteFile("/run/admin.yaml", strings.ReplaceAll(a.ReadFile(rke2.etc("rke2.yaml")), "127.0.0.1", a.IP), 0o600)
	wantExit(t, uninstall(agent, "--kubeconfig", "/run/admin.yaml"), 0, "delete the Node agent", "delete /etc/rancher/node")
	wantNodes("a", "b", "c")

	t.Log("a pod that would be lost, then its budget, blocks a server")
	labels, one := map[string]string{"app": "db"}, intstr.FromInt32(1)
	pods, budgets := api.CoreV1().Pods("default"), api.PolicyV1().PodDisruptionBudgets("default")
	ok(pods.Create(ctx, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "db", Labels: labels},
		Spec:       corev1.PodSpec{NodeName: "c", Containers: []corev1.Container{{Name: "db", Image: "db"}}},
	}, metav1.CreateOptions{}))
	ok(budgets.Create(ctx, &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Name: "keep-db"},
		Spec:       policyv1.PodDisruptionBudgetSpec{MinAvailable: &one, Selector: &metav1.LabelSelector{MatchLabels: labels}},
	}, metav1.CreateOptions{}))
	bed.Eventually(t, "the budget to count the pod", func() bool {
		budget, err := budgets.Get(ctx, "keep-db", metav1.GetOptions{})
		return err == nil && budget.Status.CurrentHealthy == 1
	})
	wantExit(t, uninstall(c), 6, "default/db", "delete-unowned-pods")
	wantExit(t, uninstall(c, "--delete-unowned-pods", "--timeout", "2s"), 6, "keep-db")
	wantNodes("a", "b", "c")
	wantWhole(c)
	ok(nil, budgets.Delete(ctx, "keep-db", metav1.DeleteOptions{}))

	t.Log("with another member down, leaving would end the quorum")
	b.Shell("systemctl stop rke2-server")
	wantExit(t, uninstall(c, "--delete-unowned-pods"), 6, "etcd would lose its quorum without c, as b does not answer")
	wantWhole(c)
	b.Shell("systemctl start rke2-server")

	t.Log("a server that is killed once its Node is deleted finishes with the next run")
	leaving := c.Start("", "rkeboot", "uninstall", "--yes", "--delete-unowned-pods")
	leaving.WaitOutput("delete the Node c")
	leaving.Signal(syscall.SIGKILL)
	leaving.Wait()
	wantExit(t, uninstall(c), 0, "uninstalled")
	wantNodes("a", "b")
	if _, err := pods.Get(ctx, "db", metav1.GetOptions{}); err == nil {
		t.Error("the pod was not drained")
	}
	if members := a.Shell("curl -sk https://127.0.0.1:9345/db/info"); strings.Contains(members, c.IP) || !strings.Contains(members, b.IP) {
		t.Errorf("etcd's members: %s", members)
	}

	t.Log("of two that go at once, one leaves and the other is the last")
	both := []*bed.Process{a.Start("", "rkeboot", "uninstall", "--yes"), b.Start("", "rkeboot", "uninstall", "--yes")}
	var output string
	for _, process := range both {
		wantExit(t, process.Wait(), 0, "uninstalled")
		output += process.Output()
	}
	if strings.Count(output, "has left etcd") != 1 {
		t.Errorf("got\n%s", output)
	}
}

func TestAStoppedServerCannotTellThatItIsTheLast(t *testing.T) {
	t.Parallel()
	m := bed.NewNetwork(t).Boot("server")
	wantExit(t, applyFile(m, rke2.serverFile(t)), 0)
	wantExit(t, m.Run("rke2-killall.sh"), 0)
	stopped := m.Snapshot()
	wantExit(t, uninstall(m), 6, "--local-only")
	wantUntouched(t, m, stopped)

	// What upstream's own script leaves goes too.
	wantExit(t, m.Run("rke2-uninstall.sh"), 0)
	wantExit(t, uninstall(m), 0, "delete /etc/sysctl.d/90-rkeboot.conf")
	m.Shell("test ! -e /var/lib/rkeboot")
}
