//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/rkeboot/rkeboot/test/bed"
)

// rerunner applies files to one server and tells what each run did.
type rerunner struct {
	*bed.Machine
	t    *testing.T
	unit string
}

func (r rerunner) apply(file string, flags ...string) (v verdict, restarted bool) {
	r.t.Helper()
	if file != "" {
		flags = append(flags, "--config", "-")
	}
	before := r.UnitPID(r.unit)
	result := r.Pipe(file, append([]string{"rkeboot", "-o", "json"}, flags...)...)
	if strings.Contains(result.Output(), "-canary") || strings.Contains(result.Output(), clusterToken) {
		r.t.Errorf("a secret is in the output: %s", result)
	}
	return verdictIn(r.t, result.Stdout), r.UnitPID(r.unit) != before
}

func (r rerunner) leavesAlone(after, file string) {
	r.t.Helper()
	if v, restarted := r.apply(file); v.Exit != 0 || v.Changed || restarted {
		r.t.Errorf("after %s: restarted %t, %+v", after, restarted, v)
	}
}

func (r rerunner) restartsFor(path, file string, flags ...string) {
	r.t.Helper()
	if v, restarted := r.apply(file, flags...); v.Exit != 0 || !restarted || !slices.Equal(v.RestartFor, []string{path}) {
		r.t.Errorf("want a restart for %s: restarted %t, %+v", path, restarted, v)
	}
}

func TestRerun(t *testing.T) {
	forBoth(t, func(t *testing.T, f flavor) {
		etc := "/etc/rancher/" + f.name
		dropIn, registries := etc+"/config.yaml.d/10-mine.yaml", etc+"/registries.yaml"
		withPassword := func(password string) string {
			return f.serverFile(t) + "registries: {configs: {hub.example: {auth: {username: u, password: " + password + "}}}}\n"
		}
		first, second := viaShebang(withPassword("first-canary")), withPassword("second-canary")
		m := bed.NewNetwork(t).Boot("server", bed.UserData(first), bed.File(dropIn, "node-label: [mine=yes]\n", 0o600))
		if status := m.WaitCloudInit(); status.Exit != 0 {
			t.Fatal(lastVerdict(t, m))
		}
		r := rerunner{m, t, f.serverUnit}
		live := "/var/lib/rancher/" + f.name + "/agent/containerd"

		before := m.Snapshot(live)
		r.leavesAlone("the first run", first)
		dry := applyFile(m, second+"debug: true\n", "--dry-run")
		for _, want := range []string{"+debug: true", "password: '[redacted] (new)'", "restart " + f.serverUnit} {
			if dry.Exit != 0 || !strings.Contains(dry.Stdout, want) || strings.Contains(dry.Output(), "-canary") {
				t.Errorf("the dry run should show %q and no secret: %s", want, dry)
			}
		}
		wantUntouched(t, m, before, live)

		all := fmt.Sprintf("%s/config.yaml %s %s /usr/local/bin/%s", etc, dropIn, registries, f.name)
		m.Shell("touch " + all)
		r.leavesAlone("a touch", first)
		m.Shell("touch --date='next year' " + all)
		r.leavesAlone("a touch by a clock that runs ahead", first)

		r.restartsFor(registries, second)
		r.leavesAlone("later work, with the old user-data still there", "")
		m.Shell("rm " + dropIn)
		r.restartsFor(dropIn, "")

		m.Shell("echo 'debug: true' >>" + etc + "/config.yaml")
		if v, restarted := r.apply(second); v.Exit != 3 || restarted || !strings.Contains(v.Failure.Cause, "sets debug") {
			t.Errorf("someone's setting: %+v", v)
		}
		if v, _ := r.apply(second, "--overwrite"); v.Exit != 0 || !strings.Contains(m.Shell("cat /var/lib/rkeboot/replaced/*"+etc+"/config.yaml"), "debug") {
			t.Errorf("--overwrite: %+v", v)
		}

		m.Shell("cp " + registries + " /root/good; echo 'mirrors: [' >" + registries)
		if v, restarted := r.apply(f.serverFile(t)); v.Exit != 3 || restarted || !strings.Contains(v.Failure.Cause, "registries-file") {
			t.Errorf("someone's broken edit: %+v", v)
		}
		m.Shell("cat /root/good >" + registries + "; hostname renamed")
		if v, restarted := r.apply(second); v.Exit != 3 || restarted || !strings.Contains(v.Failure.Cause, "node-name cannot change") {
			t.Errorf("a renamed host: %+v", v)
		}
		m.Shell("hostname server; systemctl stop " + f.serverUnit)
		wantExit(t, applyFile(m, second+"wait: {for: none}\n"), 0)
		m.WaitActive(f.serverUnit)
		m.Shell("touch " + etc + "/config.yaml")
		r.leavesAlone("a touch after a start that it did not wait for", second)

		m.Reboot()
		m.WaitActive(f.serverUnit)
		r.leavesAlone("a reboot", "")
	})
}

func TestConfigurationReachesTheUnit(t *testing.T) {
	t.Parallel()
	f := rke2
	const proxy = `http://me:pro%24xy-canary@proxy.example:3128`
	file := f.serverFile(t) + `
data-dir: /srv/data disk/rke2
proxy: {https: "` + proxy + `", no-proxy: [.corp.example]}
nvidia-runtime-path: true
files: {/etc/corp/audit.yaml: "text: $HOME %h"}
manifests: {hello.yaml: "{apiVersion: v1, kind: Namespace, metadata: {name: hello}}"}
`
	m := bed.NewNetwork(t).Boot("server",
		bed.File("/usr/local/nvidia/toolkit/nvidia-container-runtime", "", 0o755),
		bed.File("/etc/default/rke2-server", "MINE=kept\n", 0o644))
	m.Shell("mkdir -p '/srv/data disk' /srv/disk; mount --bind /srv/disk '/srv/data disk'; mount --rbind /usr/local /usr/local")
	r := rerunner{m, t, f.serverUnit}
	if v, _ := r.apply(file); v.Exit != 0 {
		t.Fatalf("%+v", v)
	}
	r.leavesAlone("the first run", file)

	got := m.Shell(fmt.Sprintf(`
		tr '\0' '\n' </proc/%d/environ; readlink /proc/%[1]d/exe
		systemctl show -p RequiresMountsFor -p FragmentPath rke2-server
		stat -c '%%a %%n' /etc/corp/audit.yaml /etc/default/rke2-server /srv/disk/rke2/server /srv/disk/rke2/server/manifests/hello.yaml
		cat /etc/corp/audit.yaml /etc/sysctl.d/90-rkeboot.conf`, m.UnitPID(f.serverUnit)))
	for _, want := range []string{
		"HTTPS_PROXY=" + proxy + "\n", "NO_PROXY=.corp.example,localhost,", "10.42.0.0/16", "MINE=kept", ":/usr/local/nvidia/toolkit\n",
		"/opt/rke2/bin/rke2", "FragmentPath=/etc/systemd/system/rke2-server.service", "/srv/data disk/rke2",
		"600 /etc/corp/audit.yaml", "600 /etc/default/rke2-server", "700 /srv/disk/rke2/server\n", "600 /srv/disk/rke2/server/manifests/hello.yaml",
		"text: $HOME %h#", "net.ipv4.ip_forward = 1",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("want %q in:\n%s", want, got)
		}
	}

	m.Shell("systemctl stop rke2-server; umount --lazy '/srv/data disk'")
	if v, _ := r.apply(file); v.Exit != 3 || !strings.Contains(v.Failure.Cause, "not mounted") || m.Run("systemctl", "start", f.serverUnit).Exit == 0 {
		t.Errorf("without its data disk, neither rkeboot nor systemd should start the server: %+v", v)
	}
}

func TestAnRPMIsConfiguredAndNeverOverwritten(t *testing.T) {
	t.Parallel()
	f := rke2
	m := bed.NewNetwork(t).Boot("server", bed.File("/usr/bin/rpm", "#!/bin/sh\ncase $* in *rke2-common) exit 0;; esac; exit 1\n", 0o755))
	m.Shell("tar -xzf " + bed.Release(t, f.version) + "/rke2.linux-*.tar.gz -C /usr; sed -i s,/usr/local,/usr,g /usr/lib/systemd/system/rke2-*.service")
	bed.Release(t, f.nextPatch)
	program := m.Shell("stat -c %z /usr/bin/rke2")
	r := rerunner{m, t, f.serverUnit}
	if v, _ := r.apply(strings.ReplaceAll(f.serverFile(t), f.version, f.nextPatch)); v.Exit != 3 || !strings.Contains(v.Failure.Cause, "RPM") {
		t.Errorf("another version than the RPM's: %+v", v)
	}
	if v, _ := r.apply(f.serverFile(t)); v.Exit != 0 || m.Exists("/usr/local/bin/rke2") || m.Shell("stat -c %z /usr/bin/rke2") != program {
		t.Errorf("%+v", v)
	}
}

func TestADataDiskThatComesLate(t *testing.T) {
	t.Parallel()
	m := bed.NewNetwork(t).Boot("server")
	m.Shell(`mkdir /data; echo 'data /data tmpfs size=20g 0 0' >>/etc/fstab; systemd-run -q sh -c 'sleep 2; mount /data'`)
	wantExit(t, applyFile(m, k3s.serverFile(t)+"data-dir: /data/k3s\n"), 0)
	if got := m.UnitProperty(k3s.serverUnit, "RequiresMountsFor"); !strings.Contains(got, "/data/k3s") {
		t.Errorf("the unit requires %q", got)
	}

	m.Shell("echo '[' >>" + k3s.etc("config.yaml"))
	wantExit(t, uninstall(m), 3, "the data directory is unknown")
}
