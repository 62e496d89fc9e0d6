//go:build e2e

package e2e

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"k8s.io/client-go/util/cert"

	"github.com/rkeboot/rkeboot/test/bed"
)

const (
	registryHost     = bed.HostIP + ":5000"
	registryUser     = "robot$rke2+push"
	registryPassword = "s3cret$Pass/word"
	registryBcrypt   = "$2b$04$IyBILehgiS1UOMrqpG8RQ.uxwD3pcklEV2xIMhg0QUsToVBCrpe/e"
)

// startRegistry runs Debian's registry with TLS and a password, and returns its
// CA and a function that counts the blobs sent to it so far.
func startRegistry(t *testing.T, network *bed.Network) (ca string, uploads func() int) {
	dir := t.TempDir()
	chain, key, err := cert.GenerateSelfSignedCertKey(bed.HostIP, nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"tls.crt": string(chain), "tls.key": string(key), "htpasswd": registryUser + ":" + registryBcrypt + "\n", "config.yml": `
version: 0.1
storage: {filesystem: {rootdirectory: ` + dir + `/data}}
auth: {htpasswd: {realm: test, path: htpasswd}}
http: {addr: "` + registryHost + `", tls: {certificate: tls.crt, key: tls.key}}`,
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	registry := exec.Command("sh", "-c", `exec "$0" serve config.yml >access.log`, bed.Tool(t, "docker-registry"))
	registry.Dir = dir
	network.Daemon(registry, 5000)
	return string(chain), func() int {
		log, _ := os.ReadFile(filepath.Join(dir, "access.log"))
		return strings.Count(string(log), `"PATCH `)
	}
}

func dockerLogin(m *bed.Machine, password string) {
	login := base64.StdEncoding.EncodeToString([]byte(registryUser + ":" + password))
	m.WriteFile("/run/docker/config.json", fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, registryHost, login), 0o644)
}

// mirror runs as a plain user.
func mirror(m *bed.Machine, file string, flags ...string) bed.Result {
	return m.Pipe(file, append(strings.Fields("setpriv --reuid nobody env DOCKER_CONFIG=/run/docker rkeboot mirror --config -"), flags...)...)
}

func TestMirrorThenPull(t *testing.T) {
	forBoth(t, func(t *testing.T, f flavor) {
		network := bed.NewNetwork(t)
		ca, uploads := startRegistry(t, network)
		m := network.Boot("server", bed.File("/etc/ca.pem", ca, 0o644))
		to, trust := "--to="+registryHost+"/project", "--ca-file=/etc/ca.pem"
		wantExit(t, m.Pipe(f.serverFile(t), "rkeboot", "bundle", "--config", "-", "--to", "/srv/bundle.tar"), 0)
		bundled := "distribution: " + f.name + "\nartifact: {source: /srv/bundle.tar}\n"

		dockerLogin(m, "wrong-password")
		wantExit(t, mirror(m, bundled, to), 1, "--ca-file")
		wantExit(t, mirror(m, bundled, to, trust), 1, "docker login "+registryHost)
		dockerLogin(m, registryPassword)
		first := mirror(m, bundled, to, trust)
		wantExit(t, first, 0, "pushed "+registryHost+"/project/rancher/mirrored-pause:3.6", "0 there already")
		sent := uploads()
		wantExit(t, mirror(m, f.serverFile(t)+"  images: [default]\n", to, trust), 0, " 0 pushed")
		if sent == 0 || uploads() != sent || strings.Contains(first.Output(), registryPassword) {
			t.Errorf("%d uploads, then %d: %s", sent, uploads(), first)
		}

		// The printed settings, with a login, are all that a node needs.
		login := fmt.Sprintf("      auth: {username: '%s', password: '%s'}\n      tls:", registryUser, registryPassword)
		settings := strings.Replace(first.Stdout, "      tls:", login, 1)
		file := f.serverFile(t) + "  images: none\n" + settings
		clean := m.Snapshot()
		wantExit(t, applyFile(m, f.serverFile(t)+"  images: none\n"+first.Stdout), 3, "registry: ", "wants a login")
		wantExit(t, applyFile(m, strings.Replace(file, "project/$1", "other/$1", 1)), 3, "has no other/rancher/", "rkeboot mirror")
		wantUntouched(t, m, clean)
		wantExit(t, applyFile(m, file), 0)

		// A release that is not mirrored yet stops before the restart.
		bed.Release(t, f.nextPatch)
		pid := m.UnitPID(f.serverUnit)
		wantExit(t, applyFile(m, strings.ReplaceAll(file, f.version, f.nextPatch)), 3, "registry: ", "has no project/rancher/")
		if m.UnitPID(f.serverUnit) != pid {
			t.Error("the unit was restarted")
		}
	})
}

func TestAgentAsksItsServersRegistry(t *testing.T) {
	t.Parallel()
	network := bed.NewNetwork(t)
	ca, _ := startRegistry(t, network)
	server, agent := network.Boot("server"), network.Boot("agent", bed.File("/etc/ca.pem", ca, 0o644))
	wantExit(t, applyFile(server, rke2.serverFile(t)+"system-default-registry: "+registryHost+"\n"), 0)

	file := rke2.agentFile(t, server) + fmt.Sprintf("  images: none\nregistries: {configs: {'%s': {tls: {ca_file: /etc/ca.pem}, auth: {username: '%s', password: '%s'}}}}\n",
		registryHost, registryUser, registryPassword)
	wantExit(t, applyFile(agent, file), 3, "agent-registry: ", registryHost+" has no rancher/")
	dockerLogin(agent, registryPassword)
	wantExit(t, mirror(agent, "distribution: rke2\n", "--source", bed.Release(t, rke2.version), "--to", registryHost, "--ca-file", "/etc/ca.pem"), 0)
	wantExit(t, agent.Pipe(file, "rkeboot", "check", "--config", "-"), 0, "the registry has the 4 images")
}

func TestMirrorFromTheImageList(t *testing.T) {
	t.Parallel()
	network := bed.NewNetwork(t)
	ca, uploads := startRegistry(t, network)
	m := network.Boot("workstation", bed.File("/etc/ca.pem", ca, 0o644))
	dockerLogin(m, registryPassword)
	wantExit(t, mirror(m, k3s.serverFile(t), "--to", registryHost+"/public", "--ca-file", "/etc/ca.pem"), 0)
	sent := uploads()

	list := registryHost + "/public/rancher/mirrored-pause:3.6\n"
	sums := fmt.Sprintf("%x  k3s-images.txt\n", sha256.Sum256([]byte(list)))
	source := network.Serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		text, held := map[string]string{"k3s-images.txt": list, "sha256sum-" + runtime.GOARCH + ".txt": sums}[filepath.Base(r.URL.Path)]
		if !held {
			w.WriteHeader(http.StatusNotFound)
		}
		fmt.Fprint(w, text)
	}))
	file := fmt.Sprintf("version: %s\nartifact: {source: %s, sha256: '%x'}\n", k3s.version, source, sha256.Sum256([]byte(sums)))
	wantExit(t, mirror(m, file, "--to", registryHost+"/private", "--ca-file", "/etc/ca.pem", "--output", "json"), 0,
		`"target": "`+registryHost+`/private/public/rancher/mirrored-pause:3.6"`, `"pushed": true`)
	if uploads() != sent {
		t.Error("blobs that the registry holds were sent again")
	}
}
