//go:build vm

package vm

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// patience bounds every wait. Emulation on a busy machine is slow.
const patience = 30 * time.Minute

// machine is a VM whose disk outlasts its boots. Number 1 is also the switch
// that joins all three, over Unix sockets: there is no other network.
type machine struct {
	name   string
	number int
	dir    string // shared by all

	qemu *exec.Cmd
	off  chan struct{}
}

func newMachine(t *testing.T, dir, name string, number int, image string) *machine {
	m := &machine{name: name, number: number, dir: dir}
	run(t, "qemu-img", "create", "-f", "qcow2", "-F", "qcow2", "-b", image, m.file("disk"))
	t.Cleanup(func() {
		m.cutPower()
		if t.Failed() {
			t.Logf("console of %s:\n%s", name, m.console())
		}
	})
	return m
}

func (m *machine) file(kind string) string { return filepath.Join(m.dir, m.name+"."+kind) }

func (m *machine) network() []string {
	card := []string{"-device", fmt.Sprintf("virtio-net,netdev=card,romfile=,mac=52:54:00:77:00:0%d", m.number)}
	cable := func(id string, number int, server string) string {
		return fmt.Sprintf("stream,id=%s,server=%s,addr.type=unix,addr.path=%s/cable%d", id, server, m.dir, number)
	}
	if m.number != 1 {
		return append(card, "-netdev", cable("card", m.number, "off"))
	}
	return append(card, "-netdev", "hubport,id=card,hubid=0",
		"-netdev", cable("to2", 2, "on"), "-netdev", "hubport,id=port2,hubid=0,netdev=to2",
		"-netdev", cable("to3", 3, "on"), "-netdev", "hubport,id=port3,hubid=0,netdev=to3")
}

// powerOn starts a boot, with an empty console and the given read-only disks.
func (m *machine) powerOn(t *testing.T, disks ...string) {
	t.Helper()
	args := append(m.network(), "-accel", "tcg", "-m", "4096", "-nodefaults", "-display", "none",
		"-serial", "file:"+m.file("console"), "-device", "virtio-rng", "-drive", "if=virtio,file="+m.file("disk"),
		"-chardev", "socket,id=agent,server=on,wait=off,path="+m.file("agent"),
		"-device", "virtio-serial", "-device", "virtserialport,chardev=agent,name=org.qemu.guest_agent.0")
	for _, disk := range disks {
		args = append(args, "-drive", "if=virtio,format=raw,readonly=on,file="+disk)
	}
	check(t, os.WriteFile(m.file("console"), nil, 0o600))
	qemu, off := exec.Command("qemu-system-x86_64", args...), make(chan struct{})
	qemu.Stderr, qemu.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	check(t, qemu.Start())
	go func() {
		_ = qemu.Wait()
		close(off)
	}()
	m.qemu, m.off = qemu, off
	m.await(t, "QEMU's sockets", func() bool { _, err := os.Stat(m.file("agent")); return err == nil })
}

// cutPower loses whatever the guest has not sent to its disk.
func (m *machine) cutPower() {
	if m.qemu != nil {
		_ = m.qemu.Process.Kill()
		<-m.off
	}
}

func (m *machine) console() string {
	text, _ := os.ReadFile(m.file("console"))
	return strings.ReplaceAll(string(text), "\r", "")
}

func (m *machine) await(t *testing.T, what string, condition func() bool) {
	t.Helper()
	deadline := time.After(patience)
	for !condition() {
		select {
		case <-m.off:
			t.Fatalf("%s went off before %s", m.name, what)
		case <-deadline:
			t.Fatalf("%s: gave up waiting for %s", m.name, what)
		case <-time.After(25 * time.Millisecond):
		}
	}
}

// awaitLine returns the rest of the console's first line that holds the text.
func (m *machine) awaitLine(t *testing.T, text string) (rest string) {
	t.Helper()
	m.await(t, fmt.Sprintf("%q on the console", text), func() (whole bool) {
		_, after, _ := strings.Cut(m.console(), text)
		rest, _, whole = strings.Cut(after, "\n")
		return whole
	})
	return rest
}

// verdict waits for rkeboot's one line on the serial console.
func (m *machine) verdict(t *testing.T) string {
	t.Helper()
	line := m.awaitLine(t, "rkeboot: ")
	t.Logf("console of %s: rkeboot: %s", m.name, line)
	return line
}

// shell runs a script as root through QEMU's guest agent, which needs neither
// network nor key. It must succeed.
func (m *machine) shell(t *testing.T, script string) string {
	t.Helper()
	var process struct {
		PID int `json:"pid"`
	}
	check(t, m.ask("guest-exec", map[string]any{"path": "/bin/sh", "arg": []string{"-ec", script}, "capture-output": true}, &process))
	var status struct {
		Exited bool   `json:"exited"`
		Code   *int   `json:"exitcode"`
		Stdout []byte `json:"out-data"`
		Stderr []byte `json:"err-data"`
	}
	m.await(t, script, func() bool {
		time.Sleep(100 * time.Millisecond) // each question costs the guest some of its little time
		check(t, m.ask("guest-exec-status", process, &status))
		return status.Exited
	})
	if status.Code == nil || *status.Code != 0 {
		t.Fatalf("%s: %s\n%s%s", m.name, script, status.Stdout, status.Stderr)
	}
	return strings.TrimSpace(string(status.Stdout))
}

func (m *machine) ask(command string, arguments, answer any) error {
	conn, err := net.Dial("unix", m.file("agent"))
	if err != nil {
		return err
	}
	defer conn.Close()
	reply := struct {
		Return any
		Error  *struct{ Desc string }
	}{Return: answer}
	err = errors.Join(
		conn.SetDeadline(time.Now().Add(patience)),
		json.NewEncoder(conn).Encode(map[string]any{"execute": command, "arguments": arguments}),
		json.NewDecoder(conn).Decode(&reply))
	if reply.Error != nil {
		return errors.New(reply.Error.Desc)
	}
	return err
}
