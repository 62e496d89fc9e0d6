package uninstall

import (
	"context"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
)

// killTimeout is how long killed processes get to let go of their mounts.
const killTimeout = 20 * time.Second

// killPods ends the programs that upstream unpacked, containerd's shims among
// them, and all their descendants.
func (r *run) killPods(ctx context.Context) error {
	var dirs []string
	for _, s := range r.sites {
		for _, dir := range s.programDirs() {
			dirs = append(dirs, resolve(dir))
		}
	}
	doomed := map[process]bool{}
	for deadline := time.Now().Add(killTimeout); ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
		alive, err := descendants(dirs, doomed)
		if err != nil || len(alive) == 0 {
			return err
		} else if time.Now().After(deadline) {
			return fmt.Errorf("process %d and %d more do not end; they may wait for a disk or an NFS server", alive[0].pid, len(alive)-1)
		}
		// Children first: if this run is killed, the next still finds them under their shim.
		for _, p := range slices.Backward(alive) {
			doomed[p] = true
			_ = syscall.Kill(p.pid, syscall.SIGKILL) // one that survives shows in the next round
		}
	}
	return ctx.Err()
}

// process stays the same when its number is used again.
type process struct {
	pid     int
	started uint64
}

// descendants returns, parents first, the living processes that are known or
// run a program from dirs, and their descendants other than this one.
func descendants(dirs []string, known map[process]bool) ([]process, error) {
	all, err := procfs.AllProcs()
	var found []process
	children := map[int][]process{}
	for _, proc := range all {
		stat, err := proc.Stat()
		if err != nil || stat.State == "Z" || proc.PID == os.Getpid() {
			continue
		}
		p := process{proc.PID, stat.Starttime}
		program, _ := proc.Executable()
		if known[p] || slices.ContainsFunc(dirs, func(dir string) bool { return within(program, dir) }) {
			found = append(found, p)
		} else {
			children[stat.PPID] = append(children[stat.PPID], p)
		}
	}
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i].pid]...)
	}
	return found, err
}
