//go:build vm

// Package vm tests what needs a kernel of its own: an image that Packer built,
// seed disks, modules, the clock and the power.
package vm

import (
	"strings"
	"testing"
)

const serverUserData = `#cloud-config
write_files:
  - path: /etc/rkeboot/config.yaml
    permissions: "0600"
    content: |
      role: server
      token: secret-of-servers
      agent-token: secret-of-agents
      profile: cis
runcmd:
  - rkeboot
`

const (
	interpreter = "#!/usr/local/bin/rkeboot --config\n"
	joinAs      = "server: https://10.77.0.1:9345\ntoken: "
)

// TestVMs is one story, since each boot takes most of a minute.
func TestVMs(t *testing.T) {
	dir := t.TempDir()
	image := buildImage(t, dir)
	t.Run("the image has no identity", func(t *testing.T) { inspectImage(t, image) })

	server, agent, third := newMachine(t, dir, "server", 1, image), newMachine(t, dir, "agent", 2, image), newMachine(t, dir, "third", 3, image)
	server.powerOn(t, configDrive(t, "server", serverUserData))
	agent.powerOn(t, noCloudDisk(t, "agent", interpreter+joinAs+"secret-of-agents\n"))
	contains(t, server.verdict(t), bakedVersion+" server is active")
	contains(t, agent.verdict(t), bakedVersion+" agent is active")

	next := pack(t, nextVersion)
	releaseDisk := iso(t, "release", next)
	third.powerOn(t, noCloudDisk(t, "third", interpreter+joinAs+"a-wrong-secret\n"), releaseDisk)

	t.Run("the first-boot unit leaves the boot to cloud-init", func(t *testing.T) {
		for _, m := range []*machine{server, agent} {
			contains(t, m.shell(t, "systemctl is-system-running --wait || systemctl --failed; cloud-init status"), "running\nstatus: done")
			contains(t, m.shell(t, "journalctl --unit rkeboot.service --output cat"), "skipped")
			if strings.Count(m.console(), "\nrkeboot: ") != 1 || strings.Contains(m.console(), "secret-of") {
				t.Errorf("want one verdict and no secret on the console of %s", m.name)
			}
		}
	})
	t.Run("each VM is one of a kind", func(t *testing.T) {
		for _, file := range []string{"/etc/machine-id", "/etc/ssh/ssh_host_ed25519_key.pub", "/etc/rancher/node/password"} {
			if server.shell(t, "cat "+file) == agent.shell(t, "cat "+file) {
				t.Errorf("both have the same %s", file)
			}
		}
	})
	t.Run("the host is prepared", func(t *testing.T) { testPreparation(t, server, agent) })
	t.Run("a step of the clock restarts nothing", func(t *testing.T) { testClock(t, agent) })
	agent.cutPower()

	t.Run("a wrong token is named on the console", func(t *testing.T) {
		contains(t, third.verdict(t), "failed with exit 3", "token")
		contains(t, third.shell(t, "cloud-init status --wait || true"), "status: error")
		if strings.Contains(third.console(), "a-wrong-secret") {
			t.Error("the console shows the token")
		}
	})
	t.Run("power cuts", func(t *testing.T) { testPowerCuts(t, third, next, releaseDisk) })
}

func testPreparation(t *testing.T, server, agent *machine) {
	contains(t, server.shell(t, "stat --file-system --format %T /sys/fs/cgroup"), "cgroup2fs")
	const hardening = "sysctl vm.overcommit_memory kernel.panic kernel.panic_on_oops"
	contains(t, server.shell(t, hardening+"; id etcd"), "overcommit_memory = 1\n", "panic = 10\n", "panic_on_oops = 1\n", "(etcd) gid=")
	contains(t, agent.shell(t, hardening), "overcommit_memory = 0\n")

	// The baked files did this much at boot. A run must also do it at once, on a
	// host that lacks them. With the unit up, its own modprobe has no part in it.
	const live = "ls /sys/module/br_netfilter /sys/module/overlay >/dev/null; sysctl net.ipv4.ip_forward net.bridge.bridge-nf-call-iptables"
	contains(t, agent.shell(t, live), "ip_forward = 1", "iptables = 1")
	agent.shell(t, "rm /etc/modules-load.d/rkeboot.conf /etc/sysctl.d/90-rkeboot.conf; rmmod br_netfilter overlay; sysctl net.ipv4.ip_forward=0")
	keepsRunning(t, agent, "rkeboot")
	contains(t, agent.shell(t, live), "ip_forward = 1", "iptables = 1")
}

func testClock(t *testing.T, m *machine) {
	for _, step := range []string{"1 year ago", "2 years"} {
		keepsRunning(t, m, "date --set '"+step+"'; rkeboot")
	}
}

func keepsRunning(t *testing.T, m *machine, script string) {
	t.Helper()
	const pid = "systemctl show --property MainPID rke2-agent"
	before := m.shell(t, pid)
	output := m.shell(t, script)
	if after := m.shell(t, pid); after != before || after == "MainPID=0" {
		t.Errorf("%s: from %s to %s:\n%s", script, before, after, output)
	}
}
