//go:build linux

package bed

import (
	"fmt"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Result is how a command ended.
type Result struct {
	Exit           int // -1 after a signal
	Stdout, Stderr string
}

// Output returns stdout and stderr together.
func (r Result) Output() string { return r.Stdout + r.Stderr }

func (r Result) String() string {
	return fmt.Sprintf("exit %d\nstdout:\n%s\nstderr:\n%s", r.Exit, r.Stdout, r.Stderr)
}

// Run runs a command as root, without a terminal. Its failure is not the test's.
func (m *Machine) Run(command ...string) Result {
	m.t.Helper()
	return m.Start("", command...).Wait()
}

// Pipe is Run with text on stdin.
func (m *Machine) Pipe(stdin string, command ...string) Result {
	m.t.Helper()
	return m.Start(stdin, command...).Wait()
}

// Shell runs a script that must succeed, and returns its stdout without the final newline.
func (m *Machine) Shell(script string) string {
	m.t.Helper()
	return strings.TrimSuffix(m.must("", "sh", "-ec", script), "\n")
}

func (m *Machine) must(stdin string, command ...string) string {
	m.t.Helper()
	result := m.Pipe(stdin, command...)
	if result.Exit != 0 {
		m.t.Fatalf("%s: %q: %s", m.Name, command, result)
	}
	return result.Stdout
}

// Process is a command that runs in a machine.
type Process struct {
	t              T
	cmd            *exec.Cmd
	stdout, stderr transcript
	printed, done  chan struct{}
}

// Start begins a command and does not wait for it.
func (m *Machine) Start(stdin string, command ...string) *Process {
	m.t.Helper()
	if m.isOff() {
		m.t.Fatalf("%s is off and cannot run %q", m.Name, command)
	}
	// The clock and the kernel are the host's, and nsenter alone would leave the power to change them.
	cmd := exec.Command("nsenter", append([]string{
		"--target", fmt.Sprint(m.init), "--all", "setpriv", "--bounding-set=-sys_time,-sys_module,-sys_rawio", "--",
	}, command...)...)
	p := &Process{t: m.t, cmd: cmd, printed: make(chan struct{}, 1), done: make(chan struct{})}
	p.stdout.grown, p.stderr.grown = p.printed, p.printed
	cmd.Env = []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME=/root"}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &p.stdout, &p.stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.WaitDelay = 5 * time.Second // a daemon that the command leaves may keep its output open
	check(m.t, cmd.Start())
	go func() {
		_ = cmd.Wait()
		close(p.done)
	}()
	return p
}

// Wait waits for the command to end.
func (p *Process) Wait() Result {
	p.t.Helper()
	select {
	case <-p.done:
	case <-time.After(Patience):
		p.Signal(syscall.SIGKILL)
		p.t.Fatalf("%s did not end:\n%s", p.cmd, p.Output())
	}
	return Result{p.cmd.ProcessState.ExitCode(), p.stdout.String(), p.stderr.String()}
}

// WaitOutput returns as soon as the command has printed the text, so that a
// signal that follows it hits that step and not a later one.
func (p *Process) WaitOutput(text string) {
	p.t.Helper()
	for deadline := time.After(Patience); ; {
		if ended := p.Ended(); strings.Contains(p.Output(), text) {
			return
		} else if ended {
			p.t.Fatalf("%s ended without %q: %s", p.cmd, text, p.Wait())
		}
		select {
		case <-p.printed:
		case <-p.done:
		case <-deadline:
			p.t.Fatalf("gave up waiting for %q from %s:\n%s", text, p.cmd, p.Output())
		}
	}
}

// Ended reports whether the command has ended.
func (p *Process) Ended() bool { return closed(p.done) }

// Output returns stdout and stderr so far.
func (p *Process) Output() string { return p.stdout.String() + p.stderr.String() }

// Signal sends a signal to the command, if it still runs.
func (p *Process) Signal(signal syscall.Signal) {
	if !p.Ended() {
		signalChild(p.cmd.Process.Pid, signal)
	}
}

// transcript is output that may be read while it is written.
type transcript struct {
	mutex sync.Mutex
	text  strings.Builder
	grown chan<- struct{}
}

func (t *transcript) Write(data []byte) (int, error) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	select {
	case t.grown <- struct{}{}: // the reader then waits for the lock, and so sees this text
	default:
	}
	return t.text.Write(data)
}

func (t *transcript) String() string {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return t.text.String()
}
