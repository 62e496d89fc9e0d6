//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/rkeboot/rkeboot/test/bed"
	"github.com/rkeboot/rkeboot/test/standin/wire"
)

func viaShebang(file string) string { return "#!/usr/local/bin/rkeboot --config\n" + file }

func viaWriteFiles(file string) string {
	return "#cloud-config\nwrite_files:\n- path: /etc/rkeboot/config.yaml\n  permissions: '0600'\n  content: |\n    " +
		strings.ReplaceAll(file, "\n", "\n    ") + "\nruncmd:\n- [rkeboot]\n"
}

// verdict is result.json, or the output of --output json.
type verdict struct {
	Exit       int
	Changed    bool
	Version    string
	RestartFor []string
	Warnings   []string
	Failure    struct {
		Cause, Fix, JoinAddress string
		Logs                    []struct{ Lines []string }
	}
}

func verdictIn(t *testing.T, text string) (v verdict) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &v); err != nil {
		t.Fatalf("%v in %s", err, text)
	}
	return v
}

func lastVerdict(t *testing.T, m *bed.Machine) verdict {
	t.Helper()
	return verdictIn(t, m.ReadFile("/run/rkeboot/result.json"))
}

// wantNoToken looks wherever a token must not be: in logs, on the console,
// on a command line, and in any file that other users can read.
func wantNoToken(t *testing.T, m *bed.Machine) {
	t.Helper()
	seen := m.Console() + m.Shell(`
		cat /run/rkeboot/result.json /var/log/cloud-init-output.log
		journalctl
		ps -eo args
		find /etc/rancher /etc/default /etc/systemd /run/rkeboot /var/lib/rancher /var/lib/rkeboot -type f -perm -004 -size -1000k -exec grep -IH . {} +`)
	for line := range strings.Lines(seen) {
		if strings.Contains(line, clusterToken) {
			t.Errorf("%s shows a token: %s", m.Name, line)
		}
	}
}

func TestBootFromUserData(t *testing.T) {
	forBoth(t, func(t *testing.T, f flavor) {
		for name, carry := range map[string]func(string) string{"shebang": viaShebang, "write_files": viaWriteFiles} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				network := bed.NewNetwork(t)
				server := network.Add("server")
				// The agent boots first, as it may in a cloud, and has to wait.
				agent := network.Boot("agent", bed.UserData(carry(f.agentFile(t, server)+"wait: {for: ready}\n")))
				server.PowerOn(bed.UserData(carry(f.serverFile(t))))

				for m, unit := range map[*bed.Machine]string{server: f.serverUnit, agent: f.agentUnit} {
					status := m.WaitCloudInit()
					if v := lastVerdict(t, m); status.Exit != 0 || v.Exit != 0 || !v.Changed || v.Version != f.version {
						t.Fatalf("%s: %+v\n%s", m.Name, v, status)
					}
					got := m.Shell(fmt.Sprintf("systemctl is-active %s; systemctl is-enabled %[1]s; stat -c '%%a %%U:%%G' /etc/rancher/%s/config.yaml", unit, f.name))
					if want := "active\nenabled\n600 root:root"; got != want {
						t.Errorf("%s: got %q, want %q", m.Name, got, want)
					}
					if !strings.Contains(m.Console(), "rkeboot: ") {
						t.Errorf("%s has no verdict on its console", m.Name)
					}
					wantNoToken(t, m)
					if again := m.Run("rkeboot", "-o", "json"); again.Exit != 0 || verdictIn(t, again.Stdout).Changed {
						t.Errorf("%s, run again from its user-data: %s", m.Name, again)
					}
				}
			})
		}
	})
}

func TestCrashLoopFailsCloudInit(t *testing.T) {
	t.Parallel()
	var lines []string
	for i := range 60 {
		lines = append(lines, wire.Line("info", fmt.Sprintf("line %d with %s", i, clusterToken)))
	}
	m := bed.NewNetwork(t).Boot("server", bed.UserData(viaWriteFiles(rke2.serverFile(t))), bed.Scripted(wire.Script{Journal: lines, Then: wire.Crash}))
	if status := m.WaitCloudInit(); status.Exit != 1 || !strings.Contains(status.Stdout, "error") {
		t.Errorf("cloud-init: %s", status)
	}
	v := lastVerdict(t, m)
	if v.Exit != 5 || !strings.Contains(v.Failure.Cause, "keeps exiting") || len(v.Failure.Logs) == 0 || len(v.Failure.Logs[0].Lines) != 50 {
		t.Fatalf("%+v", v)
	}
	if output := m.ReadFile("/var/log/cloud-init-output.log"); !strings.Contains(output, "line 59 with [redacted]") || strings.Contains(output, clusterToken) {
		t.Errorf("cloud-init's log:\n%s", output)
	}
	if console := m.Console(); !strings.Contains(console, "rkeboot: failed with exit 5") || strings.Contains(console, clusterToken) {
		t.Errorf("the console:\n%s", console)
	}
}

func TestAStartThatNeverSucceeds(t *testing.T) {
	t.Parallel()
	f := k3s
	m := bed.NewNetwork(t).Boot("server")
	fails := func(file, cause string) verdict {
		t.Helper()
		result := applyFile(m, file, "-o", "json")
		v := verdictIn(t, result.Stdout)
		if result.Exit != 5 || !strings.Contains(v.Failure.Cause, cause) {
			t.Fatalf("want exit 5 for %q: %s", cause, result)
		}
		return v
	}

	m.Script(wire.Script{Journal: []string{"the first run hangs"}, Then: wire.Hang})
	fails(f.serverFile(t)+"wait: {timeout: 2s}\n", "2s")
	if state := m.UnitProperty(f.serverUnit, "ActiveState"); state != "activating" {
		t.Errorf("after the deadline the unit is %s", state)
	}

	m.WriteFile("/etc/systemd/system/k3s.service.d/skip.conf", "[Service]\nExecCondition=/bin/false\n", 0o644)
	if v := fails(f.serverFile(t), "skipped"); strings.Contains(fmt.Sprint(v.Failure.Logs), "the first run") {
		t.Errorf("the journal is not this run's alone: %v", v.Failure.Logs)
	}

	m.Shell("rm /etc/systemd/system/k3s.service.d/skip.conf")
	m.Script(wire.Script{Then: wire.NodeNotReady})
	fails(f.serverFile(t)+"wait: {for: ready, timeout: 8s}\n", "Ready")
}

func TestTheBinaryIsStatic(t *testing.T) {
	t.Parallel()
	m := bed.NewNetwork(t).Boot("bare")
	if got := m.Shell("mkdir /empty; cp /usr/local/bin/rkeboot /empty; chroot /empty /rkeboot version"); !strings.HasPrefix(got, "rkeboot ") {
		t.Errorf("with no library at hand it prints %q", got)
	}
}
