//go:build e2e

// Package e2e tests the real binary in containers. It needs root: run `make test`.
package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rkeboot/rkeboot/test/bed"
)

// clusterToken is the tests' password for joining.
const clusterToken = "correct-horse-battery-staple"

// flavor is what differs between the distributions. It is written out here, so that
// the tests do not take the product's word for it.
type flavor struct {
	name                          string
	version, nextPatch, nextMinor string
	serverUnit, agentUnit         string
	joinPort                      int
}

var (
	rke2 = flavor{"rke2", bed.RKE2, bed.RKE2NextPatch, bed.RKE2NextMinor, "rke2-server", "rke2-agent", 9345}
	k3s  = flavor{"k3s", bed.K3s, bed.K3sNextPatch, bed.K3sNextMinor, "k3s", "k3s-agent", 6443}
)

// forBoth runs a test for each distribution, in parallel with other tests.
func forBoth(t *testing.T, test func(*testing.T, flavor)) {
	t.Parallel()
	for _, f := range []flavor{rke2, k3s} {
		t.Run(f.name, func(t *testing.T) {
			t.Parallel()
			test(t, f)
		})
	}
}

func (f flavor) etc(path string) string  { return "/etc/rancher/" + f.name + "/" + path }
func (f flavor) data(path string) string { return "/var/lib/rancher/" + f.name + "/" + path }

func (f flavor) joinURL(server *bed.Machine) string {
	return fmt.Sprintf("https://%s:%d", server.IP, f.joinPort)
}

// serverFile is the rkeboot file of a first server. Tests append their own keys.
func (f flavor) serverFile(t *testing.T) string {
	t.Helper()
	return "role: server\n" + f.commonKeys(t)
}

// agentFile is the rkeboot file of an agent that joins the server.
func (f flavor) agentFile(t *testing.T, server *bed.Machine) string {
	t.Helper()
	return "server: " + f.joinURL(server) + "\n" + f.commonKeys(t)
}

func (f flavor) commonKeys(t *testing.T) string {
	t.Helper()
	return fmt.Sprintf("token: %s\nversion: %s\nartifact:\n  source: %s\n", clusterToken, f.version, bed.Release(t, f.version))
}

// applyFile runs `rkeboot apply` on a file given on stdin.
func applyFile(m *bed.Machine, file string, flags ...string) bed.Result {
	return m.Pipe(file, append([]string{"rkeboot", "apply", "--config", "-"}, flags...)...)
}

// wantExit ends the test unless the command ended with the code and printed all the texts.
func wantExit(t *testing.T, result bed.Result, code int, texts ...string) {
	t.Helper()
	if result.Exit != code {
		t.Fatalf("want exit %d, got %s", code, result)
	}
	for _, text := range texts {
		if !strings.Contains(result.Output(), text) {
			t.Fatalf("want %q in the output, got %s", text, result)
		}
	}
}

// wantUntouched fails the test if any file of the machine changed since the snapshot, which left out the same paths.
func wantUntouched(t *testing.T, m *bed.Machine, before bed.Tree, ignored ...string) {
	t.Helper()
	if changes := before.Changes(m.Snapshot(ignored...)); changes != nil {
		t.Errorf("files changed on %s: %q", m.Name, changes)
	}
}

// installByHand leaves what upstream's installer would, with this config.yaml, and starts the unit
// without waiting for it. It returns the unit's name.
func (f flavor) installByHand(t *testing.T, m *bed.Machine, role, config string) string {
	t.Helper()
	unit := map[string]string{"server": f.serverUnit, "agent": f.agentUnit}[role]
	install := `tar -C /usr/local -xzf rke2.linux-$arch.tar.gz; cp rke2-images.linux-$arch.tar.zst $images`
	if f == k3s {
		install = `install "k3s$(echo -$arch | sed s/-amd64//)" /usr/local/bin/k3s; cp k3s-airgap-images-$arch.tar.zst $images`
		m.WriteFile("/etc/systemd/system/"+unit+".service", fmt.Sprintf(k3sUnitByHand, unit, role), 0o644)
		m.WriteFile("/etc/systemd/system/"+unit+".service.env", "", 0o600)
	}
	m.WriteFile(f.etc("config.yaml"), config, 0o600)
	m.Shell(fmt.Sprintf("cd %s; arch=$(dpkg --print-architecture) images=%s; mkdir -p $images; %s; systemctl enable --now --no-block %s",
		bed.Release(t, f.version), f.data("agent/images"), install, unit))
	return unit
}

const k3sUnitByHand = `[Unit]
Description=Lightweight Kubernetes
Wants=network-online.target
After=network-online.target

[Install]
WantedBy=multi-user.target

[Service]
Type=notify
EnvironmentFile=-/etc/default/%%N
EnvironmentFile=-/etc/sysconfig/%%N
EnvironmentFile=-/etc/systemd/system/%s.service.env
KillMode=process
Delegate=yes
LimitNOFILE=1048576
LimitNPROC=infinity
LimitCORE=infinity
TasksMax=infinity
TimeoutStartSec=0
Restart=always
RestartSec=5s
ExecStartPre=-/sbin/modprobe br_netfilter
ExecStartPre=-/sbin/modprobe overlay
ExecStart=/usr/local/bin/k3s \
    %s \

`
