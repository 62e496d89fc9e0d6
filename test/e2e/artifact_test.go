//go:build e2e

package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/rkeboot/rkeboot/test/bed"
)

const sourcelessServer = "role: server\ntoken: " + clusterToken + "\n"

// refusesArtifact demands exit 4 with the cause, and a machine that is as it was.
func refusesArtifact(t *testing.T, m *bed.Machine, program, file, cause string) {
	t.Helper()
	before := m.Snapshot()
	wantExit(t, m.Pipe(file, program, "--config", "-"), 4, cause)
	wantUntouched(t, m, before)
}

func succeeds(t *testing.T, m *bed.Machine, file string, command ...string) bed.Result {
	t.Helper()
	result := m.Pipe(file, append(command, "--config", "-")...)
	wantExit(t, result, 0)
	return result
}

// flipByte changes one byte of a file; a negative offset counts from its end.
func flipByte(m *bed.Machine, file string, offset int) {
	m.Shell(fmt.Sprintf(`python3 -c 'import mmap; f = open("%s", "r+b"); m = mmap.mmap(f.fileno(), 0); m[%d] ^= 1'`, file, offset))
}

// tunnels is a proxy that wants a password and connects within the network.
func tunnels(network *bed.Network, credential string, count *atomic.Int64) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Proxy-Authorization") != "Basic "+base64.StdEncoding.EncodeToString([]byte(credential)) {
			w.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		far, err := network.DialContext(r.Context(), "tcp", r.Host)
		if err != nil {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		defer far.Close()
		count.Add(1)
		near, _, _ := http.NewResponseController(w).Hijack()
		defer near.Close()
		_, _ = io.WriteString(near, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(near, far) }()
		_, _ = io.Copy(far, near)
	}
}

func TestDownloadThroughAProxyFromAPrivateMirror(t *testing.T) {
	t.Parallel()
	network := bed.NewNetwork(t)
	routes := http.NewServeMux()
	routes.Handle("/", http.FileServer(http.Dir(bed.ReleasesDir(t, bed.K3s))))
	routes.Handle("/channels/stable", http.RedirectHandler("/tag/"+bed.K3s, http.StatusFound))
	mirror, ca := network.ServeTLS(routes)
	var tunnelled atomic.Int64
	proxy := network.Serve(tunnels(network, "me:proxy-canary", &tunnelled))
	m := network.Boot("server")
	file := func(more, proxy string) string {
		return sourcelessServer + fmt.Sprintf("distribution: k3s\nfiles: {/etc/mirror-ca.pem: %q}\nproxy: {https: %q}\n"+
			"artifact: {source: %[3]q, channel-url: %[3]s/channels%[4]s}\n", ca, proxy, mirror, more)
	}
	const trusting = ", ca-file: /etc/mirror-ca.pem"
	withPassword := strings.Replace(proxy, "//", "//me:proxy-canary@", 1)

	refusesArtifact(t, m, "rkeboot", file(trusting, proxy), "407 Proxy Authentication Required")
	refusesArtifact(t, m, "rkeboot", file("", withPassword), "artifact.ca-file")
	tunnelled.Store(0)
	if result := succeeds(t, m, file(trusting, withPassword), "rkeboot"); strings.Contains(result.Output(), "proxy-canary") || tunnelled.Load() == 0 {
		t.Errorf("%d tunnels, and %s", tunnelled.Load(), result)
	}
	if version := m.Shell("k3s --version; ls /var/lib/rancher/k3s/agent/images/*.tar.zst"); !strings.Contains(version, bed.K3s) {
		t.Errorf("installed %s", version)
	}
}

func TestOneFlippedByteInstallsNothing(t *testing.T) {
	t.Parallel()
	m := bed.NewNetwork(t).Boot("server")
	for version, files := range map[string][]string{bed.RKE2: {"rke2.linux-*.tar.gz", "rke2-images.linux-*.tar.zst"}, bed.K3s: {"k3s-airgap-*.tar.zst"}} {
		for _, pattern := range files {
			m.Shell("rm -rf /root/release; cp -r " + bed.Release(t, version) + " /root/release")
			flipByte(m, m.Shell("ls /root/release/"+pattern), 200)
			refusesArtifact(t, m, "rkeboot", sourcelessServer+"version: "+version+"\nartifact: {source: /root/release}\n", "has sha256")
		}
	}
}

func TestBundleMadeByAPlainUserBootsANode(t *testing.T) {
	t.Parallel()
	m := bed.NewNetwork(t).Boot("server")
	file := sourcelessServer + "cni: cilium\n"
	made := succeeds(t, m, file+"artifact: {source: "+bed.Release(t, bed.RKE2)+"}\n",
		"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "rkeboot", "bundle", "--to", "/var/tmp/rke2.tar", "--output", "json")
	var bundle struct{ SHA256, Version string }
	if err := json.Unmarshal([]byte(made.Stdout), &bundle); err != nil || bundle.Version != bed.RKE2 {
		t.Fatalf("%v: %s", err, made)
	}
	m.Shell("! grep -q " + clusterToken + " /var/tmp/rke2.tar && gzip -1 /var/tmp/rke2.tar")
	pinned := func(digest string) string {
		return file + "artifact: {source: /var/tmp/rke2.tar.gz, sha256: " + digest + "}\n"
	}
	refusesArtifact(t, m, "rkeboot", pinned(strings.Repeat("a", 64)), "does not match artifact.sha256")
	succeeds(t, m, pinned(bundle.SHA256), "rkeboot")
	if images := m.Shell("cd /var/lib/rancher/rke2/agent/images; echo *.zst"); strings.Count(images, ".zst") != 2 || !strings.Contains(images, "cilium") {
		t.Errorf("installed %s", images)
	}
	pid := m.UnitPID("rke2-server.service")
	m.Shell("rm /var/tmp/rke2.tar.gz")
	if result := succeeds(t, m, pinned(bundle.SHA256), "rkeboot"); m.UnitPID("rke2-server.service") != pid {
		t.Errorf("a second run without the bundle restarted the unit: %s", result)
	}
}

func TestEmbeddedPayload(t *testing.T) {
	t.Parallel()
	m := bed.NewNetwork(t).Boot("server")
	succeeds(t, m, "version: "+bed.K3s+"\nartifact: {source: "+bed.Release(t, bed.K3s)+"}\n", "rkeboot", "bundle", "--embed", "--to", "/root/whole")

	for _, size := range []string{"--size=-1", "--reference=/usr/local/bin/rkeboot"} {
		m.Shell("cp /root/whole /root/cut; truncate " + size + " /root/cut")
		refusesArtifact(t, m, "/root/cut", sourcelessServer, "payload is cut or altered")
	}
	for offset, cause := range map[int]string{-2: "payload is cut or altered", -1 << 20: "in the embedded payload has sha256"} {
		m.Shell("cp /root/whole /root/altered")
		flipByte(m, "/root/altered", offset)
		refusesArtifact(t, m, "/root/altered", sourcelessServer, cause)
	}
	refusesArtifact(t, m, "/root/whole", sourcelessServer+"version: "+bed.K3sNextPatch+"\n", "not the wanted "+bed.K3sNextPatch)

	// What it bakes is the plain rkeboot again, and what it embeds is itself.
	m.Shell("mkdir /root/image")
	succeeds(t, m, "distribution: k3s\n", "/root/whole", "bake", "--root", "/root/image")
	succeeds(t, m, "distribution: k3s\n", "/root/whole", "bundle", "--embed", "--to", "/root/again")
	m.Shell("cmp /root/image/usr/local/bin/rkeboot /usr/local/bin/rkeboot; cmp /root/whole /root/again")

	succeeds(t, m, sourcelessServer, "/root/whole")
	m.WaitActive("k3s.service")
}
