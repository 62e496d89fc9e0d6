//go:build e2e

package e2e

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rkeboot/rkeboot/test/bed"
)

// buildInClone has no network, so it borrows this machine's modules and, under
// an overlay that keeps it unchanged, its build cache.
const buildInClone = `
rm /usr/local/bin/rkeboot
mkdir /clone /tmp/cache /tmp/upper /tmp/work
mount -t overlay -o lowerdir=/go/cache,upperdir=/tmp/upper,workdir=/tmp/work overlay /tmp/cache
export PATH=$PATH:/go/root/bin GOCACHE=/tmp/cache GOMODCACHE=/go/modules GOPROXY=off GOTOOLCHAIN=local
tar -C /tree --exclude=./.git --exclude=./bin --exclude=./dist -c . | tar -C /clone -x
cd /clone
install -D /tree/bin/nfpm bin/nfpm
make install dist VERSION=v1.2.3-rc1 ARCHES=$(dpkg --print-architecture) FORMATS=deb
cd dist
sha256sum --check SHA256SUMS
`

func TestInstallAndPackage(t *testing.T) {
	t.Parallel()
	network := bed.NewNetwork(t)
	server := network.Boot("make-install", withGo(t)...)
	server.Shell(buildInClone)
	wantExit(t, server.Run("zcat", "/usr/local/share/man/man1/rkeboot.1.gz"), 0, "rkeboot v1.2.3-rc1", `.SS \&rkeboot bake`, `\-\-first\-boot\-unit`)
	bootsFromShebang(t, server, rke2.serverFile(t))

	deb := server.Shell("ls /clone/dist/rkeboot_1.2.3~rc1-1_*.deb")
	agent := network.Boot("deb", bed.File("/root/rkeboot.deb", server.ReadFile(deb), 0o644))
	agent.Shell(`rm /usr/local/bin/rkeboot
		dpkg --install /root/rkeboot.deb
		dpkg --install /root/rkeboot.deb # an upgrade must keep the link`)
	wantExit(t, agent.Run("dpkg", "--listfiles", "rkeboot"), 0, "man1/rkeboot.1.gz", "bash-completion/completions/rkeboot")
	bootsFromShebang(t, agent, rke2.agentFile(t, server))
	agent.Shell("dpkg --remove rkeboot; test ! -L /usr/local/bin/rkeboot")
}

func withGo(t *testing.T) []bed.Option {
	tree, err := filepath.Abs("../..")
	if err != nil {
		t.Fatal(err)
	}
	if output, err := exec.Command("make", "-C", tree, "bin/nfpm").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	options := []bed.Option{bed.Bind(tree, "/tree")}
	for variable, path := range map[string]string{"GOROOT": "/go/root", "GOMODCACHE": "/go/modules", "GOCACHE": "/go/cache"} {
		dir, err := exec.Command("go", "env", variable).Output()
		if err != nil {
			t.Fatal(err)
		}
		options = append(options, bed.Bind(strings.TrimSpace(string(dir)), path))
	}
	return options
}

func bootsFromShebang(t *testing.T, m *bed.Machine, file string) {
	t.Helper()
	m.PowerCut()
	m.PowerOn(bed.UserData(viaShebang(file)))
	wantExit(t, m.WaitCloudInit(), 0)
	wantExit(t, m.Run("cat", "/run/rkeboot/result.json"), 0, "is active")
	wantExit(t, m.Run("/usr/local/bin/rkeboot", "version"), 0, "v1.2.3-rc1")
}
