//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/rkeboot/rkeboot/test/bed"
)

// at returns a file of the flavor with another release in it.
func (f flavor) at(t *testing.T, file, version string) string {
	t.Helper()
	bed.Release(t, version)
	return strings.ReplaceAll(file, f.version, version)
}

func upgradeArgs(t *testing.T, version string, flags ...string) []string {
	t.Helper()
	return append([]string{"rkeboot", "upgrade", "--to", version, "--source", bed.Release(t, version)}, flags...)
}

// adminInFiles are the keys that bring a server's admin credential along in the file.
func adminInFiles(server *bed.Machine) string {
	return fmt.Sprintf("kubeconfig: /etc/admin.yaml\nfiles: {/etc/admin.yaml: %q}\n", server.Shell("rkeboot kubeconfig"))
}

// wantVersion compares with the process that runs, not with the installed program.
func wantVersion(t *testing.T, m *bed.Machine, unit, version string) {
	t.Helper()
	if got := m.Shell("/proc/$(systemctl show -P MainPID " + unit + ")/exe --version"); !strings.Contains(got, version) {
		t.Fatalf("%s runs %q, want %s", m.Name, got, version)
	}
}

func TestVersionRules(t *testing.T) {
	t.Parallel()
	f, network := rke2, bed.NewNetwork(t)
	server, agent := network.Boot("server"), network.Boot("agent")
	file := f.serverFile(t)
	wantExit(t, applyFile(server, file), 0)

	bed.Release(t, f.nextMinor)
	channels := network.Serve(http.RedirectHandler("/releases/tag/"+f.nextMinor, http.StatusFound))
	mirror, ca := network.ServeTLS(http.FileServer(http.Dir(bed.ReleasesDir(t, f.version, f.nextMinor))))
	server.WriteFile("/etc/mirror.pem", ca, 0o644)
	byChannel := "role: server\ntoken: " + clusterToken + "\nchannel: latest\nartifact: {source: '" + mirror + "', ca-file: /etc/mirror.pem, channel-url: '" + channels + "'}\n"

	pid, before := server.UnitPID(f.serverUnit), server.Snapshot("/var/lib/rkeboot", f.data("server/db"))
	for name, c := range map[string]struct {
		file  string
		exit  int
		texts []string
	}{
		"downgrade":           {f.at(t, file, "v1.33.3+rke2r1"), 3, []string{"downgrade", f.version}},
		"skipped minor":       {f.at(t, file, "v1.35.1+rke2r1") + "preflight: {skip: [cgroup]}\n", 3, []string{"go to v1.34 first"}},
		"registry as well":    {f.at(t, file, f.nextPatch) + "system-default-registry: registry.example\n", 3, []string{"default-registry"}},
		"held":                {f.at(t, file, f.nextMinor) + "hold-running: true\n", 0, []string{"warning: hold-running keeps " + f.version, f.nextMinor}},
		"unpinned next minor": {byChannel, 0, []string{"warning: staying on " + f.version, "set version to " + f.nextMinor}},
	} {
		t.Run(name, func(t *testing.T) {
			m := server.With(t)
			state := m.Snapshot(f.data("server/db"))
			wantExit(t, applyFile(m, c.file), c.exit, c.texts...)
			changes := before.Changes(m.Snapshot("/var/lib/rkeboot", f.data("server/db")))
			if c.exit != 0 { // one that goes on keeps its file
				changes = state.Changes(m.Snapshot(f.data("server/db")))
			}
			if changes != nil || m.UnitPID(f.serverUnit) != pid {
				t.Errorf("restarted, or changed %q", changes)
			}
		})
	}

	t.Run("agent ahead of the control plane", func(t *testing.T) {
		agent := agent.With(t)
		ahead := f.at(t, f.agentFile(t, server), f.nextMinor)
		admin := server.ReadFile(f.etc("rke2.yaml"))
		agent.WriteFile("/root/admin.yaml", strings.ReplaceAll(admin, "127.0.0.1", server.IP), 0o600)
		agent.WriteFile("/root/dead.yaml", admin, 0o600)
		untouched := agent.Snapshot()
		wantExit(t, applyFile(agent, ahead, "--kubeconfig", "/root/admin.yaml"), 3, "a minor ahead of server", f.version)
		wantExit(t, applyFile(agent, ahead+adminInFiles(server.With(t))), 3, "a minor ahead of server", f.version)
		wantExit(t, applyFile(agent, ahead+"kubeconfig: /root/dead.yaml\n"), 3, "cannot read the control plane's version")
		wantUntouched(t, agent, untouched)

		wantExit(t, applyFile(agent, ahead), 5, "set version to "+f.version)
		wantExit(t, applyFile(agent, ahead+"hold-running: true\n"), 3, "a minor ahead of server")
		wantExit(t, applyFile(agent, f.agentFile(t, server)+"upgrade: {in-place: true}\n"), 0)
		wantVersion(t, agent, f.agentUnit, f.version)

		var checked struct{ Version, VersionSource, RunningVersion, ControlPlaneVersion string }
		result := agent.Pipe(f.at(t, f.agentFile(t, server), f.nextPatch), "rkeboot", "check", "--config", "-", "--output", "json")
		if err := json.Unmarshal([]byte(result.Stdout), &checked); err != nil || checked.Version != f.nextPatch ||
			checked.VersionSource != "the file" || checked.RunningVersion != f.version || checked.ControlPlaneVersion != f.version {
			t.Errorf("check gave %+v (%v): %s", checked, err, result)
		}
	})

	t.Run("an upgrade never drops a pin", func(t *testing.T) {
		m := server.With(t)
		pinOf := func(version string) string {
			return m.Shell("sha256sum " + bed.Release(t, version) + "/sha256sum-*.txt | cut -c-64")
		}
		wantExit(t, applyFile(m, file+"  sha256: "+pinOf(f.version)+"\n"), 0)
		pinned := m.Snapshot(f.data("server/db"))
		wantExit(t, m.Run(upgradeArgs(t, f.nextPatch)...), 2, "pins its release", "give --sha256")
		wantExit(t, m.Run(upgradeArgs(t, f.nextPatch, "--sha256", pinOf(f.version))...), 4, pinOf(f.nextPatch))
		wantExit(t, m.Run(upgradeArgs(t, f.nextPatch, "--sha256", pinOf(f.nextPatch), "--dry-run")...), 0, f.nextPatch)
		wantUntouched(t, m, pinned, f.data("server/db"))
	})

	t.Run("no room for both versions", func(t *testing.T) {
		m := server.With(t)
		m.Shell(`cp -a /usr/local/bin /root/bin; mount -t tmpfs -o size=$(($(du -sk /root/bin | cut -f1) + 512))k none /usr/local/bin; cp -a /root/bin/. /usr/local/bin`)
		wantExit(t, applyFile(m, f.at(t, file, f.nextPatch)), 3, "rollback-space", "/usr/local/bin")
	})
}

// Someone has put a newer program in place, which the next restart would launch.
func TestHoldRunningOverInstalled(t *testing.T) {
	forBoth(t, func(t *testing.T, f flavor) {
		m := bed.NewNetwork(t).Boot("server")
		wantExit(t, applyFile(m, f.serverFile(t)), 0)
		replace := `tar -C /usr/local -xzf rke2.linux-*.tar.gz bin/rke2`
		if f == k3s {
			replace = `install "k3s$(echo -$(dpkg --print-architecture) | sed s/-amd64//)" /usr/local/bin/k3s`
		}
		m.Shell("cd " + bed.Release(t, f.nextMinor) + "; " + replace)

		wantExit(t, applyFile(m, f.serverFile(t)+"hold-running: true\n"), 0)
		m.Shell("systemctl restart " + f.serverUnit)
		wantVersion(t, m, f.serverUnit, f.version)
	})
}

func TestTakeOverFromUpstreamInstaller(t *testing.T) {
	forBoth(t, func(t *testing.T, f flavor) {
		network := bed.NewNetwork(t)
		server, m := network.Boot("server"), network.Boot("agent")
		wantExit(t, applyFile(server, f.serverFile(t)), 0)

		// K3s's installer keeps its settings in the unit and beside it.
		config := "# by hand\nserver: " + f.joinURL(server) + "\ntoken: " + clusterToken + "\nnode-label: [tier=gpu]\n"
		if f == k3s {
			config = "# by hand\nnode-name: agent\n"
		}
		unit := f.installByHand(t, m, "agent", config)
		if f == k3s {
			m.WriteFile("/etc/systemd/system/k3s-agent.service.env", "K3S_URL='"+f.joinURL(server)+"'\nK3S_TOKEN='"+clusterToken+"'\n", 0o600)
			m.Shell(`sed -i "s|^    agent \\\\$|&\n\t'--node-label' \\\\\n\t'tier=gpu' \\\\|" /etc/systemd/system/k3s-agent.service; grep -q tier=gpu /etc/systemd/system/k3s-agent.service`)
		}
		m.WriteFile(f.etc("config.yaml.d/10-own.yaml"), "kubelet-arg: [max-pods=50]\n", 0o600)
		m.WriteFile(f.data("agent/images/mine.txt"), "", 0o644)
		m.Shell("systemctl daemon-reload; systemctl restart " + unit)
		settings := "cat " + f.etc("config.yaml.d/*") + " $(find /etc/systemd/system -name 'k3s-agent.service*' -type f) " + f.etc("config.yaml")
		pid, had := m.UnitPID(unit), m.Shell(settings)

		// No file: config.yaml stands for one.
		wantExit(t, m.Run(upgradeArgs(t, f.version)...), 0)
		if m.UnitPID(unit) != pid || m.Shell(settings) != had {
			t.Errorf("taking over restarted %s, or changed its settings", unit)
		}

		// Its user goes on editing it there.
		config += "debug: true\n"
		m.WriteFile(f.etc("config.yaml"), config, 0o600)
		had = m.Shell(settings)
		wantExit(t, m.Run(upgradeArgs(t, f.version)...), 0, "restarting "+unit)
		pid = m.UnitPID(unit)
		wantExit(t, applyFile(m, config+"role: agent\n"), 0)
		if m.UnitPID(unit) != pid {
			t.Errorf("a file that says the same restarted %s", unit)
		}

		wantExit(t, applyFile(m, config+"role: agent\nupgrade: {in-place: true}\n"), 0)
		wantExit(t, m.Run(upgradeArgs(t, f.nextPatch)...), 0, "in place")
		wantVersion(t, m, unit, f.nextPatch)
		if has := m.Shell(settings); has != had || !m.Exists(f.data("agent/images/mine.txt")) {
			t.Errorf("settings or the user's images changed from\n%s\nto\n%s", had, has)
		}
		wantExit(t, m.Run("rkeboot"), 0, "nothing changed")
	})
}
