//go:build e2e

package e2e

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/rkeboot/rkeboot/test/bed"
)

// onDisk are the directories that these tests move to one small file system,
// which can then fill up or turn read-only.
const onDisk = "/etc /var/lib /usr/local/bin /usr/local/lib /usr/local/share /image"

// faults are caused while rkeboot is held just before a step, and mended after it has ended.
var faults = []struct{ name, cause, mend string }{
	{"kill", "kill -KILL $PID", ""},
	{"SIGTERM", "kill -TERM $PID", ""},
	{"full disk", "mount -o remount,size=$(df --output=used /disk | tail -1 | tr -d ' ')k /disk", "mount -o remount,size=100g /disk"},
	{"read-only", "for d in " + onDisk + "; do mount --bind -o ro $d $d; done; touch /run/read-only",
		"if rm /run/read-only; then umount --lazy " + onDisk + "; fi"},
	{"second run", "sh /root/command >/dev/null 2>/run/second", ""},
}

// operation is a command on an agent, with the file that made the agent beforehand.
type operation struct {
	name    string
	f       flavor
	before  func(file string) string
	file    func(file string) string
	command string
}

// TestFaultAtEveryStep tries a sample of all pairs of step and fault.
// `make test-faults` tries them all.
func TestFaultAtEveryStep(t *testing.T) {
	t.Parallel()
	stride, err := strconv.Atoi(cmp.Or(os.Getenv("RKEBOOT_TEST_FAULT_STRIDE"), "97"))
	if err != nil {
		t.Fatal(err)
	}
	stepper := filepath.Join(t.TempDir(), "stepper")
	if output, err := exec.Command("go", "build", "-o", stepper, "../stepper").CombinedOutput(); err != nil {
		t.Fatal(err, string(output))
	}
	same := func(file string) string { return file }
	upgraded := func(file string) string {
		bed.Release(t, rke2.nextPatch)
		return strings.ReplaceAll(file, rke2.version, rke2.nextPatch) + "upgrade: {in-place: true}\n"
	}
	reconfigured := func(file string) string {
		return file + "debug: true\nproxy: {https: 'http://proxy.example'}\nfiles: {/etc/corp/ca.pem: text}\nregistries: {configs: {hub.example: {}}}\n"
	}
	const apply = "apply --config /root/file"
	for _, op := range []operation{
		{"install", rke2, nil, same, apply},
		{"bake", k3s, nil, same, "bake --config /root/file --root /image"},
		{"reconfigure", k3s, func(file string) string { return file + "files: {/etc/old.pem: text}\n" }, reconfigured, apply},
		{"upgrade", rke2, same, upgraded, apply},
		{"uninstall", k3s, same, same, "uninstall --yes --local-only"},
	} {
		t.Run(op.name, func(t *testing.T) {
			t.Parallel()
			op.tryFaults(t, op.prepare(t, stepper), stride)
		})
	}
}

func (op operation) prepare(t *testing.T, stepper string) *bed.Machine {
	network := bed.NewNetwork(t)
	server := network.Boot("server")
	wantExit(t, applyFile(server, op.f.serverFile(t)), 0)
	file := op.f.agentFile(t, server)
	if op.f == rke2 {
		file += "  images: [core, canal]\n"
	}

	m := network.Boot("agent", bed.Bind(stepper, "/usr/bin/stepper"),
		bed.File("/etc/rancher/node/password", strings.Repeat("a", 32), 0o600),
		bed.File("/root/file", op.file(file), 0o600), bed.File("/root/command", "exec rkeboot "+op.command, 0o600))
	m.Shell(`mkdir -p /disk /image; mount -t tmpfs -o size=100g disk /disk
		for d in ` + onDisk + `; do mkdir -p /disk$d; cp -a $d/. /disk$d; mount --bind /disk$d $d; done`)
	if op.before != nil {
		wantExit(t, applyFile(m, op.before(file)), 0)
	}
	m.Shell("cd /; tar -cf /root/before.tar --ignore-failed-read $(ls -d " + managed + " 2>/dev/null)")
	return m
}

// managed is all that rkeboot may touch.
const managed = "etc/rancher etc/corp etc/*.pem etc/default etc/sysctl.d etc/modules-load.d etc/systemd/system var/lib/rancher var/lib/rkeboot " +
	"usr/local/bin/[!r]* usr/local/bin/rke2* usr/local/bin/.[a-z]* usr/local/lib/systemd usr/local/share/rke2 image/*"

func (op operation) reset(m *bed.Machine) {
	script := fmt.Sprintf("systemctl stop %s || true; cd /; rm -rf %s; tar -xf /root/before.tar; systemctl daemon-reload", op.f.agentUnit, managed)
	if op.name == "bake" {
		script = "rm -rf /image/*"
	} else if op.before != nil {
		script += "; systemctl reset-failed; systemctl start " + op.f.agentUnit
	}
	m.Shell(script)
}

// ownFiles are records and what the node itself writes, whose bytes differ from run to run.
var ownFiles = regexp.MustCompile(`var/lib/rkeboot/[^/]+\.json|rkeboot/previous/|var/lib/rancher/\w+/(bin|data/|agent/([^i]|images/(\.cache|.*\.txt)))`)

// digests returns the mode and digest of every managed file, staged ones too.
func digests(m *bed.Machine) map[string]string {
	files := map[string]string{}
	listing := m.Shell("cd /; find " + managed + ` ! -type d -printf '%m%l  %p\n' -type f -exec sha256sum {} + 2>/dev/null || true`)
	for line := range strings.Lines(listing) {
		if state, name, _ := strings.Cut(strings.TrimSpace(line), "  "); !ownFiles.MatchString(name) || isStaged(name) {
			files[name] += state + " "
		}
	}
	return files
}

func isStaged(name string) bool { return strings.HasSuffix(name, ".rkeboot-staged") }

var (
	traced             = regexp.MustCompile(`(?m)^step \d+: (.*)$`)
	rolledBackForSpace = regexp.MustCompile(`runs again: .*no space left on device`)
)

func (op operation) tryFaults(t *testing.T, m *bed.Machine, stride int) {
	run := func(step int, script string) bed.Result {
		return m.Run(append([]string{"stepper", strconv.Itoa(step), script, "rkeboot"}, strings.Fields(op.command)...)...)
	}
	op.reset(m)
	before := digests(m)
	clean := run(0, "")
	wantExit(t, clean, 0)
	after, steps := digests(m), traced.FindAllStringSubmatch(clean.Stderr, -1)
	if len(steps) < 10 || maps.Equal(before, after) {
		t.Fatalf("the clean run did too little: %s", clean)
	}

	tried := 0
	for n := stride / 2; n < len(steps)*len(faults); n += stride {
		step, fault := n/len(faults), faults[n%len(faults)]
		op.reset(m)
		oldPID := m.UnitPID(op.f.agentUnit)
		hit := run(step+1, fault.cause)
		where := fmt.Sprintf("%s before step %d (%s)", fault.name, step+1, steps[step][1])

		for name, state := range digests(m) {
			if !isStaged(name) && state != before[name] && state != after[name] {
				t.Errorf("%s: %s is neither the old file nor the new", where, name)
			}
		}
		if fault.name != "kill" && (hit.Exit > 6 || hit.Exit < 0 || hit.Exit > 0 && !strings.Contains(hit.Stderr, "error: ")) {
			t.Errorf("%s: no clear end: %s", where, hit)
		}
		if fault.name == "second run" && step >= 2 && (hit.Exit != 0 || !strings.Contains(m.ReadFile("/run/second"), "another rkeboot")) {
			t.Errorf("%s: it was not turned away: %s\n%s", where, m.ReadFile("/run/second"), hit)
		}

		m.Shell(fault.mend)
		again := m.Run("sh", "/root/command")
		// The start failed on that disk, so this run had a rollback to finish.
		if fault.name == "full disk" && again.Exit == 5 && rolledBackForSpace.MatchString(again.Stderr) {
			again = m.Run("sh", "/root/command")
		}
		if now := digests(m); again.Exit != 0 || !maps.Equal(now, after) {
			t.Errorf("%s: the next run leaves %v different: %s", where, bed.Tree(after).Changes(now), again)
		}
		pid, shouldRun := m.UnitPID(op.f.agentUnit), strings.HasPrefix(op.command, "apply")
		if shouldRun != (pid != 0) || shouldRun && pid == oldPID {
			t.Errorf("%s: the unit's process was %d and is %d: %s", where, oldPID, pid, again)
		}
		tried++
	}
	t.Logf("%d steps; %d pairs of step and fault tried", len(steps), tried)
}
