//go:build e2e

package e2e

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rkeboot/rkeboot/test/bed"
)

// withPlanter gives a machine the program that plantCilium needs.
func withPlanter(t *testing.T) bed.Option {
	t.Helper()
	program := filepath.Join(t.TempDir(), "leftovers")
	if output, err := exec.Command("go", "build", "-ldflags=-s -w", "-o", program, "../leftovers").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return bed.Bind(program, "/opt/leftovers")
}

// plantCilium leaves what a Cilium does that was stopped, and some things of others' beside it.
func plantCilium(t *testing.T, m *bed.Machine) {
	t.Helper()
	m.Shell(`/opt/leftovers plant
		mkdir -p /var/lib/cilium/bpf
		for tool in iptables-nft iptables-legacy ip6tables-nft; do
			$tool -N CILIUM_INPUT; $tool -N CILIUM_MORE; $tool -A CILIUM_INPUT -j CILIUM_MORE
			$tool -A INPUT -m comment --comment 'cilium-feeder: CILIUM_INPUT' -j CILIUM_INPUT
			$tool -A INPUT -p tcp --dport 23 -m comment --comment 'not "ours"' -j DROP
		done
		ip rule add pref 9 fwmark 0x200/0xf00 lookup 2004
		ip route add local default dev lo table 2004
		ip rule add pref 50 fwmark 0x200 lookup 77`)
	if m.Run("/opt/leftovers", "connect").Exit == 0 {
		t.Fatal("the planted socket programs let a connection pass")
	}
}

// kernelState lists all that Cilium touches.
func kernelState(m *bed.Machine) string {
	return m.Shell(`find /sys/fs/bpf; findmnt -rno TARGET; ls /run /var/lib; ip link; ip rule; ip route show table all
		tc filter show dev uplink egress; iptables-nft -S; iptables-legacy -S; ip6tables-nft -S`)
}

func wantNoCilium(t *testing.T, m *bed.Machine) {
	t.Helper()
	wantExit(t, m.Run("/opt/leftovers", "connect"), 0)
	state := kernelState(m)
	for _, gone := range []string{"cilium", "CILIUM", "cil_to_netdev", "lxc0123", "xdp", "2004"} {
		if strings.Contains(state, gone) {
			t.Errorf("%s is still in\n%s", gone, state)
		}
	}
	for kept, times := range map[string]int{"globals/not_ours": 1, "0x1 not_ours": 1, "lxcbr0@": 1, "lookup 77": 1, "--dport 23": 3} {
		if strings.Count(state, kept) != times {
			t.Errorf("%s is not in\n%s", kept, state)
		}
	}
}

func TestCiliumLeftoversAlone(t *testing.T) {
	t.Parallel()
	m := bed.NewNetwork(t).Boot("host", withPlanter(t))
	m.Shell(`mkdir -p /var/lib/kubelet/pods/theirs /etc/cni/net.d; touch /etc/cni/net.d/10-theirs.conf`)
	plantCilium(t, m)
	before := m.Snapshot()
	wantExit(t, applyFile(m, rke2.serverFile(t)), 3, "cilium-leftovers", "rkeboot uninstall",
		"cil_sock4_conn", "/sys/fs/bpf/cilium/", "cilium_host", "/run/cilium/cgroupv2", "CILIUM_INPUT")
	wantUntouched(t, m, before)

	// Another cluster's agent runs: all of it is that cluster's network.
	m.Shell(`cp /bin/sleep /run/cilium-agent; systemd-run --unit theirs --service-type exec /run/cilium-agent 600`)
	planted := kernelState(m)
	wantExit(t, uninstall(m), 0, "another cluster runs here, with cilium-agent", "nothing to do")
	if now := kernelState(m); now != planted || m.Run("/opt/leftovers", "connect").Exit == 0 {
		t.Fatalf("a running Cilium was touched:\n%s\nbecame\n%s", planted, now)
	}
	m.Shell(`systemctl stop theirs; rm /run/cilium-agent`)

	wantExit(t, uninstall(m), 0, "uninstalled")
	wantNoCilium(t, m)
	m.Shell(`ls /var/lib/kubelet/pods/theirs /etc/cni/net.d/10-theirs.conf`)
	wantExit(t, m.Pipe(rke2.serverFile(t), "rkeboot", "check", "--config", "-"), 0, "cilium-leftovers")
}
