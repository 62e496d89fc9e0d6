package uninstall

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/rkeboot/rkeboot/internal/cilium"
	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/facts"
	"github.com/rkeboot/rkeboot/internal/host"
	"github.com/rkeboot/rkeboot/internal/svc"
)

// sharedFiles are those that any kubelet and its network plugins write.
var sharedFiles = []string{
	"/run/flannel", "/run/calico", "/var/lib/cni", "/var/lib/calico", "/var/log/pods", "/var/log/containers", "/var/log/calico",
}

// preparedDirs are where prepare-host and bake put files. An image keeps no state that lists them.
var preparedDirs = []string{"/etc/modules-load.d", "/etc/sysctl.d", "/etc/sysusers.d", "/etc/NetworkManager/conf.d", "/etc/fapolicyd/rules.d", "/etc/systemd/system-preset"}

// replacedDir holds the copies that --overwrite kept.
const replacedDir = host.StateDir + "/replaced"

func (r *run) planFiles() {
	before := len(r.steps)
	r.planDeletion(distro.SystemAgentPaths(), nil)
	for _, s := range r.sites {
		r.planData(s)
	}
	r.planShared()
	r.planOwned()
	for _, s := range r.sites {
		r.planDeletion(append([]string{s.layout.Distro.ConfigDir()}, s.programFiles()...), r.snapshotsAreSafe)
		if s.RPM {
			r.add("erase the RPMs of "+s.layout.Distro.Title, func(ctx context.Context) error { return erasePackages(ctx, s.layout) })
		}
	}
	r.planPassword()
	if r.Purge {
		r.planDeletion([]string{replacedDir}, nil)
	} else if holdsAnything(replacedDir) {
		r.keep(replacedDir, "your files that --overwrite replaced")
	}
	r.planDeletion(slices.DeleteFunc(host.Live.List(host.StateDir, "*"), func(name string) bool {
		return name == replacedDir || slices.Contains(lastState, name)
	}), r.snapshotsAreSafe)
	if len(r.steps) > before || len(existing(lastState...)) > 0 {
		r.add("reload systemd", r.units.Reload)
	}
}

// planDeletion plans for those of the names that exist. allowed, if set, is asked when their time has come.
func (r *run) planDeletion(names []string, allowed func() bool) {
	for _, name := range existing(names...) {
		r.add("delete "+name, func(context.Context) error {
			if allowed != nil && !allowed() {
				return nil
			}
			spared, err := removeTree(name)
			for _, mount := range spared {
				r.keep(mount, "a mount, with all that it holds")
			}
			return err
		})
	}
}

func (r *run) planShared() {
	names := slices.Clone(cilium.Files)
	if r.ran() {
		r.planDeletion([]string{runtimeDir}, nil)
		names = append(names, sharedFiles...)
	} else if cilium.RunningCluster() != "" {
		return
	}
	for _, s := range r.sites {
		if s.Ran {
			names = slices.Concat(names, s.kubeletEntries(), s.layout.Distro.CNIDirs)
		}
	}
	r.planDeletion(names, r.alone)
}

// planOwned takes back what rkeboot wrote outside upstream's directories,
// unless someone has changed it since.
func (r *run) planOwned() {
	state := r.host.State
	var names []string
	for _, dir := range preparedDirs {
		names = append(names, host.Live.List(dir, "rkeboot*", "*-rkeboot.*")...)
	}
	variables := map[string][]string{}
	for _, name := range slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(state.Owned)), maps.Keys(state.Replaced)))) {
		file, variable, _ := strings.Cut(name, "#")
		switch content := r.host.Files.Read(name); {
		case r.inUpstreamsDirs(name) || slices.Contains(names, name):
		case content.Exists && state.Owns(name, host.Digest(content.Data)):
			names = append(names, name)
		case content.Exists:
			r.keep(name, "changed since rkeboot wrote it")
		case variable != "":
			if value, set := svc.ParseEnvironment(r.host.Files.Read(file).Data)[variable]; set && state.Owns(name, host.Digest([]byte(value))) {
				variables[file] = append(variables[file], variable)
			}
		}
	}
	r.planDeletion(names, nil)
	for file, drop := range variables {
		r.add(fmt.Sprintf("remove %s from %s", strings.Join(drop, ", "), file), func(context.Context) error {
			old := r.host.Files.Read(file)
			if rest := svc.EditEnvironment(old.Data, drop, nil); len(bytes.TrimSpace(rest)) > 0 {
				return host.Live.WriteFile(file, rest, old.Mode)
			}
			return os.Remove(file)
		})
	}
}

func (r *run) inUpstreamsDirs(name string) bool {
	return slices.ContainsFunc(r.sites, func(s site) bool {
		return within(name, s.layout.Distro.ConfigDir()) || within(name, s.layout.Data("server"))
	})
}

// planPassword keeps the password while a cluster remembers it: without it the
// node could not come back under its name.
func (r *run) planPassword() {
	if r.Purge || r.record.NameFree || r.departure != nil {
		r.planDeletion([]string{path.Dir(distro.NodePasswordFile)}, nil)
	} else if r.ran() && host.Live.Exists(distro.NodePasswordFile) {
		r.keep(distro.NodePasswordFile, "lets this machine join again while its Node exists")
	}
}

func erasePackages(ctx context.Context, layout distro.Layout) error {
	var errs []error
	var packages []string
	for _, layout.Role = range distro.Roles {
		packages = append(packages, layout.Service())
	}
	for _, name := range append(packages, layout.Distro.RPM) {
		if exec.CommandContext(ctx, "rpm", "--quiet", "--query", name).Run() != nil {
			continue
		}
		if output, err := exec.CommandContext(ctx, "rpm", "--erase", name).CombinedOutput(); err != nil {
			errs = append(errs, fmt.Errorf("rpm --erase %s: %w: %s", name, err, bytes.TrimSpace(output)))
		}
	}
	return errors.Join(errs...)
}

// lastState is what a run that meets an error leaves for the next, in the order of deletion.
var lastState = []string{facts.States.Path(), facts.Removals.Path()}

// removeState ends the uninstall, and takes away the directories that it left empty.
func (r *run) removeState() error {
	dirs := []string{"/opt/cni"}
	for _, s := range r.sites {
		layout := s.layout
		for _, layout.Role = range distro.Roles {
			dirs = append(dirs, layout.DropInDir())
		}
		if s.Ran {
			dirs = append(dirs, s.KubeletDir)
		}
		// A data-dir of the user's choosing is theirs.
		dirs = append(dirs, layout.Data("data"), layout.Data("storage"), layout.Distro.DefaultDataDir())
	}
	for _, dir := range append(dirs, "/var/lib/rancher", "/etc/rancher") {
		_ = syscall.Rmdir(dir)
	}
	for _, name := range lastState {
		if err := host.IgnoreAbsent(os.Remove(name)); err != nil {
			return err
		}
	}
	_ = syscall.Rmdir(host.StateDir)
	return nil
}
