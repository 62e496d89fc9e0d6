//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/rkeboot/rkeboot/test/bed"
	"github.com/rkeboot/rkeboot/test/standin/wire"
)

// The other tests are worth only as much as the bed, so these test it without rkeboot.

func TestBedMachine(t *testing.T) {
	t.Parallel()
	network := bed.NewNetwork(t)
	url, ca := network.ServeTLS(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "from the test") }))
	m := network.Boot("one", bed.File("/lib/ca.pem", ca, 0o644),
		bed.UserData("#!/bin/sh\ncurl -sS --cacert /usr/lib/ca.pem "+url+" >/dev/console\nexit 7\n"))

	wantExit(t, m.WaitCloudInit(), 1, "status: error")
	bed.Eventually(t, "the console", func() bool { return strings.Contains(m.Console(), "from the test") })
	if routes := m.Shell("ip -4 route show default"); !strings.Contains(routes, "via "+bed.HostIP) {
		t.Errorf("default route: %q", routes)
	}
	wantExit(t, m.Run("sh", "-c", "test -w /proc/sys/vm/overcommit_memory"), 1)

	before := m.Snapshot()
	wantUntouched(t, m, before)
	m.WriteFile("/etc/note", "kept", 0o600)
	m.Shell("rm /etc/issue")
	if changes := before.Changes(m.Snapshot()); !slices.Equal(changes, []string{"/etc/issue", "/etc/note"}) {
		t.Errorf("changes: %q", changes)
	}

	m.WriteFile("/run/note", "lost", 0o600)
	m.Reboot()
	m.PowerCut()
	m.PowerOn()
	if m.ReadFile("/etc/note") != "kept" || m.Exists("/run/note") {
		t.Error("a reboot must keep the disk and empty /run")
	}
}

func TestBedStandIn(t *testing.T) {
	forBoth(t, func(t *testing.T, f flavor) {
		network := bed.NewNetwork(t)
		server, agent := network.Boot("server"), network.Boot("agent")
		joining := "server: " + f.joinURL(server) + "\ntoken: "
		f.installByHand(t, server, "server", "token: "+clusterToken)
		f.installByHand(t, agent, "agent", joining+"wrong")
		waitJournal(t, agent, f.agentUnit, "failed to retrieve configuration from server: not authorized")

		agent.WriteFile(f.etc("config.yaml"), joining+server.ReadFile(f.data("server/token")), 0o600)
		agent.Shell("systemctl restart " + f.agentUnit)
		bed.Eventually(t, "a ready Node", func() bool {
			return strings.Contains(agent.Shell("cd "+f.data("agent")+"; curl -sS --cacert server-ca.crt --cert client-kubelet.crt "+
				"--key client-kubelet.key $(sed -n 's/.*server: //p' kubelet.kubeconfig)/api/v1/nodes/agent"), `"KubeletReady"`)
		})

		pod := agent.Shell("pgrep containerd-shim")
		agent.Shell("rm /etc/rancher/node/password; systemctl restart --no-block " + f.agentUnit)
		waitJournal(t, agent, f.agentUnit, "Node password rejected")
		if now := agent.Shell("pgrep containerd-shim"); now != pod {
			t.Errorf("pod %s became %s in a restart", pod, now)
		}

		server.Script(wire.Script{Starts: 1, Journal: []string{"scripted"}, Then: wire.Crash})
		wantExit(t, server.Run("systemctl", "restart", f.serverUnit), 1)
		waitJournal(t, server, f.serverUnit, "scripted")
		server.Script(wire.Script{Starts: 1, Then: wire.Quit})
		wantExit(t, server.Run("systemctl", "restart", f.serverUnit), 1, "did not take the steps required")
		server.Shell("rm " + f.data("agent/images/*") + "; systemctl restart --no-block " + f.serverUnit)
		waitJournal(t, server, f.serverUnit, "lookup index.docker.io")
	})
}

func TestBedFaults(t *testing.T) {
	t.Parallel()
	network := bed.NewNetwork(t)
	server, m := network.Boot("server"), network.Boot("other")
	server.WaitActive(rke2.installByHand(t, server, "server", "token: "+clusterToken))
	m.Shell("systemctl disable --now " + rke2.installByHand(t, m, "agent", ""))
	template := rke2.data("agent/etc/containerd/config.toml.tmpl")

	// Each case undoes what the one before did. The last one joins.
	for _, c := range []struct{ prepare, args, want string }{
		{"", "agent --server https://" + server.IP + ":6443", "/cacerts: 401 Unauthorized"},
		{"", "agent --token K10" + strings.Repeat("0", 64) + "::node:x", "token CA hash does not match"},
		{"", "agent --node-name server", "Node password rejected"},
		{"", "agent --node-label node-role.kubernetes.io/worker=true", "Kubelet exited"},
		{"", "server --cluster-domain other", "critical configuration mismatched: cluster-domain"},
		{"", "server --profile cis", "unknown user etcd"},
		{"echo version = 2 >" + template, "agent", "Waiting for containerd startup"},
		{"rm " + template + "; ip route delete default", "agent", "no default routes found"},
		{"ip route add default via " + bed.HostIP + "; ip rule add dport 2380 prohibit", "server", "etcd cluster join failed"},
		{"ip rule delete dport 2380 prohibit", "server", "rke2 is up and running"},
	} {
		m.Shell(c.prepare)
		environment := []string{"env", "RKE2_URL=" + rke2.joinURL(server), "RKE2_TOKEN=" + clusterToken, "rke2"}
		process := m.Start("", append(environment, strings.Fields(c.args)...)...)
		process.WaitOutput(c.want)
		process.Signal(syscall.SIGTERM)
		process.Wait()
	}
}

func TestBedCluster(t *testing.T) {
	t.Parallel()
	network := bed.NewCluster(t)
	first, second, third, agent := network.Boot("first"), network.Boot("second"), network.Boot("third"), network.Boot("agent")
	joining := "server: " + rke2.joinURL(first) + "\ntoken: " + clusterToken
	first.WaitActive(rke2.installByHand(t, first, "server", "token: "+clusterToken))
	rke2.installByHand(t, second, "server", joining)
	rke2.installByHand(t, third, "server", joining)
	agent.WaitActive(rke2.installByHand(t, agent, "agent", joining))
	second.WaitActive(rke2.serverUnit)
	third.WaitActive(rke2.serverUnit)

	// Without the server that it joined and with a new leader, the agent must still run a pod.
	bed.Eventually(t, "the agent to learn all servers", func() bool {
		return strings.Contains(agent.ReadFile(rke2.data("agent/etc/rke2-agent-load-balancer.json")), second.IP)
	})
	first.Shell("systemctl stop " + rke2.serverUnit)
	client := kubernetes.NewForConfigOrDie(second.AdminConfig())
	labels, sets := map[string]string{"app": "web"}, client.AppsV1().ReplicaSets("default")
	set := &appsv1.ReplicaSet{ObjectMeta: metav1.ObjectMeta{Name: "web"}}
	set.Spec.Selector, set.Spec.Template.Labels = &metav1.LabelSelector{MatchLabels: labels}, labels
	set.Spec.Template.Spec.NodeSelector = map[string]string{"kubernetes.io/hostname": "agent"}
	set.Spec.Template.Spec.Containers = []corev1.Container{{Name: "web", Image: "web"}}
	bed.Eventually(t, "a ready pod", func() bool {
		_, _ = sets.Create(t.Context(), set, metav1.CreateOptions{})
		current, err := sets.Get(t.Context(), set.Name, metav1.GetOptions{})
		return err == nil && current.Status.ReadyReplicas == 1
	})
	pods := client.CoreV1().Pods("default")
	if err := errors.Join(sets.Delete(t.Context(), set.Name, metav1.DeleteOptions{}),
		pods.DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{})); err != nil {
		t.Fatal(err)
	}
	bed.Eventually(t, "the pod to finish", func() bool {
		left, err := pods.List(t.Context(), metav1.ListOptions{})
		return err == nil && !slices.ContainsFunc(left.Items, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil })
	})
	if version, err := client.ServerVersion(); err != nil || version.GitVersion != rke2.version {
		t.Errorf("/version: %v, %v", version, err)
	}
	if !strings.Contains(second.AuditLog()+third.AuditLog(), `"username":"system:node:agent"`) {
		t.Error("the audit log does not show the agent's kubelet")
	}

	wantExit(t, second.Run("rke2", "etcd-snapshot", "save", "--name", "before"), 0, "Snapshot before-second-")
	if err := client.CoreV1().Nodes().Delete(t.Context(), "first", metav1.DeleteOptions{}); err != nil {
		t.Fatal(err)
	}
	waitLeftEtcd := func(name string) {
		bed.Eventually(t, name+" to leave etcd", func() bool {
			members := second.Shell("curl -sSk https://127.0.0.1:9345/db/info")
			return strings.Contains(members, "second-") && !strings.Contains(members, name+"-")
		})
	}
	waitLeftEtcd("first")
	remove := []byte(`{"metadata":{"annotations":{"etcd.rke2.cattle.io/remove":"true"}}}`)
	if _, err := client.CoreV1().Nodes().Patch(t.Context(), "third", types.MergePatchType, remove, metav1.PatchOptions{}); err != nil {
		t.Fatal(err)
	}
	waitLeftEtcd("third")

	third.PowerCut()
	second.Shell("systemctl stop rke2-server; rke2 server --cluster-reset --cluster-reset-restore-path " +
		rke2.data("server/db/snapshots/before-*") + "; systemctl start rke2-server")
	if _, err := client.CoreV1().Nodes().Get(t.Context(), "first", metav1.GetOptions{}); err != nil {
		t.Errorf("the snapshot did not bring back the deleted Node: %v", err)
	}
}

func TestBedSQLite(t *testing.T) {
	t.Parallel()
	m := bed.NewCluster(t).Boot("only")
	m.WaitActive(k3s.installByHand(t, m, "server", ""))
	wantExit(t, m.Run("sqlite3", k3s.data("server/db/state.db"), "PRAGMA journal_mode; SELECT value FROM kine"), 0, "wal", k3s.version)
	wantExit(t, m.Run("k3s", "etcd-snapshot", "save"), 1, "etcd datastore disabled")
	wantExit(t, m.Run("curl", "-sk", "-H", "X-Remote-User: system:admin", "https://127.0.0.1:6443/version"), 0, "Unauthorized")
}

func TestBedAPIServer(t *testing.T) {
	t.Parallel()
	nodes := kubernetes.NewForConfigOrDie(bed.NewAPIServer(t).NodeConfig("own")).CoreV1().Nodes()
	for name, forbidden := range map[string]bool{"own": false, "other": true} {
		_, err := nodes.Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
		if (err != nil) != forbidden || apierrors.IsForbidden(err) != forbidden {
			t.Errorf("a kubelet registers Node %s: %v", name, err)
		}
	}
}

func waitJournal(t *testing.T, m *bed.Machine, unit, text string) {
	t.Helper()
	bed.Eventually(t, text+" on "+m.Name, func() bool { return strings.Contains(m.Journal(unit), text) })
}
