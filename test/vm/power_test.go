//go:build vm

package vm

import (
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// prepareForCuts takes cloud-init away, and has each boot take stock of the
// installation before anything can mend it.
const prepareForCuts = `
cloud-init status --wait || true
cloud-init clean
touch /etc/cloud/cloud-init.disabled
echo 'LABEL=release /srv iso9660 ro 0 0' >>/etc/fstab
mount /srv

cat >/root/stock <<'END'
find /usr/local/bin/rke2* /usr/local/bin/.rke2* /usr/local/lib/systemd /usr/local/share/rke2 /etc/rancher/rke2 \
	/var/lib/rancher/rke2/agent/images /var/lib/rkeboot/images -xtype f -exec sha256sum {} + 2>/dev/null
echo end of stock
END
cat >/etc/systemd/system/stock.service <<'END'
[Unit]
Before=rkeboot.service rke2-agent.service
[Service]
Type=oneshot
ExecStart=sh /root/stock
StandardOutput=tty
[Install]
WantedBy=multi-user.target
END
systemctl enable --no-reload stock.service
sync
`

// testPowerCuts installs another release over the baked one. The power goes
// while the files get their names, and again as soon as the next run is done.
func testPowerCuts(t *testing.T, m *machine, release, releaseDisk string) {
	file := joinAs + "secret-of-agents\nversion: " + nextVersion + "\nartifact: {source: /srv}\nwait: {for: none}\n"
	drive := configDrive(t, m.name, file)
	m.shell(t, prepareForCuts)
	baked := digests(m.shell(t, "sh /root/stock"))

	m.shell(t, "echo '"+file+"' >/run/file; systemd-run sh -c 'rkeboot --config /run/file 2>&1 | cat >/dev/console'")
	m.awaitLine(t, "write /etc/rancher/rke2/config.yaml")
	m.cutPower()
	if strings.Contains(m.console(), "agent is started") {
		t.Fatal("the run was over before the cut")
	}

	// Only the first-boot unit and the config drive can finish it now.
	m.powerOn(t, drive, releaseDisk)
	during := m.awaitStock(t)
	contains(t, m.verdict(t), nextVersion+" agent is started")
	m.cutPower()

	m.powerOn(t, drive, releaseDisk)
	after := m.awaitStock(t)
	contains(t, m.verdict(t), "nothing changed")
	m.await(t, "the node to join", func() bool { return m.shell(t, "systemctl is-active rke2-agent || true") == "active" })
	contains(t, m.shell(t, "rke2 --version; cat /var/lib/rkeboot/state.json"), nextVersion, "/dev/disk/by-label/config-2")

	t.Logf("the first cut left: %q", slices.Sorted(maps.Keys(during)))
	for name, digest := range during {
		if !isStaged(name) && digest != baked[name] && digest != after[name] {
			t.Errorf("the first cut left %s neither old nor new", name)
		}
	}
	sums, err := os.ReadFile(filepath.Join(release, "sha256sum-amd64.txt"))
	check(t, err)
	archives := 0
	for name, digest := range after {
		isArchive := strings.Contains(name, "/images/")
		if isStaged(name) || (isArchive || path.Base(name) == "rke2") && !strings.Contains(string(sums), digest) {
			t.Errorf("the second cut left %s, which is not of the new release", name)
		} else if isArchive {
			archives++
		}
	}
	if archives == 0 || after["/usr/local/bin/rke2"] == "" || after["/etc/rancher/rke2/config.yaml"] == "" {
		t.Errorf("the second cut lost files, and left %q", slices.Sorted(maps.Keys(after)))
	}
}

func isStaged(name string) bool { return strings.HasPrefix(path.Base(name), ".") }

func (m *machine) awaitStock(t *testing.T) map[string]string {
	m.awaitLine(t, "end of stock")
	return digests(m.console())
}

// digests reads the lines of sha256sum out of a text, by path.
func digests(text string) map[string]string {
	all := map[string]string{}
	for _, match := range digestLine.FindAllStringSubmatch(text, -1) {
		all[match[2]] = match[1]
	}
	return all
}

var digestLine = regexp.MustCompile(`([0-9a-f]{64})  (\S+)`)
