package node

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"

	"github.com/rkeboot/rkeboot/internal/facts"
	"github.com/rkeboot/rkeboot/internal/plan"
)

// prepareHost has the running system take up what `prepare-host` wrote.
func (r *run) prepareHost(ctx context.Context) error {
	preparation := r.plan.Preparation
	for _, module := range preparation.Modules {
		if r.root.Exists("/sys/module") && !r.root.Exists("/sys/module/"+module) {
			_ = command(ctx, "modprobe", module) // the checks have judged what is missing
		}
	}
	for _, sysctl := range preparation.Sysctls {
		if err := r.setSysctl(sysctl); err != nil {
			r.out.Warnf("cannot set %s: %v", sysctl.Name, err)
		}
	}
	for _, args := range preparation.Commands {
		if err := command(ctx, args...); err != nil {
			return err
		}
	}
	for _, name := range preparation.Refresh {
		if unit, err := r.units.Unit(ctx, name); err == nil && unit.Up() {
			if err := r.units.Refresh(ctx, name); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *run) setSysctl(sysctl plan.Sysctl) error {
	if _, settable := r.host.Sysctl(sysctl.Name); !settable {
		return nil
	}
	return os.WriteFile(facts.SysctlFile(sysctl.Name), []byte(strconv.Itoa(sysctl.Value)), 0)
}

// label gives the node's files their SELinux types, without which the program
// runs unconfined and etcd never starts. A renamed file has its directory's type.
func (r *run) label(ctx context.Context) error {
	mode := r.host.Text("/sys/fs/selinux/enforce")
	if mode == "" {
		return nil
	}
	layout := r.plan.Layout()
	paths := []string{layout.Program(), layout.UnitFile(), layout.DropInDir(), layout.Distro.ConfigDir()}
	if !r.plan.Before.Joined() { // later it holds containers' files, whose labels are their own
		paths = append(paths, layout.DataDir)
	}
	// A permissive host runs without labels, and need not have the tool.
	if err := command(ctx, append([]string{"restorecon", "-R", "-i", "--"}, paths...)...); mode == "1" {
		return err
	}
	return nil
}

func command(ctx context.Context, args ...string) error {
	output, err := exec.CommandContext(ctx, args[0], args[1:]...).CombinedOutput()
	if err != nil {
		return fmt.Errorf("%s: %w: %s", strings.Join(args, " "), err, bytes.TrimSpace(output))
	}
	return nil
}
