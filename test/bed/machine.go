//go:build linux

package bed

import (
	"cmp"
	"crypto/rand"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/vishvananda/netns"
)

//go:embed launch.sh
var launchScript string

// Machine is a container with a disk and an address that outlast its reboots.
type Machine struct {
	Name string
	IP   string

	t         T
	network   *Network
	ns        netns.NsHandle
	dir       string
	binds     []string
	cloudInit bool

	launcher *os.Process
	off      chan struct{} // closed when the launcher has ended
	init     int           // the host's PID of the machine's systemd
}

// Boot adds a machine and turns it on.
func (n *Network) Boot(name string, options ...Option) *Machine {
	n.t.Helper()
	m := n.Add(name)
	m.PowerOn(options...)
	return m
}

// Add makes a machine that is still off, for a test that needs its address first.
func (n *Network) Add(name string) *Machine {
	n.t.Helper()
	m := &Machine{Name: name, t: n.t, network: n, dir: tempDir(n.t, name)}
	m.ns, m.IP = n.plug()
	id := make([]byte, 16)
	_, _ = rand.Read(id)
	for _, option := range append([]Option{
		File("/etc/hostname", name+"\n", 0o644),
		File("/etc/hosts", "127.0.0.1 localhost\n::1 localhost\n127.0.1.1 "+name+"\n", 0o644),
		File("/etc/machine-id", fmt.Sprintf("%x\n", id), 0o444),
		Bind(ReleasesDir(n.t), releasesPath),
	}, n.defaults...) {
		option(m)
	}
	n.t.Cleanup(func() {
		if n.t.Failed() && !m.isOff() {
			n.t.Logf("journal of %s:\n%s", name, m.Run("journalctl", "--lines=60").Stdout)
		}
		m.PowerCut()
	})
	return m
}

// With returns the same machine for a subtest, so that the bed's failures end that subtest.
func (m *Machine) With(t T) *Machine {
	view := *m
	view.t = t
	return &view
}

// PowerOn boots the machine and returns when systemd's basic services are up.
// cloud-init, if the machine has user-data, is then still at work.
func (m *Machine) PowerOn(options ...Option) {
	m.t.Helper()
	for _, option := range options {
		option(m)
	}
	layers, err := imageLayers()
	check(m.t, err)
	console, err := os.OpenFile(m.consolePath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	check(m.t, err)
	defer console.Close()

	args := slices.Concat([]string{"-c", launchScript, "launch", m.dir, layers, "--machine=" + m.Name}, m.binds)
	if !m.cloudInit {
		args = append(args, "cloud-init=disabled")
	}
	cmd := exec.Command("sh", args...)
	cmd.Stdout, cmd.Stderr = console, console
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
	check(m.t, inside(m.ns, cmd.Start))
	off := make(chan struct{})
	go func() {
		_ = cmd.Wait()
		close(off)
	}()
	m.launcher, m.off = cmd.Process, off

	Eventually(m.t, m.Name+" to boot", func() bool {
		if m.isOff() {
			m.t.Fatalf("%s did not boot:\n%s", m.Name, m.Console())
		}
		m.init = firstChild(firstChild(m.launcher.Pid))
		return m.init != 0 && m.hasRunFile("systemd/units/invocation:systemd-tmpfiles-setup.service") &&
			m.Run("systemctl", "is-active", "systemd-tmpfiles-setup.service").Exit == 0
	})
}

// PowerCut ends every process of the machine at once.
func (m *Machine) PowerCut() {
	m.t.Helper()
	if m.isOff() {
		return
	}
	// The launcher outlives its child nspawn, and nspawn all else in its PID namespace.
	signalChild(m.launcher.Pid, syscall.SIGKILL)
	<-m.off
}

// Reboot shuts the machine down in order and boots it again.
func (m *Machine) Reboot() {
	m.t.Helper()
	m.Run("systemctl", "poweroff")
	Eventually(m.t, m.Name+" to shut down", m.isOff)
	m.PowerOn()
}

// WaitCloudInit waits until cloud-init has run the user-data, and returns its verdict:
// that of `cloud-init status`, whose exit code is 1 if a script failed.
func (m *Machine) WaitCloudInit() Result {
	m.t.Helper()
	Eventually(m.t, "cloud-init on "+m.Name, func() bool { return m.hasRunFile("cloud-init/result.json") })
	return m.Run("cloud-init", "status", "--wait", "--long")
}

// Console returns all that was written to the system console, over all boots.
func (m *Machine) Console() string {
	m.t.Helper()
	text, err := os.ReadFile(m.consolePath())
	check(m.t, err)
	return strings.ReplaceAll(string(text), "\r", "")
}

func (m *Machine) consolePath() string { return filepath.Join(m.dir, "console") }

func (m *Machine) isOff() bool { return m.launcher == nil || closed(m.off) }

func closed(channel <-chan struct{}) bool {
	select {
	case <-channel:
		return true
	default:
		return false
	}
}

// hasRunFile looks into the machine's /run without starting a process.
func (m *Machine) hasRunFile(name string) bool {
	_, err := os.Lstat(fmt.Sprintf("/proc/%d/root/run/%s", m.init, name))
	return err == nil
}

// firstChild returns 0 for a process that has no child.
func firstChild(pid int) (child int) {
	children, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", pid))
	_, _ = fmt.Sscan(string(children), &child)
	return child
}

// signalChild signals what a wrapper such as nsenter has started, or the wrapper until it has.
func signalChild(wrapper int, signal syscall.Signal) {
	_ = syscall.Kill(cmp.Or(firstChild(wrapper), wrapper), signal)
}
