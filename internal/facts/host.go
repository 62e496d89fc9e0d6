package facts

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/rkeboot/rkeboot/internal/artifact"
	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/host"
	"github.com/rkeboot/rkeboot/internal/svc"
)

// Host is what a machine holds of RKE2, K3s and rkeboot.
type Host struct {
	Root     host.Root
	Files    Files
	Hostname string
	State    State
	Receipt  artifact.Receipt
	// Installs has one entry for each distribution, installed or not.
	Installs []Install

	programs map[string]host.Fingerprint
}

// Install is what a host holds of one distribution.
type Install struct {
	// Setup is that of the role which the node has run, or is enabled to run.
	// Its prefix is where the program is, else where upstream would put it.
	Setup
	Present bool // the program is there
	RPM     bool // and the package manager owns it
	// Units leaves out the other role's once one is up.
	Units map[distro.Role]svc.Unit
}

// InUse reports whether the distribution has made a node of this host, or is
// trying to. A baked program that never ran has not.
func (i Install) InUse() bool { return i.Joined() || i.Unit().Running() || i.Unit().Enabled }

// Unit is the state of the unit of the install's role.
func (i Install) Unit() svc.Unit { return i.Units[i.Layout.Role] }

// ReadHost reads the system under root. units is nil for an image.
func ReadHost(ctx context.Context, root host.Root, units *svc.Manager) (*Host, error) {
	h := &Host{Root: root, Files: NewFiles(root), programs: map[string]host.Fingerprint{}}
	var stateErr, receiptErr error
	h.Hostname, _ = os.Hostname() // an empty name fails its check
	h.State, stateErr = States.Load(root)
	h.Receipt, receiptErr = artifact.Receipts.Load(root)
	// A plain user may still run the checks.
	if err := errors.Join(stateErr, receiptErr); err != nil && !errors.Is(err, fs.ErrPermission) {
		return nil, err
	}
	for _, d := range distro.All {
		install, err := h.readInstall(ctx, d, units)
		if err != nil {
			return nil, err
		}
		h.Installs = append(h.Installs, install)
	}
	return h, nil
}

// Install returns what the host holds of d.
func (h *Host) Install(d *distro.Distro) Install { return h.Installs[slices.Index(distro.All, d)] }

// Node returns the install that is in use, if there is one.
func (h *Host) Node() (Install, bool) {
	for _, decisive := range []func(Install) bool{func(i Install) bool { return i.Unit().Running() }, Install.InUse} {
		if i := slices.IndexFunc(h.Installs, decisive); i >= 0 {
			return h.Installs[i], true
		}
	}
	return Install{}, false
}

// HasSystemd reports whether systemd runs this host.
func (h *Host) HasSystemd() bool { return h.Root.Exists("/run/systemd/system") }

// RancherManaged reports whether Rancher's system agent configures this host.
func (h *Host) RancherManaged() bool {
	return h.Root.Exists(distro.SystemAgentConnection) ||
		slices.ContainsFunc(distro.All, func(d *distro.Distro) bool { return h.Root.Exists(d.ConfigFile() + ".d/50-rancher.yaml") })
}

func (h *Host) readInstall(ctx context.Context, d *distro.Distro, units *svc.Manager) (Install, error) {
	install := Install{Units: map[distro.Role]svc.Unit{}}
	layout := distro.Layout{Distro: d}
	for _, layout.Prefix = range []string{h.Receipt.Prefix, distro.DefaultPrefix, d.FallbackPrefix, distro.RPMPrefix} {
		if install.Present = layout.Prefix != "" && h.Files.Stat(layout.Program()).Exists; install.Present {
			break
		}
	}
	if install.RPM = h.hasRPM(ctx, d); install.RPM {
		layout.Prefix = distro.RPMPrefix
	} else if !install.Present {
		layout.Prefix = h.freePrefix(d)
	}

	// Each role has its own setup, since a unit's arguments can move the data directory.
	setups := map[distro.Role]Setup{}
	for _, layout.Role = range []distro.Role{"", distro.Server, distro.Agent} {
		setups[layout.Role] = h.Files.Setup(layout)
	}
	if install.Present && units != nil {
		// The checks go on without systemd, and for a user who cannot reach it.
		if err := install.readUnits(ctx, units, setups[distro.Server]); err != nil && os.Geteuid() == 0 && h.HasSystemd() {
			return install, err
		}
	}
	install.Setup = setups[roleInUse(setups, install.Units)]
	return install, nil
}

// readUnits stops at a unit that is up. Such a node cannot change its role, and
// systemd would have to load the other role's unit just to answer.
func (i *Install) readUnits(ctx context.Context, manager *svc.Manager, server Setup) (err error) {
	likeliestFirst := []distro.Role{distro.Agent, distro.Server}
	if server.HasServed() {
		slices.Reverse(likeliestFirst)
	}
	for _, role := range likeliestFirst {
		if i.Units[role], err = manager.Unit(ctx, server.Layout.Distro.Units[role]); err != nil || i.Units[role].Up() {
			break
		}
	}
	return err
}

// roleInUse goes by the strongest sign; "" if there is none.
func roleInUse(setups map[distro.Role]Setup, units map[distro.Role]svc.Unit) distro.Role {
	switch {
	case units[distro.Server].Running():
		return distro.Server
	case units[distro.Agent].Running():
		return distro.Agent
	case setups[distro.Server].HasServed():
		return distro.Server
	case setups[distro.Agent].Joined(), units[distro.Agent].Enabled:
		return distro.Agent
	case units[distro.Server].Enabled:
		return distro.Server
	}
	return ""
}

func (h *Host) hasRPM(ctx context.Context, d *distro.Distro) bool {
	packaged := distro.Layout{Distro: d, Prefix: distro.RPMPrefix}
	return d.RPM != "" && h.Root.Exists(packaged.Program()) &&
		exec.CommandContext(ctx, "rpm", "--root", string(h.Root), "--quiet", "--query", d.RPM).Run() == nil
}

// freePrefix is upstream's rule. A tarball also avoids a /usr/local that is
// mounted, since systemd would look for its units before they are there.
func (h *Host) freePrefix(d *distro.Distro) string {
	if h.ReadOnly(distro.DefaultPrefix+"/bin") || d.Tarball && h.MountOf(distro.DefaultPrefix) == h.resolve(distro.DefaultPrefix) {
		return d.FallbackPrefix
	}
	return distro.DefaultPrefix
}

// ReadOnly reports whether name is, or would be, on a read-only file system.
func (h *Host) ReadOnly(name string) bool {
	var stat unix.Statfs_t
	const readOnly = 1 // ST_RDONLY on Linux, MNT_RDONLY on macOS
	return unix.Statfs(h.Root.Path(h.Root.Nearest(name)), &stat) == nil && stat.Flags&readOnly != 0
}

// MountOf returns the mount point of the file system that holds name, or will.
func (h *Host) MountOf(name string) string {
	for name = h.resolve(h.Root.Nearest(name)); name != "/"; name = path.Dir(name) {
		if mounted, _ := mountinfo.Mounted(h.Root.Path(name)); mounted {
			break
		}
	}
	return name
}

// resolve returns name without symbolic links, still as the system sees it.
func (h *Host) resolve(name string) string {
	resolved, _ := securejoin.SecureJoin(string(h.Root), name)
	return path.Join("/", strings.TrimPrefix(resolved, string(h.Root)))
}
