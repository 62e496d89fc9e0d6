//go:build bench && linux

package bench

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/rkeboot/rkeboot/test/bed"
	"github.com/rkeboot/rkeboot/test/standin/wire"
)

// withMounts gives a machine over 5,000: each recursive bind doubles those under /mnt.
func withMounts(m *bed.Machine) (count string) {
	m.Shell("mount -t tmpfs none /mnt; mount --make-private /mnt; for i in $(seq 12); do mkdir /mnt/$i; mount --rbind /mnt /mnt/$i; done; " +
		"mkdir /mnt/more; mount --rbind /mnt/11 /mnt/more")
	return m.Shell("wc -l </proc/self/mountinfo")
}

func registryMirrors(count int) string {
	mirrors, configs := "registries:\n  mirrors:\n", "  configs:\n"
	for i := range count {
		mirrors += fmt.Sprintf("    r%d.example: {endpoint: ['https://m%[1]d.example'], rewrite: {'^(.*)': 'r%[1]d/$1'}}\n", i)
		configs += fmt.Sprintf("    m%d.example: {auth: {username: robot, password: password-of-%[1]d}}\n", i)
	}
	return mirrors + configs
}

// TestTenfold times a server's commands as they usually are, and then beside
// something far larger than usual.
func TestTenfold(t *testing.T) {
	m := bed.NewNetwork(t, withWorkDir(t)).Boot("server")
	plain := fmt.Sprintf("role: server\ntoken: secret-token\nwait: {for: ready}\nversion: %s\nartifact: {source: %s}\n", bed.RKE2, bed.Release(t, bed.RKE2))
	apply := func(file string) {
		m.WriteFile("/etc/rkeboot/config.yaml", file, 0o600)
		m.Shell("/bench/rkeboot")
	}
	timeAll := func(beside string, exit int, commands ...string) {
		for _, command := range commands {
			got := measure(t, 5, contender{command, func() sample {
				return processIn(t, m, exit, strings.Fields("/bench/rkeboot "+command)...)
			}})[0]
			judge(command+", "+beside, fmt.Sprintf("%s, %d MB", short(got.took), got.peak/mb), "", true)
		}
	}
	everyday := []string{"validate", "check", "apply", "status", "join-config", "uninstall --dry-run"}

	apply(plain)
	timeAll("on a small server", 0, append(everyday, "version", "kubeconfig")...)
	apply(plain + registryMirrors(500))
	timeAll("with 500 registry mirrors", 0, everyday...)
	apply(plain + "registries: {}\n")
	timeAll("beside "+withMounts(m)+" mounts", 0, everyday...)
	m.Shell("umount --lazy /mnt")

	m.WriteFile("/etc/systemd/journald.conf.d/large.conf", "[Journal]\nStorage=persistent\nSystemMaxUse=4G\nRateLimitIntervalSec=0\n", 0o644)
	m.WriteFile("/run/systemd/system/rke2-server.service.d/noise.conf", "[Service]\nExecStartPre=sh -c 'base64 -w 1000 /dev/urandom | head -c 900M'\n", 0o644)
	m.Script(wire.Script{Journal: []string{wire.Line("info", "this server is not a member of the etcd cluster")}, Then: wire.Hang})
	m.Shell("systemctl restart systemd-journald; journalctl --flush; systemctl daemon-reload; systemctl restart --no-block rke2-server")
	for !strings.Contains(m.Shell("journalctl --unit rke2-server --lines 5"), "not a member") {
		time.Sleep(time.Second)
	}
	m.Shell("rm /run/systemd/system/rke2-server.service.d/noise.conf; systemctl daemon-reload")
	timeAll("sick, with a journal of "+m.Shell("du -sh /var/log/journal | cut -f1"), 5, "status", "status --archive /root/report.tar.gz", "apply")
}
