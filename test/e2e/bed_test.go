//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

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
		server.Shell("rm " + f.data("agent/images/*") + "; systemctl restart --no-block " + f.serverUnit)
		waitJournal(t, server, f.serverUnit, "lookup index.docker.io")
	})
}

func waitJournal(t *testing.T, m *bed.Machine, unit, text string) {
	t.Helper()
	bed.Eventually(t, text+" on "+m.Name, func() bool { return strings.Contains(m.Journal(unit), text) })
}
