//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"github.com/rkeboot/rkeboot/test/bed"
	"github.com/rkeboot/rkeboot/test/standin/wire"
)

// TestJoinConfig builds a cluster with nothing typed but the first server's file.
func TestJoinConfig(t *testing.T) {
	forBoth(t, func(t *testing.T, f flavor) {
		network := bed.NewNetwork(t)
		server, agent, second := network.Boot("server"), network.Boot("agent"), network.Boot("second")
		const agentToken, systemCAs = "for-agents-only", "/etc/ssl/certs/ca-certificates.crt"
		file := f.serverFile(t) + "agent-token: " + agentToken + "\ncluster-domain: example.test\nwait: {for: ready}\n"
		file += "registries: {configs: {private.example: {tls: {ca_file: /etc/corp.pem}}, public.example: {tls: {ca_file: " + systemCAs + "}}}}\n"
		server.WriteFile("/etc/corp.pem", "the company's CA", 0o644)
		if f == k3s {
			file += "cluster-init: true\n"
		}
		wantExit(t, agent.Run("rkeboot", "status"), 5, "this host is not a node")
		wantExit(t, applyFile(server, file), 0)

		forAgent := server.Shell("rkeboot join-config")
		if strings.Contains(forAgent, clusterToken) {
			t.Errorf("an agent's file holds the server token:\n%s", forAgent)
		}
		if !strings.Contains(forAgent, "the company's CA") || strings.Contains(forAgent, systemCAs+":") || !server.Exists(systemCAs) {
			t.Errorf("an agent's file should bring the private CA, and leave the system's to its packages:\n%.2000s", forAgent)
		}
		wantExit(t, agent.Pipe(forAgent, "setpriv", "--reuid=65534", "--clear-groups", "rkeboot", "check", "--config", "-"), 0, "join-token", "accepted")
		wantExit(t, agent.Pipe(strings.Replace(f.agentFile(t, server), clusterToken, agentToken, 1), "rkeboot", "check", "--config", "-"), 0, "it is for agents")
		wantExit(t, agent.Pipe(f.agentFile(t, server), "rkeboot", "check", "--config", "-"), 3, "rejects the token")
		wantExit(t, agent.Pipe(forAgent+"\nwait: {for: ready}", "rkeboot", "--config", "-"), 0, "agent is Ready")
		wantExit(t, agent.Run("rkeboot", "join-config"), 2, "this node is an agent")
		wantExit(t, applyFile(second, server.Shell("rkeboot join-config --role server")), 0, "server is active")

		wantExit(t, server.Run("rkeboot", "kubeconfig"), 0, "server: https://"+server.IP+":6443", "client-")
		wantExit(t, server.Run("rkeboot", "kubeconfig", "--address", "fd00::1"), 0, "server: https://[fd00::1]:6443")

		wantExit(t, agent.Run("rkeboot", "status"), 0, f.version, "is active", "agent is Ready")
		agent.WriteFile(f.etc("config.yaml.d/a.yaml"), "debug: true", 0o600)
		wantExit(t, agent.Run("rkeboot", "status"), 0, "pending for "+f.etc("config.yaml.d/a.yaml"))

		// What it cannot break does not refuse a node that runs.
		agent.Shell("rm " + f.etc("config.yaml.d/a.yaml") + "; ip route del default")
		server.PowerCut()
		second.PowerCut()
		wantExit(t, applyFile(agent, forAgent), 0)
	})
}

// TestLateServer boots agents before their server, as a cloud does.
func TestLateServer(t *testing.T) {
	t.Parallel()
	network := bed.NewNetwork(t)
	server, right, wrong := network.Boot("server"), network.Boot("right"), network.Boot("wrong")
	file := k3s.agentFile(t, server)

	right.Shell("ip route del default; systemd-run -q sh -c 'sleep 2; ip route add default via " + bed.HostIP + "'")
	joins := right.Start(file, "rkeboot", "--config", "-")
	fails := wrong.Start(strings.Replace(file, clusterToken, "incorrect-horse", 1), "rkeboot", "--config", "-")
	joins.WaitOutput("starting k3s-agent")
	fails.WaitOutput("starting k3s-agent")
	wantExit(t, applyFile(server, k3s.serverFile(t)), 0)
	wantExit(t, joins.Wait(), 0, "warning: join-tcp: cannot connect", "this agent holds the server token")
	wantExit(t, fails.Wait(), 5, server.IP+":6443 rejects the token")

	wantExit(t, wrong.Run("rkeboot", "status", "--archive", "/root/report.tar.gz"), 5, "is not active after", server.IP+":6443 rejects the token")
	wrong.Shell("cd " + k3s.data("agent") + "; mkdir -p containerd; echo 'the token is incorrect-horse' >>containerd/containerd.log")
	wrong.Run("rkeboot", "status", "--archive", "/root/report.tar.gz")
	archive := wrong.Shell("stat -c %a /root/report.tar.gz; tar -xzOf /root/report.tar.gz")
	for _, text := range []string{"600\n", `"exit": 5`, "Starting k3s agent", "the token is [redacted]"} {
		if !strings.Contains(archive, text) || strings.Contains(archive, "incorrect-horse") {
			t.Fatalf("want %q and no token in the archive:\n%s", text, archive)
		}
	}
	wantExit(t, applyFile(wrong, file, "--dry-run"), 0, "warning: agent-token: this agent holds the server token")
	wantExit(t, applyFile(wrong, "role: server\n"+file, "--dry-run"), 3, "has no etcd to join", "cluster-init")
}

func TestDiagnosis(t *testing.T) {
	t.Parallel()
	m := bed.NewNetwork(t).Boot("server")
	m.Shell(quickRestarts(k3s.serverUnit))
	for _, c := range []struct {
		name   string
		script wire.Script
		cause  string
	}{
		{"a known fault at level info", wire.Script{Journal: []string{wire.Line("info", "this server is not a member of the etcd cluster")}, Then: wire.Hang},
			"is not the one that etcd knows"},
		{"an unknown panic", wire.Script{Journal: []string{"panic: assignment to entry in nil map", "goroutine 1 [running]:"}, Then: wire.Crash},
			"k3s keeps exiting: panic: assignment to entry in nil map"},
		{"containerd's own log", wire.Script{ContainerdLog: []string{"containerd: failed to load TOML: table runtimes already exists"}, Then: wire.Hang},
			"containerd.log says: containerd: failed to load TOML"},
	} {
		m.Script(c.script)
		m.Run("systemctl", "stop", k3s.serverUnit)
		result := applyFile(m, k3s.serverFile(t))
		_, verdict, _ := strings.Cut(result.Stderr, "\nerror: ")
		if result.Exit != 5 || !strings.Contains(verdict, c.cause) {
			t.Errorf("%s: want exit 5 for %q, got %s", c.name, c.cause, result)
		}
	}
	wantExit(t, m.Run("rkeboot", "status"), 5, "containerd.log says")

	m.Script()
	m.Shell("systemctl stop " + k3s.serverUnit)
	wantExit(t, applyFile(m, k3s.serverFile(t)), 0)
}
