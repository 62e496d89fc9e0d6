//go:build e2e

package e2e

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/rkeboot/rkeboot/test/bed"
	"github.com/rkeboot/rkeboot/test/rancher"
)

const systemAgent = "rancher-system-agent.service"

// customCluster is a Rancher on a network of its own, and the file that joins it.
type customCluster struct {
	*rancher.Rancher
	t       *testing.T
	network *bed.Network
	file    string
}

func newCustomCluster(t *testing.T) *customCluster {
	t.Parallel()
	c := &customCluster{Rancher: rancher.NewRancher(), t: t, network: bed.NewNetwork(t)}
	program := filepath.Join(t.TempDir(), "agent")
	build := exec.Command("go", "build", "-ldflags=-s -w", "-o", program, "../rancher/agent")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	output, err := build.CombinedOutput()
	if err == nil {
		c.Agent, err = os.ReadFile(program)
	}
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	c.ServedAt(c.network.ServeTLS(c))
	c.file = fmt.Sprintf(`rancher:
  url: %s
  token: %s
  ca-checksum: %x
  agent-sha256: %x
  roles: [etcd, controlplane]
node-name: first
node-label: [tier=gpu, zone=a]
node-taint: ["dedicated=gpu:NoSchedule"]
`, c.URL, rancher.RegistrationToken, sha256.Sum256([]byte(c.CA)), sha256.Sum256(c.Agent))
	return c
}

// with returns the file with another line for a key, or with none.
func (c *customCluster) with(key, line string) string {
	return regexp.MustCompile(`(?m)\b`+key+`: .*$`).ReplaceAllLiteralString(c.file, line)
}

// expect is wantExit, and also that no secret was printed.
func (c *customCluster) expect(result bed.Result, exit int, texts ...string) {
	c.t.Helper()
	wantExit(c.t, result, exit, texts...)
	if strings.Contains(result.Output(), rancher.SecretPrefix) {
		c.t.Fatalf("a secret was printed: %s", result)
	}
}

func (c *customCluster) untouched(m *bed.Machine, do func()) {
	c.t.Helper()
	before := m.Snapshot()
	do()
	wantUntouched(c.t, m, before)
}

func TestRancherRegistersFromUserData(t *testing.T) {
	c := newCustomCluster(t)
	c.Faults["GET /cacerts"] = []int{502}
	c.Faults["GET /v3/connect/agent"] = []int{401, 503, 0, 0, -504}
	c.Unprepared = 2
	m := c.network.Boot("first", bed.UserData("#cloud-config\nwrite_files:\n  - path: /etc/rkeboot/config.yaml\n    permissions: '0600'\n    content: |"+
		strings.ReplaceAll("\n"+c.file, "\n", "\n      ")+"\nruncmd: [rkeboot]\n"))
	m.WaitCloudInit()
	c.expect(m.Run("cat", "/run/rkeboot/result.json"), 0, `"exit": 0`, `"changed": true`, `"unit": "`+systemAgent)
	c.expect(bed.Result{Stdout: m.Console() + m.Journal(systemAgent)}, 0, "Rancher's system agent is active", "watching the plan; strict=true")

	want := map[string]string{
		"Id":        strings.TrimSpace(m.ReadFile("/etc/rancher/agent/cattle-id")),
		"Role-Etcd": "true", "Role-Control-Plane": "true", "Role-Worker": "false", "Node-Name": "first",
		"Labels": "cattle.io/os=linux,tier=gpu,zone=a", "Taints": "dedicated=gpu:NoSchedule",
	}
	for _, header := range c.Machines { // the second after a lost reply
		for name, value := range want {
			if got := header.Get("X-Cattle-" + name); got != value {
				t.Errorf("%s: got %q, want %q", name, got, value)
			}
		}
	}
	modes := m.Shell("cd /var/lib/rancher/agent; stat -c %a . interlock *.json /etc/rancher/agent /etc/rancher/agent/*")
	if diff := cmp.Diff(strings.Fields("700 700 600 700 600 600"), strings.Fields(modes)); diff != "" {
		t.Error(diff)
	}

	// What Rancher does next must not trouble later runs.
	m.Shell(`mkdir -p /etc/rancher/rke2/config.yaml.d; echo '{"profile": "cis"}' >/etc/rancher/rke2/config.yaml.d/50-rancher.yaml
		echo '# upgraded' >>/etc/rancher/agent/config.yaml`)
	pid := m.UnitPID(systemAgent)
	c.untouched(m, func() {
		c.expect(m.Run("rkeboot"), 0, "nothing changed")
		c.expect(m.Run("rkeboot", "check"), 0, "pass")
		c.expect(m.Run("rkeboot", "--dry-run"), 0, "is as the file says")
		c.expect(applyFile(m, c.with("roles", "roles: [worker]")), 3, "rancher.roles cannot change")
		c.expect(applyFile(m, rke2.serverFile(t)), 3, "Rancher's system agent manages this host")
	})
	c.expect(applyFile(m, c.with("token", "token: rotated-since")), 0, "nothing changed", "is not used")
	if m.UnitPID(systemAgent) != pid || len(c.Machines) != 2 {
		t.Fatalf("a later run restarted the agent, or registered again (%d times in all)", len(c.Machines))
	}

	// A restart waits for the agent's work, and is still owed after a kill.
	const busy, pending = "/var/lib/rancher/agent/interlock/applyinator-active", "/var/lib/rancher/agent/interlock/restart-pending"
	proxied := c.file + "proxy: {https: 'http://" + bed.HostIP + ":3128'}\n"
	m.WriteFile(busy, "", 0o600)
	run := m.Start(proxied, "rkeboot", "--config", "-")
	run.WaitOutput("once it is idle")
	run.Signal(syscall.SIGKILL)
	run.Wait()
	if m.UnitPID(systemAgent) != pid || !m.Exists(pending) {
		t.Fatal("the agent was restarted in the middle of its work, or was not asked to pause")
	}
	m.Shell("rm " + busy)
	c.expect(applyFile(m, proxied), 0, "restarting "+systemAgent)
	waitJournal(t, m, systemAgent, "proxy=http://"+bed.HostIP)
	c.expect(applyFile(m, proxied), 0, "nothing changed")
}

func TestRancherNamesEachFault(t *testing.T) {
	c := newCustomCluster(t)
	m := c.network.Boot("faults")
	program, other := c.Agent, strings.Repeat("ab", 32)
	c.untouched(m, func() {
		c.expect(applyFile(m, c.file, "--dry-run"), 0, "install /usr/local/bin/rancher-system-agent", "register with "+c.URL, "start "+systemAgent)
		c.expect(applyFile(m, c.with("url", `url: ""`)), 2, "rancher.url")
		c.expect(applyFile(m, c.with("url", "url: "+c.URL+"/dashboard")), 3, "is an HTML page, not a CA")
		c.expect(applyFile(m, c.with("url", "url: https://"+bed.HostIP+":1")+"wait: {timeout: 2s}"), 3, "timed out", "connection refused")
		c.expect(applyFile(m, c.with("token", "token: mistyped")+"wait: {timeout: 8s}"), 3, "knows no cluster with this registration token", "join address: "+c.URL)
		c.expect(applyFile(m, c.with("token", "token-file: /run/absent")), 2, "rancher.token-file /run/absent is missing")
		c.expect(applyFile(m, c.with("ca-checksum", "ca-checksum: "+other)), 3, "does not match the CA")
		c.expect(applyFile(m, c.with("ca-checksum", "")), 3, "unknown authority", "set rancher.ca-checksum")
		c.expect(applyFile(m, c.with("agent-sha256", "agent-sha256: "+other)), 4, "and rancher.agent-sha256 is")

		c.Do(func() { c.Agent = nil })
		c.expect(applyFile(m, c.file), 4, "is an HTML page, not the system agent")
		c.Do(func() { c.Agent = []byte("#!/bin/sh\n") })
		c.expect(applyFile(m, c.with("agent-sha256", "")), 4, "is not a Linux program")
		c.Do(func() { c.Agent, c.Settings["cacerts"] = program, "" })
		c.expect(applyFile(m, c.file), 3, "Rancher has no CA of its own")

		_, otherCA := c.network.ServeTLS(c)
		c.Do(func() { c.Settings["cacerts"] = otherCA })
		c.expect(applyFile(m, c.with("ca-checksum", fmt.Sprintf("ca-checksum: %x", sha256.Sum256([]byte(otherCA))))), 3, "must come from its cacerts")
	})
	if len(c.Machines) > 0 {
		t.Fatal("a failed run registered the machine")
	}

	c.Do(func() {
		c.Settings["cacerts"], c.Faults["GET "+rancher.PlanPath] = c.CA, slices.Repeat([]int{401}, 100)
	})
	m.Shell("mount --bind /usr/local /usr/local") // which moves the agent to /opt
	m.WriteFile("/etc/ssl/certs/public.pem", c.CA, 0o644)
	c.file = c.with("ca-checksum", "")
	fromFile := c.with("token", "token-file: /etc/token") + "files: {/etc/token: \"" + rancher.RegistrationToken + "\\r\\n\"}\n"
	c.expect(applyFile(m, fromFile), 5, "journal of "+systemAgent, "error while connecting to Kubernetes cluster with [redacted]")
	c.Do(func() { clear(c.Faults) })
	c.expect(applyFile(m, fromFile), 0, "is active")
	waitJournal(t, m, systemAgent, "strict=false")
	c.expect(m.Run("cat", "/etc/systemd/system/"+systemAgent, "/etc/systemd/system/rancher-system-agent.env"), 0,
		"/opt/rancher-system-agent/bin/rancher-system-agent", ":/opt/rke2/bin:/opt/bin")

	c.expect(m.Run("rkeboot", "uninstall", "--yes"), 0)
	if left := m.Shell("find /etc /opt /var/lib -path '*rancher*agent*'"); left != "" || m.UnitPID(systemAgent) != 0 {
		t.Errorf("uninstall left the agent: %s", left)
	}
}
