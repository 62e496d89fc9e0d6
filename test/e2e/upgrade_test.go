//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rkeboot/rkeboot/test/bed"
	"github.com/rkeboot/rkeboot/test/standin/wire"
)

func startApply(m *bed.Machine, file string) *bed.Process {
	return m.Start(file, "rkeboot", "--config", "-")
}

// It runs alone: five nodes take both cores of a small machine.
func TestUpgradeFiveNodesAtOnce(t *testing.T) {
	f, network := rke2, bed.NewCluster(t)
	var all []*bed.Machine
	for _, name := range []string{"server-1", "server-2", "server-3", "agent-1", "agent-2"} {
		all = append(all, network.Boot(name))
	}
	first, servers := all[0], all[:3]
	fileOf := func(m *bed.Machine) string {
		switch {
		case m == first:
			return f.serverFile(t)
		case slices.Contains(servers, m):
			return f.agentFile(t, first) + "role: server\n"
		}
		return f.agentFile(t, first)
	}
	wantExit(t, applyFile(first, fileOf(first)), 0)
	together(t, all[1:], func(m *bed.Machine) *bed.Process { return startApply(m, fileOf(m)+"wait: {for: ready}\n") })
	k := kubectlOn(first)
	k.deploy(t, "web", 5, 4, "")
	mark := func(name string) {
		given(k.CoreV1().ConfigMaps("default").Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{}))(t)
	}
	mark("before")
	command := upgradeArgs(t, f.nextMinor)

	first.Script(wire.Script{Then: wire.RefuseSnapshot})
	wantExit(t, first.Run(command...), 6, "no snapshot")
	first.Script()
	k.wantNode(t, first, f.version, false)
	wantNoTurns(t, first)
	earlier := len(doneByRkeboot(t, servers))

	stop := watchFromOutside(t, network, servers, "web", 4)
	together(t, all, func(m *bed.Machine) *bed.Process { return m.Start("", command...) })
	if restarted := stop(); len(restarted) != len(servers) {
		t.Errorf("the watcher saw only %v restart", restarted)
	}
	for _, m := range all {
		k.wantNode(t, m, f.nextMinor, false)
	}
	wantNoTurns(t, all[3])
	wantOrderlyRollout(t, doneByRkeboot(t, servers)[earlier:])

	t.Run("restarts for configuration take turns", func(t *testing.T) {
		stop := watchFromOutside(t, network, servers, "web", 4)
		output := together(t, servers[1:], func(m *bed.Machine) *bed.Process {
			return startApply(m, f.at(t, fileOf(m), f.nextMinor)+"tls-san: [api.example]\n")
		})
		if restarted := stop(); len(restarted) != 2 || strings.Contains(output, "draining") {
			t.Errorf("restarted %v, saying:\n%s", restarted, output)
		}
	})

	file, name, _ := strings.Cut(statusOfFleet(t, first).Rollout.Snapshot, " on ")
	mark("after")
	k.dropBudget(t, "web")
	t.Run("a server looks again before it goes on", func(t *testing.T) {
		looksAgain(t, servers[0].With(t), servers[1].With(t), servers[2].With(t))
	})

	t.Run("the first snapshot restores", func(t *testing.T) {
		server := all[slices.IndexFunc(all, func(m *bed.Machine) bool { return m.Name == name })].With(t)
		for _, m := range all {
			m.Shell("systemctl stop rke2-server rke2-agent")
		}
		server.Shell("sed -i /^server:/d " + f.etc("config.yaml") + "; rke2 server --cluster-reset --cluster-reset-restore-path " + file + "; systemctl start rke2-server")
		marks := kubectlOn(server).CoreV1().ConfigMaps("default")
		given(marks.Get(t.Context(), "before", metav1.GetOptions{}))(t)
		if _, err := marks.Get(t.Context(), "after", metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			t.Errorf("what came after the snapshot: %v", err)
		}
	})
}

// looksAgain changes the cluster under two upgrades: one server's turn goes to
// another, and during that one's drain the third server goes down.
func looksAgain(t *testing.T, failing, interrupted, draining *bed.Machine) {
	const patch = "v1.34.4+rke2r1"
	k, command := kubectlOn(draining), upgradeArgs(t, patch)
	k.deploy(t, "precious", 1, 1, draining.Name)

	killed := interrupted.Start("", command...)
	killed.WaitOutput("restarting")
	kill(killed)
	killed.Wait()
	interrupted.Shell("systemctl start " + rke2.serverUnit) // waits out the restart, if that had begun
	wantExit(t, draining.Run("rkeboot", "upgrade", "--release", interrupted.Name), 0, "released")

	pid, holder := draining.UnitPID(rke2.serverUnit), draining.Start("", command...)
	holder.WaitOutput("The disruption budget precious")
	resumed := interrupted.Start("", "rkeboot")
	resumed.WaitOutput("waiting for " + draining.Name)

	failing.Shell("systemctl stop " + rke2.serverUnit)
	bed.Eventually(t, "a quorum without "+failing.Name, func() bool { _, err := k.serving(t.Context(), "precious"); return err == nil })
	k.dropBudget(t, "precious")
	holder.WaitOutput("waiting for the API server of " + failing.Name + " to be healthy")
	if draining.UnitPID(rke2.serverUnit) != pid || strings.Contains(resumed.Output(), "finishing") {
		t.Errorf("a server went on while another was down:\n%s\n%s", holder.Output(), resumed.Output())
	}

	failing.Shell("systemctl start " + rke2.serverUnit)
	wantExit(t, holder.Wait(), 0)
	wantExit(t, resumed.Wait(), 0, "finishing the interrupted change")
	k.wantNode(t, draining, patch, false)
	k.wantNode(t, interrupted, patch, false)
	wantNoTurns(t, failing)
}

// smallCluster is one K3s server on SQLite with two agents. Each of its cases
// begins where the one before ended.
type smallCluster struct {
	kubectl
	server, a, b *bed.Machine
	patch        int // of the agent a
}

// latest leaves the agents room for one patch after another.
const latest = "v1.34.30+k3s1"

func TestUpgradeUnderFaults(t *testing.T) {
	t.Parallel()
	network := bed.NewCluster(t)
	c := &smallCluster{server: network.Boot("server"), a: network.Boot("a"), b: network.Boot("b")}
	wantExit(t, applyFile(c.server, k3s.serverFile(t)), 0)
	together(t, []*bed.Machine{c.a, c.b}, func(m *bed.Machine) *bed.Process {
		return startApply(m, k3s.agentFile(t, c.server)+"wait: {for: ready}\n")
	})
	c.kubectl = kubectlOn(c.server)

	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"an agent does not go before the servers", c.agentAlone},
		{"a server on SQLite is stranded, then mended", c.serverOnSQLite},
		{"a blocked drain backs out", c.blockedDrain},
		{"a broken version rolls back and stops the others", c.brokenVersion},
		{"a kill at every step resumes", c.killedAnywhere},
		{"so does a server's", c.serverKilledAnywhere},
		{"a credential comes with the version", c.credentialInFiles},
	} {
		if !t.Run(step.name, func(t *testing.T) {
			c.server, c.a, c.b = c.server.With(t), c.a.With(t), c.b.With(t)
			step.run(t)
		}) {
			return
		}
	}
}

func (c *smallCluster) impatientFile(t *testing.T, version string) string {
	return k3s.at(t, k3s.agentFile(t, c.server), version) + "upgrade: {timeout: 3s}\n"
}

func (c *smallCluster) nextPatch() string {
	c.patch++
	return fmt.Sprintf("v1.34.%d+k3s1", c.patch)
}

func (c *smallCluster) agentAlone(t *testing.T) {
	before := c.a.Snapshot()
	wantExit(t, applyFile(c.a, c.impatientFile(t, latest)), 6, "no server has begun", "server ("+k3s.version+")")

	wantExit(t, c.server.Run(upgradeArgs(t, k3s.version)...), 0) // grants the role
	wantExit(t, applyFile(c.a, c.impatientFile(t, latest)), 6, "may not be a minor ahead of server ("+k3s.version+")")
	wantUntouched(t, c.a, before)

	wantExit(t, applyFile(c.b, c.impatientFile(t, k3s.nextPatch)), 0, "waiting for the servers")
	c.wantNode(t, c.b, k3s.nextPatch, false)
	wantExit(t, applyFile(c.b, k3s.at(t, k3s.agentFile(t, c.server), k3s.nextPatch)), 0) // patient again
}

func (c *smallCluster) serverOnSQLite(t *testing.T) {
	// Each transaction moves a unit between two rows, so a torn copy has another sum.
	db := k3s.data("server/db/state.db")
	c.server.Shell("sqlite3 " + db + ` 'CREATE TABLE t (n, pad); INSERT INTO t VALUES (0, zeroblob(99999)), (0, zeroblob(99999))'`)
	writer := c.server.Start("", "sh", "-c", `while [ ! -e /run/stop ]; do
		echo 'BEGIN IMMEDIATE; UPDATE t SET n=n+1 WHERE rowid=1; UPDATE t SET n=n-1 WHERE rowid=2; COMMIT;'; sleep 0.01
	done | sqlite3 -bail -cmd '.timeout 30000' -cmd 'PRAGMA wal_autocheckpoint=20' `+db)

	c.server.Script(wire.Script{Version: latest, Then: wire.Crash})
	upgrade := c.server.Start("", upgradeArgs(t, latest)...)
	upgrade.WaitOutput("saved /var")
	c.server.Shell("touch /run/stop")
	wantExit(t, writer.Wait(), 0)
	wantExit(t, upgrade.Wait(), 5, "its API is down while", "not rolled back across a minor", "stays cordoned", "snapshots/rkeboot-v1.33.4-k3s1-server")
	wantExit(t, c.server.Run("rkeboot", "status"), 5, "stranded", "cordoned")
	copied := c.server.Shell("sqlite3 " + k3s.data("server/db/snapshots/*/state.db") + ` 'PRAGMA integrity_check; SELECT sum(n), max(n) > 0 FROM t; SELECT value FROM kine'`)
	if copied != "ok\n0|1\n"+k3s.version {
		t.Errorf("the snapshot holds %q", copied)
	}

	c.server.Script()
	wantExit(t, c.server.Run("rkeboot"), 0, "uncordoning")
	c.wantNode(t, c.server, latest, false)
	wantNoTurns(t, c.server)
}

func (c *smallCluster) blockedDrain(t *testing.T) {
	pods, file := c.CoreV1().Pods("default"), c.impatientFile(t, latest)
	given(pods.Create(t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "bare"},
		Spec:       corev1.PodSpec{NodeName: "a", Containers: []corev1.Container{{Name: "bare", Image: "bare"}}},
	}, metav1.CreateOptions{}))(t)
	c.deploy(t, "precious", 1, 1, "a")
	wantExit(t, c.server.Run(upgradeArgs(t, "v1.34.31+k3s1", "--dry-run")...), 0, "wait for a snapshot",
		"a drain of a would block: pod default/bare has no owner", "is held by the disruption budget precious")

	before := c.a.Snapshot()
	if result := applyFile(c.a, file); strings.Contains(result.Output(), "uncordoning") {
		t.Errorf("cordoned although a pod would be lost: %s", result)
	} else {
		wantExit(t, result, 6, "default/bare", "upgrade.delete-unowned-pods")
	}
	file = strings.Replace(file, "timeout: 3s", "timeout: 3s, delete-unowned-pods: true", 1)
	wantExit(t, applyFile(c.a, file), 6, "cannot drain a", "The disruption budget precious", "uncordoning")
	c.wantNode(t, c.a, k3s.version, false)
	wantNoTurns(t, c.a)
	wantUntouched(t, c.a, before)

	// Killed in the drain, with another node behind it that is killed too.
	draining := c.a.Start("", upgradeArgs(t, latest)...)
	draining.WaitOutput("The disruption budget precious")
	waiting := c.b.Start("", upgradeArgs(t, latest)...)
	waiting.WaitOutput("waiting for a (upgrade to " + latest + ": draining a")
	for _, process := range []*bed.Process{waiting, draining} {
		process.Signal(syscall.SIGKILL)
		process.Wait()
	}
	wantExit(t, c.a.Run("rkeboot", "status"), 0, "rkeboot cordoned a", "a holds a turn")
	for _, m := range []*bed.Machine{c.b, c.a} {
		wantExit(t, m.Run("rkeboot"), 0, "undoing the interrupted upgrade")
	}
	c.wantNode(t, c.a, k3s.version, false)
	wantNoTurns(t, c.server)
	c.dropBudget(t, "precious")
}

func (c *smallCluster) brokenVersion(t *testing.T) {
	const broken = "v1.34.0+k3s1"
	c.a.Script(wire.Script{Version: broken, Journal: []string{wire.Line("fatal", "a bad build")}, Then: wire.Crash})
	files := "cd /; sha256sum usr/local/bin/k3s etc/rancher/k3s/* var/lib/rancher/k3s/agent/images/* var/lib/rkeboot/receipt.json"
	before := c.a.Shell(files)

	failing := startApply(c.a, k3s.at(t, k3s.agentFile(t, c.server), broken)+"node-label: [new=true]\n")
	failing.WaitOutput("took a turn")
	behind := c.b.Start("", upgradeArgs(t, broken)...)
	wantExit(t, failing.Wait(), 5, "a bad build", k3s.version+" runs again")
	wantExit(t, behind.Wait(), 6, "a failed its upgrade to "+broken)
	c.wantNode(t, c.a, k3s.version, false)
	c.wantNode(t, c.b, k3s.nextPatch, false)
	if after := c.a.Shell(files); after != before {
		t.Errorf("restored\n%s\nin place of\n%s", after, before)
	}
	wantExit(t, c.a.Run("rkeboot"), 0, "nothing changed")
	wantExit(t, c.a.Run("rkeboot", "status"), 0, "a keeps the turn of its failed upgrade")
	wantExit(t, c.b.Run("rkeboot", "upgrade", "--status"), 0, "FAILED")

	// A cordon that was there stays.
	wantExit(t, c.server.Run("rkeboot", "upgrade", "--release", "a"), 0, "released")
	given(c.CoreV1().Nodes().Patch(t.Context(), "b", types.MergePatchType, []byte(`{"spec":{"unschedulable":true}}`), metav1.PatchOptions{}))(t)
	wantExit(t, c.b.Run(upgradeArgs(t, broken)...), 0)
	c.wantNode(t, c.b, broken, true)

	killed := c.a.Start("", upgradeArgs(t, broken)...)
	killed.WaitOutput("rolling back")
	killed.Signal(syscall.SIGKILL)
	killed.Wait()
	wantExit(t, c.a.Run("rkeboot"), 5, k3s.version+" runs again")
	c.wantNode(t, c.a, k3s.version, false)
}

// The turn and the drain need the credential before the run has written it.
func (c *smallCluster) credentialInFiles(t *testing.T) {
	const version = "v1.34.29+k3s1"
	file := k3s.at(t, k3s.agentFile(t, c.server), version) + adminInFiles(c.server)
	wantExit(t, applyFile(c.b, file), 0, "took a turn")
	c.wantNode(t, c.b, version, true)
	wantNoTurns(t, c.server)

	events := doneByRkeboot(t, []*bed.Machine{c.server})
	if last := events[len(events)-1]; last.User.Username != "system:admin" {
		t.Errorf("b acted as %s", last.User.Username)
	}
}

// interruption ends a run once it has printed a text.
type interruption struct {
	after string
	do    func(*bed.Process)
}

func kill(p *bed.Process) { p.Signal(syscall.SIGKILL) }

// survives has a machine take one patch after another, each interrupted once.
func (c *smallCluster) survives(t *testing.T, m *bed.Machine, file string, points ...interruption) {
	cutShort := 0
	for _, point := range points {
		version := c.nextPatch()
		file := k3s.at(t, file, version) + fmt.Sprintf("node-label: [patch=%d]\n", c.patch)
		process := startApply(m, file)
		process.WaitOutput(point.after)
		point.do(process)
		first, second := process.Wait(), applyFile(m, file)
		t.Logf("interrupted after %q: %s\nthen: %s", point.after, first, second)
		wantExit(t, second, 0)
		c.wantNode(t, m, version, false)
		wantNoTurns(t, c.server)
		if left := m.Shell("find /usr/local /etc /var/lib -name '*.rkeboot-staged' -o -name transaction.json"); left != "" {
			t.Fatalf("left after %q: %s", point.after, left)
		}
		if first.Exit != 0 {
			cutShort++
		}
	}
	if cutShort < len(points)-1 { // the last step may outrun its signal
		t.Errorf("only %d of %d runs were cut short", cutShort, len(points))
	}
}

func (c *smallCluster) serverKilledAnywhere(t *testing.T) {
	c.patch = 30 // that of latest
	c.survives(t, c.server, k3s.serverFile(t),
		interruption{"saving a snapshot", kill}, interruption{"draining server", kill}, interruption{"going live", kill}, interruption{"restarting", kill})
}

func (c *smallCluster) killedAnywhere(t *testing.T) {
	c.survives(t, c.a, k3s.agentFile(t, c.server), []interruption{
		{"verifying", kill},
		{"took a turn", kill},
		{"draining a", func(p *bed.Process) { p.Signal(syscall.SIGTERM) }},
		{"going live", kill},
		{"write /etc/rancher", kill},
		{"restarting", kill},
		{"restarting", func(*bed.Process) { c.a.PowerCut(); c.a.PowerOn() }},
		{"restarting", func(p *bed.Process) { time.Sleep(time.Second / 2); p.Signal(syscall.SIGTERM) }}, // its Node reports after a second
		{"uncordoning", kill},
	}...)

	version := c.nextPatch()
	process := c.a.Start("", upgradeArgs(t, version)...)
	process.WaitOutput("took a turn")
	process.Signal(syscall.SIGHUP) // as when ssh drops
	wantExit(t, process.Wait(), 0)
	c.wantNode(t, c.a, version, false)
}
