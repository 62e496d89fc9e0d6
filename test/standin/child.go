package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/rkeboot/rkeboot/test/standin/wire"
)

func hasRealControlPlane() bool { return exists(wire.KubernetesDir) }

// component returns a command for a program of the real control plane. It dies with this process.
func component(program string, args ...string) *exec.Cmd {
	cmd := exec.Command("setpriv", append([]string{"--pdeathsig=KILL", filepath.Join(wire.KubernetesDir, program)}, args...)...)
	cmd.Env = []string{"GOGC=300"} // several control planes share the host's few cores
	return cmd
}

// children are the components that a server keeps running.
type children struct {
	mutex   sync.Mutex
	running map[string]*os.Process
	stopped bool
	exited  sync.WaitGroup
}

// keep runs a component, again whenever it ends, with its output in the directory's NAME.log.
func (c *children) keep(logDir, program string, args ...string) {
	log := openLog(filepath.Join(logDir, program+".log"))
	c.exited.Go(func() {
		for {
			cmd := component(program, args...)
			cmd.Stdout, cmd.Stderr = log, log
			if !c.start(program, cmd) {
				return
			}
			if err := cmd.Wait(); !c.isStopped() {
				errorf("%s exited: %v", program, err)
				time.Sleep(2 * retryPause)
			}
		}
	})
}

func (c *children) start(program string, cmd *exec.Cmd) bool {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.stopped {
		return false
	}
	check(cmd.Start())
	if c.running == nil {
		c.running = map[string]*os.Process{}
	}
	c.running[program] = cmd.Process
	return true
}

func (c *children) isStopped() bool {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return c.stopped
}

// stop frees the components' ports for the next start. Only etcd gets time, to hand over its leadership.
func (c *children) stop() {
	c.signal(func(program string) os.Signal {
		if program == "etcd" {
			return syscall.SIGTERM
		}
		return os.Kill
	})
	time.AfterFunc(3*time.Second, func() { c.signal(func(string) os.Signal { return os.Kill }) })
	c.exited.Wait()
}

func (c *children) signal(choose func(program string) os.Signal) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.stopped = true
	for program, process := range c.running {
		_ = process.Signal(choose(program)) // it may have ended
	}
}
