//go:build e2e

package e2e

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rkeboot/rkeboot/test/bed"
)

func uninstall(m *bed.Machine, flags ...string) bed.Result {
	return m.Run(append([]string{"rkeboot", "uninstall", "--yes"}, flags...)...)
}

// plantPods adds what real pods leave: a volume of the user's, a view of a host
// directory that has a mount of its own, a namespace, a bridge and kube-proxy's rules.
func plantPods(m *bed.Machine) {
	m.Shell(`pod=/var/lib/kubelet/pods/uid/volumes
		mkdir -p /srv/volume /srv/shared/disk $pod/bound $pod/shared
		echo precious >/srv/volume/data; mount --bind /srv/volume $pod/bound
		mount -t tmpfs tmpfs /srv/shared/disk; echo precious >/srv/shared/disk/data; mount --rbind /srv/shared $pod/shared
		ip netns add cni-1234; ip netns add theirs
		ip link add cni0 type bridge; ip link add veth1 master cni0 type veth peer name eth7
		iptables -t nat -N KUBE-SERVICES; iptables -t nat -A OUTPUT -j KUBE-SERVICES; iptables -t nat -A OUTPUT -d 192.0.2.1 -j RETURN`)
}

func wantNoPods(t *testing.T, m *bed.Machine) {
	t.Helper()
	m.Shell(`grep -q precious /srv/volume/data; grep -q precious /srv/shared/disk/data; ls /run/netns/theirs; iptables-save | grep -q 192.0.2.1`)
	state := m.Shell(`ps -eo args; findmnt -rno TARGET; ip link; ls /run/netns; iptables-save`)
	if left := regexp.MustCompile(`.*(containerd|kubelet|rke2 |k3s |cni0|cni-|veth1|KUBE-).*`).FindAllString(state, -1); left != nil {
		t.Errorf("left: %q", left)
	}
}

// wantOnlyAdded fails if anything but the matching paths differs from the snapshot, directories apart.
func wantOnlyAdded(t *testing.T, m *bed.Machine, before bed.Tree, allowed string) {
	t.Helper()
	changes := slices.DeleteFunc(before.Changes(m.Snapshot()), regexp.MustCompile(allowed).MatchString)
	if len(changes) == 0 {
		return
	}
	if files := m.Shell(`for f in ` + strings.Join(changes, " ") + `; do test -d $f || echo $f; done`); files != "" {
		t.Errorf("left on %s:\n%s", m.Name, files)
	}
}

func TestInstallUninstallInstall(t *testing.T) {
	forBoth(t, func(t *testing.T, f flavor) {
		m := bed.NewNetwork(t).Boot("server", withPlanter(t))
		m.WriteFile("/etc/default/"+f.serverUnit, "MINE=1\n", 0o600)
		clean := m.Snapshot()
		file := f.serverFile(t) + "files: {/etc/ours.pem: ours, /etc/edited.pem: ours}\nproxy: {http: 'http://10.0.0.1:3128'}\n"
		wantExit(t, applyFile(m, file), 0)
		token := m.ReadFile(f.data("server/token"))
		m.WriteFile(f.data("server/db/snapshots/on-demand"), "snapshot", 0o600)
		m.WriteFile("/etc/edited.pem", "theirs", 0o600)
		m.WriteFile("/etc/systemd/system/rkeboot.service", "[Service]\nType=oneshot\nExecStart=/usr/local/bin/rkeboot\n[Install]\nWantedBy=multi-user.target\n", 0o644)
		m.Shell("systemctl enable rkeboot.service")
		plantPods(m)
		plantCilium(t, m)

		installed := m.Snapshot()
		wantExit(t, m.Run("rkeboot", "uninstall"), 2, "--yes")
		wantExit(t, m.Run("rkeboot", "uninstall", "--dry-run"), 0, "delete "+f.data("server"), "cilium_host", "-saved-")
		wantUntouched(t, m, installed)

		wantExit(t, uninstall(m, "--local-only"), 0, "kept /var/lib/rancher/"+f.name+"-saved-", "kept /etc/edited.pem")
		wantNoPods(t, m)
		wantNoCilium(t, m)
		wantOnlyAdded(t, m, clean, `-saved-|^/srv/|/edited.pem$|system/rkeboot.service$|^/etc/default/|/node/password$|^/var/lib/standin`)
		saved := m.Shell("echo /var/lib/rancher/*-saved-*")
		if got := m.Shell("cd " + saved + "; stat -c %a .; cat token snapshots/on-demand /etc/default/" + f.serverUnit); got != "700\n"+token+"snapshotMINE=1" {
			t.Errorf("kept: %q", got)
		}
		wantExit(t, uninstall(m), 0, "nothing to do")

		m.Reboot()
		if state := m.UnitProperty(f.serverUnit, "LoadState") + " " + m.UnitProperty("rkeboot", "UnitFileState"); state != "not-found disabled" {
			t.Errorf("after a reboot: %s", state)
		}
		wantExit(t, applyFile(m, f.serverFile(t)), 0)
	})
}

func TestUninstallFindsTheDataDirAndSparesWhatIsNotUpstreams(t *testing.T) {
	forBoth(t, func(t *testing.T, f flavor) {
		m := bed.NewNetwork(t).Boot("server")
		m.Shell(`mkdir -p /srv/disk /srv/bound /mnt; mount --bind /srv/disk /mnt; echo precious >/srv/bound/data`)
		m.Shell("mkdir -p /mnt/agent/images " + f.data("agent") + "; ln -s /mnt/agent/images " + f.data("agent/images"))
		m.WaitActive(f.installByHand(t, m, "server", "data-dir: /mnt\netcd-snapshot-dir: /mnt/server/mine\n"))
		m.Shell(`mkdir -p /mnt/server/mine /mnt/agent/bound /mnt/data/photos /mnt/storage/pvc; mount --bind /srv/bound /mnt/agent/bound
			ln -s /srv/bound /mnt/server/link; touch /mnt/notes /mnt/data/photos/cat /mnt/server/mine/snapshot /mnt/storage/pvc/db`)

		wantExit(t, uninstall(m, "--local-only"), 0, "kept /mnt/agent/bound: a mount", "kept /mnt/storage")
		got := m.Shell(`cd /mnt; find . ! -type d | sed 's/saved-[0-9TZ]*/saved/' | sort | xargs`)
		if want := "./agent/bound/data ./data/photos/cat ./notes ./saved/etcd-snapshot-dir/snapshot ./saved/token ./storage/pvc/db"; got != want {
			t.Errorf("left: %s", got)
		}
	})
}

func TestUninstallRefusesWithoutItsDataDisk(t *testing.T) {
	t.Parallel()
	m := bed.NewNetwork(t).Boot("server")
	m.Shell(`mkdir /srv/disk; mount --bind /srv/disk /mnt`)
	wantExit(t, applyFile(m, k3s.serverFile(t)+"data-dir: /mnt/k3s\n"), 0)
	m.Shell(`k3s-killall.sh; umount /mnt`)
	wantExit(t, uninstall(m), 3, "/mnt, which holds the data directory, is not mounted")
	m.Shell(`mount --bind /srv/disk /mnt`)
	wantExit(t, uninstall(m), 0, "delete /mnt/k3s/server")
}

func TestUninstalledAgentJoinsAgainUnderItsName(t *testing.T) {
	forBoth(t, func(t *testing.T, f flavor) {
		network := bed.NewNetwork(t)
		server, agent := network.Boot("server"), network.Boot("agent")
		wantExit(t, applyFile(server, f.serverFile(t)), 0)
		clean := agent.Snapshot()
		wantExit(t, applyFile(agent, f.agentFile(t, server)), 0)

		wantExit(t, uninstall(agent), 0, "kubectl delete node agent", "kept /etc/rancher/node/password")
		wantExit(t, applyFile(agent, f.agentFile(t, server)), 0)

		// With a credential that leads nowhere, the node stays.
		agent.WriteFile("/run/admin.yaml", strings.ReplaceAll(server.ReadFile(f.etc(f.name+".yaml")), "127.0.0.1:6443", server.IP+":1"), 0o600)
		joined := agent.Snapshot()
		wantExit(t, uninstall(agent, "--kubeconfig", "/run/admin.yaml"), 6, "no API answers", "--local-only")
		wantUntouched(t, agent, joined)

		wantExit(t, uninstall(agent, "--purge"), 0)
		wantOnlyAdded(t, agent, clean, `^/var/lib/standin`)
	})
}

func TestK3sScripts(t *testing.T) {
	t.Parallel()
	m := bed.NewNetwork(t).Boot("server")
	clean := m.Snapshot()
	wantExit(t, applyFile(m, k3s.serverFile(t)), 0)
	plantPods(m)
	wantExit(t, m.Run("k3s-killall.sh"), 0, "no data was deleted")
	wantNoPods(t, m)
	m.Shell("ls " + k3s.data("server/token") + "; systemctl is-enabled k3s; systemctl start k3s")
	wantExit(t, m.Run("k3s-uninstall.sh"), 0, "uninstalled")
	wantOnlyAdded(t, m, clean, `^/srv/|^/var/lib/standin`)
}

func TestUninstallKilledAtEveryStep(t *testing.T) {
	t.Parallel()
	m := bed.NewNetwork(t).Boot("server")
	clean := m.Snapshot()
	file := rke2.serverFile(t) + "data-dir: /data/rke2\n"
	wantExit(t, applyFile(m, file), 0)
	m.WriteFile("/data/rke2/server/db/snapshots/on-demand", "snapshot", 0o600)
	plantPods(m)

	killAt := func(calls string, paths ...string) {
		t.Helper()
		strace := []string{"strace", "-fqo", "/dev/null", "-e", "trace=" + calls, "-e", "inject=" + calls + ":signal=KILL"}
		for _, path := range paths {
			strace = append(strace, "-P", path)
		}
		if result := m.Run(append(strace, "rkeboot", "uninstall", "--yes", "--local-only")...); result.Exit >= 0 && result.Exit != 137 {
			t.Fatalf("not killed at %s %s: %s", calls, paths, result)
		}
	}
	deletions := regexp.MustCompile(`(?m)^delete (/.*)`).FindAllStringSubmatch(uninstall(m, "--local-only", "--dry-run").Stdout, -1)
	if len(deletions) < 10 {
		t.Fatalf("the plan deletes only %q", deletions)
	}
	killAt("kill")
	killAt("umount2")
	wantExit(t, applyFile(m, file), 3, "unfinished-uninstall")
	killAt("/^rename", "/data/rke2/server/db/snapshots")
	for _, deletion := range deletions {
		if m.Exists(deletion[1]) {
			killAt("unlinkat", deletion[1])
		}
	}
	killAt("unlinkat", "/var/lib/rkeboot/uninstall.json")

	wantExit(t, uninstall(m, "--local-only"), 0)
	wantNoPods(t, m)
	wantOnlyAdded(t, m, clean, `-saved-|^/srv/|/node/password$|^/var/lib/standin`)
	m.Shell(`cd /data/rke2-saved-*; test -s token; test -s snapshots/on-demand`)
}

func TestUninstallReportsEveryErrorAndGoesOn(t *testing.T) {
	t.Parallel()
	m := bed.NewNetwork(t).Boot("host")
	m.WriteFile("/etc/systemd/system/rancher-system-agent.service", "[Service]\nExecStart=/bin/sleep 600\n[Install]\nWantedBy=multi-user.target\n", 0o644)
	m.Shell(`systemctl enable --now rancher-system-agent
		mkdir -p /etc/rancher/agent /var/lib/rancher/agent; touch /usr/local/bin/rancher-system-agent
		for dir in /etc/rancher /var/lib/rancher; do mount --bind -o ro $dir $dir; done`)
	wantExit(t, uninstall(m), 1, "/etc/rancher/agent: read-only", "/var/lib/rancher/agent: read-only")
	m.Shell(`test ! -e /usr/local/bin/rancher-system-agent; test -z "$(pgrep -x sleep)"; umount /etc/rancher /var/lib/rancher`)
	wantExit(t, uninstall(m), 0, "uninstalled")
	m.Shell(`test ! -e /etc/rancher; test ! -e /var/lib/rancher; test ! -e /var/lib/rkeboot`)
}

func TestUninstallAsksOnATerminal(t *testing.T) {
	t.Parallel()
	m := bed.NewNetwork(t).Boot("host")
	m.Shell("mkdir -p /etc/rancher/rke2")
	answer := func(text string) bed.Result { return m.Pipe(text, "script", "-qec", "rkeboot uninstall", "/dev/null") }
	wantExit(t, answer("\n"), 2, "delete /etc/rancher/rke2", "Go ahead?", "nothing was changed")
	wantExit(t, answer("y\n"), 0, "uninstalled")
}

// Systemd goes on calling the unit enabled, and refuses to disable it.
func TestUninstallOfAUnitWhoseFileHasGone(t *testing.T) {
	t.Parallel()
	m := bed.NewNetwork(t).Boot("server")
	wantExit(t, applyFile(m, k3s.serverFile(t)), 0)
	m.Shell("systemctl show k3s; rm /etc/systemd/system/k3s.service /etc/systemd/system/*.wants/k3s.service")
	wantExit(t, uninstall(m), 0, "disable and stop k3s.service")
}
