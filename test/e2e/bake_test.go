//go:build e2e

package e2e

import (
	"net/http"
	"runtime"
	"strings"
	"testing"

	"github.com/rkeboot/rkeboot/test/bed"
	"github.com/rkeboot/rkeboot/test/standin/release"
)

// imageFile has a secret or an identity in every place that takes one.
const imageFile = `version: VERSION
role: server
token: SECRET-token
agent-token: SECRET-agent-token
node-name: SECRET-name
artifact:
  source: https://user:SECRET-password@MIRROR/SECRET-key
  ca-file: /root/ca.pem
proxy: {http: "http://user:SECRET-proxy@10.0.0.1:3128", no-proxy: 10.0.0.1}
registries: {configs: {registry.internal: {auth: {username: user, password: SECRET-registry}}}}
manifests: {secret.yaml: "{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {key: SECRET-manifest}}"}
files: {/etc/cloud.conf: SECRET-file}
`

const imageCanary = "canary-b81e"

// copyMethods make /copy of /image as image builders do.
var copyMethods = map[string]string{
	"tar":    "tar -C /image -c . | tar -C /copy -x",
	"cp":     "cp -r /image/. /copy",
	"mke2fs": "mke2fs -q -t ext4 -O ^has_journal -d /image /root/disk 1G >&2; debugfs -R 'rdump / /copy' /root/disk >&2; rm /root/disk; rmdir /copy/lost+found",
}

// forgetMachineID makes the next boot a first one, which enables every unit that
// no preset forbids. Among them is networkd, which has no network to wait for here.
const forgetMachineID = "echo uninitialized >/etc/machine-id; systemctl mask --no-reload systemd-networkd.service systemd-networkd-wait-online.service"

func TestBakeAndBoot(t *testing.T) {
	forBoth(t, func(t *testing.T, f flavor) {
		network := bed.NewNetwork(t)
		server := network.Boot("server")
		bakeFromMirror(t, network, server, f)

		// Here cloud-init and the first-boot unit both want to run.
		bakes(t, server, f.serverFile(t), "--first-boot-unit")
		server.Shell(forgetMachineID)
		server.PowerCut()
		server.PowerOn(bed.UserData(viaWriteFiles("role: server\ntoken: " + clusterToken + "\n")))
		status := server.WaitCloudInit()
		journal := server.Shell("systemctl is-system-running --wait || true; journalctl --unit rkeboot.service")
		if v := lastVerdict(t, server); status.Exit != 0 || v.Exit != 0 || !v.Changed || !strings.Contains(journal, "skipped") {
			t.Fatalf("want one run, that of cloud-init: %+v\n%s\n%s", v, status, journal)
		}
		wantExit(t, bake(server, f.serverFile(t)), 3, "has been a node")

		join := "server: " + f.joinURL(server) + "\ntoken: " + clusterToken + "\n"
		for method, disk := range map[string]struct{ mount, setting string }{
			"tar":    {},
			"cp":     {"/var/lib/rancher", ""},
			"mke2fs": {"/data", "data-dir: /data/node\n"},
		} {
			image := server.Shell("rm -rf /copy; mkdir /copy; " + copyMethods[method] + "; tar -C /copy -c .")
			agent := network.Boot("copied-by-" + method)
			bootFromCopy(t, agent, image, disk.mount, join+disk.setting)
			if got := agent.UnitProperty(f.agentUnit, "ActiveState"); got != "active" || agent.Run("systemctl", "is-enabled", f.serverUnit).Exit == 0 {
				t.Errorf("%s: want an active agent and no server; the agent is %s", agent.Name, got)
			}
			agent.PowerCut()
		}
	})
}

// bakeFromMirror fills /image from a source that no node is told of.
func bakeFromMirror(t *testing.T, network *bed.Network, m *bed.Machine, f flavor) {
	address, ca := network.ServeTLS(http.StripPrefix("/"+imageCanary+"-key", http.FileServer(http.Dir(bed.ReleasesDir(t, f.version)))))
	m.WriteFile("/root/ca.pem", ca, 0o644)
	m.Shell("mkdir /image")
	file := strings.NewReplacer("VERSION", f.version, "SECRET", imageCanary, "MIRROR", strings.TrimPrefix(address, "https://")).Replace(imageFile)
	before := m.Snapshot("/image")
	bakes(t, m, file, "--root", "/image", "--first-boot-unit")

	wantUntouched(t, m, before, "/image")
	if found := m.Shell("grep -rl " + imageCanary + " /image || [ $? = 1 ]; find /image -path '*canary*' -o -lname '*canary*' -o -lname '/image/*'"); found != "" {
		t.Errorf("the image tells of its build in %s", found)
	}
	if verdictIn(t, bakes(t, m, file, "--root", "/image", "--first-boot-unit")).Changed {
		t.Error("a second bake changed the image")
	}
	m.Shell("cmp /usr/local/bin/rkeboot /image/usr/local/bin/rkeboot; grep -q overlay /image/etc/modules-load.d/*")
}

// bootFromCopy boots an image without cloud-init and without a machine id.
func bootFromCopy(t *testing.T, m *bed.Machine, image, dataDisk, file string) {
	if unpacked := m.Pipe(image, "tar", "-C", "/", "-x"); unpacked.Exit != 0 {
		t.Fatal(unpacked)
	}
	m.WriteFile("/etc/rkeboot/config.yaml", file, 0o600)
	m.Shell(forgetMachineID)
	if dataDisk != "" {
		m.Shell("echo 'data " + dataDisk + " tmpfs size=50G' >>/etc/fstab")
	}
	m.PowerCut()
	m.PowerOn()
	bed.Eventually(t, "the first-boot unit", func() bool { return m.Exists("/run/rkeboot/result.json") })
	if v := lastVerdict(t, m); v.Exit != 0 {
		t.Fatalf("%s: %+v", m.Name, v)
	}
	if dataDisk != "" {
		m.Shell("findmnt " + dataDisk + "; find " + dataDisk + " -name '*images*.tar*' -xtype f | grep .")
	}
}

func TestBakeUnderRoot(t *testing.T) {
	t.Parallel()
	otherArch := map[string]string{"amd64": "arm64", "arm64": "amd64"}[runtime.GOARCH]
	foreign := t.TempDir()
	for _, f := range []flavor{rke2, k3s} {
		if err := release.Pack(foreign+"/"+f.name, release.Spec{Version: f.version, Arch: otherArch}); err != nil {
			t.Fatal(err)
		}
	}
	machine := bed.NewNetwork(t).Boot("builder", bed.Bind(foreign, "/foreign"))
	source := rke2.serverFile(t)

	t.Run("refusals", func(t *testing.T) {
		m := machine.With(t)
		for trace, cause := range map[string]string{
			"/etc/rkeboot/config.yaml":                                "hide the user-data",
			"/etc/rancher/node/password":                              "has been a node",
			"/var/lib/rancher/k3s/server/token":                       "has been a node",
			"/var/lib/rancher/rke2/agent/kubelet.kubeconfig":          "has been a node",
			"/etc/rancher/agent/cattle-id":                            "has been a node",
			"/etc/systemd/system/multi-user.target.wants/k3s.service": "has been a node",
		} {
			m.WriteFile("/used"+trace, "x", 0o600)
			wantExit(t, bake(m, source, "--root", "/used"), 3, cause)
			if left := m.Shell("find /used ! -type d; rm -r /used"); left != "/used"+trace {
				t.Errorf("a refused bake left %q", left)
			}
		}
	})

	t.Run("the payload stays out", func(t *testing.T) {
		m := machine.With(t)
		m.WriteFile("/root/file", source, 0o600)
		m.Shell(`rkeboot bundle --config /root/file --embed --to /root/embedded
			install -D /root/embedded /plain/usr/local/bin/rkeboot
			echo 'distribution: rke2' | /plain/usr/local/bin/rkeboot bake --config - --root /plain
			cmp /usr/local/bin/rkeboot /plain/usr/local/bin/rkeboot
			/plain/usr/local/bin/rke2 --version`)
	})

	t.Run("a copy is trusted unread, unless it was altered", func(t *testing.T) {
		m := machine.With(t)
		m.Shell("mkdir /image")
		bakes(t, m, source, "--root", "/image")
		for _, method := range []string{"tar", "mke2fs"} { // cp -r drops the times, which costs one reading
			m.Shell("rm -rf /copy; mkdir /copy; " + copyMethods[method])
			traced := m.Pipe("distribution: rke2\n", "strace", "-fy", "-e", "trace=read,pread64", "rkeboot", "bake", "--config", "-", "--root", "/copy")
			if !strings.Contains(traced.Stdout, "baked already") || strings.Contains(traced.Stderr, ".tar.zst>") || strings.Contains(traced.Stderr, "/bin/rke2>") {
				t.Errorf("after %s: %s", method, traced)
			}
		}
		m.Shell("printf altered | dd of=/copy/usr/local/bin/rke2 bs=1 seek=500000 conv=notrunc")
		bakes(t, m, source, "--root", "/copy")
		m.Shell("cmp /image/usr/local/bin/rke2 /copy/usr/local/bin/rke2")
	})

	t.Run("another architecture", func(t *testing.T) {
		m := machine.With(t)
		// Only the ELF header is foreign, as in the stand-in's releases.
		m.Shell("cp /usr/local/bin/rkeboot /root/foreign; dd if=/foreign/rke2/rke2.linux-" + otherArch + " of=/root/foreign bs=1 skip=18 seek=18 count=2 conv=notrunc")
		for _, f := range []flavor{rke2, k3s} {
			root, file := "/foreign-"+f.name, "distribution: "+f.name+"\nartifact: {source: /foreign/"+f.name+"}\n"
			m.Shell("mkdir -p " + root + "/usr/bin; cd " + root + "; ln -s /usr/bin bin; cp /root/foreign usr/bin/sh")
			for _, flags := range [][]string{nil, {"--program", "/usr/local/bin/rkeboot"}} {
				wantExit(t, bake(m, file, append(flags, "--root", root)...), 2, "linux/"+otherArch)
			}
			if v := verdictIn(t, bakes(t, m, file, "--root", root, "--program", "/root/foreign")); v.Version != f.version {
				t.Errorf("got %+v", v)
			}
			m.Shell("cmp /root/foreign " + root + "/usr/local/bin/rkeboot; ls " + root + "/var/lib/rkeboot/images/*" + otherArch + "*")
		}
	})
}

func bake(m *bed.Machine, file string, flags ...string) bed.Result {
	return m.Pipe(file, append([]string{"rkeboot", "bake", "--config", "-", "--output", "json"}, flags...)...)
}

func bakes(t *testing.T, m *bed.Machine, file string, flags ...string) (stdout string) {
	t.Helper()
	result := bake(m, file, flags...)
	if result.Exit != 0 || strings.Contains(result.Output(), imageCanary+"-password") {
		t.Fatal(result)
	}
	return result.Stdout
}
