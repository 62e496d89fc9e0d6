package uninstall

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/facts"
	"github.com/rkeboot/rkeboot/internal/host"
)

// site is one distribution's place on the host, installed or not.
type site struct {
	facts.Footprint
	layout distro.Layout
}

// findSites prefers what an interrupted run recorded, as the configuration may be gone.
func (r *run) findSites() {
	if !r.record.Left {
		r.record.Footprints = map[string]facts.Footprint{}
		for _, install := range r.host.Installs {
			r.record.Footprints[install.Layout.Distro.Name] = r.footprintOf(install)
		}
	}
	for _, d := range distro.All {
		footprint := r.record.Footprints[d.Name]
		r.sites = append(r.sites, site{footprint, distro.Layout{Distro: d, Prefix: footprint.Prefix, DataDir: footprint.DataDir}})
	}
}

func (r *run) footprintOf(install facts.Install) facts.Footprint {
	for _, layer := range install.Layers {
		if layer.Err != nil {
			r.out.Warnf("%s cannot be read, so a data-dir that it names is missed: %v", layer.Path, layer.Err)
		}
	}
	layout, settings := install.Layout, install.Settings
	f := facts.Footprint{
		Prefix:      layout.Prefix,
		RPM:         install.RPM,
		Ran:         install.InUse() || host.Live.Exists(layout.ContainerdLog()),
		DataDir:     layout.DataDir,
		KubeletDir:  "/var/lib/kubelet",
		SnapshotDir: path.Join("/", cmp.Or(settings.String("etcd-snapshot-dir"), layout.SnapshotsDir())),
	}
	for _, arg := range settings["kubelet-arg"] {
		if dir, ok := strings.CutPrefix(strings.TrimLeft(arg, "-"), "root-dir="); ok && path.IsAbs(dir) {
			f.KubeletDir = path.Clean(dir)
		}
	}
	// The token also opens snapshots in S3, and an external datastore.
	elsewhere := install.HasServed() && (settings.Bool("etcd-s3") || settings.String("datastore-endpoint") != "")
	if elsewhere || holdsAnything(f.SnapshotDir) || holdsAnything(layout.SnapshotsDir()) {
		name := "saved-" + time.Now().UTC().Format("20060102T150405Z")
		f.SavedDir = f.DataDir + "-" + name
		if resolve(f.DataDir) != f.DataDir || r.host.MountOf(f.DataDir) == f.DataDir { // a rename cannot leave the disk
			f.SavedDir = layout.Data(name)
		}
	}
	return f
}

func holdsAnything(dir string) bool { return len(host.Live.List(dir, "*")) > 0 }

// ran reports whether the host has been a node. If not, the kubelet's and
// CNI's files and devices can only be some other cluster's.
func (r *run) ran() bool { return slices.ContainsFunc(r.sites, func(s site) bool { return s.Ran }) }

// unpacked is how upstream names what it puts in the data directory's "data".
var unpacked = regexp.MustCompile(`^([0-9a-f]{64}(-tmp)?|v\d.*-[0-9a-f]{8,}|current|previous|cni|\.lock)$`)

// programDirs hold the programs that upstream unpacked. A data-dir such as
// /mnt may have the user's own files beside them.
func (s site) programDirs() []string {
	return slices.DeleteFunc(host.Live.List(s.layout.Data("data"), "*"), func(dir string) bool { return !unpacked.MatchString(path.Base(dir)) })
}

// dataEntries are upstream's part of the data directory.
func (s site) dataEntries() []string {
	entries := append(s.programDirs(), s.layout.Data("agent"), s.layout.Data("server"))
	if bin := s.layout.Data("bin"); linkTarget(bin) != "" {
		entries = append(entries, bin)
	}
	return entries
}

// kubeletEntries are the kubelet's part of its directory, which may be a disk of its own.
func (s site) kubeletEntries() []string {
	return host.Live.List(s.KubeletDir,
		"pods", "plugins", "plugins_registry", "device-plugins", "pod-resources", "pki", "checkpoints", "image_manager", "*_state")
}

// programFiles are those of the installer, the program last: while it is
// there, the next run finds the prefix.
func (s site) programFiles() []string {
	d, layout := s.layout.Distro, s.layout
	var files []string
	for _, layout.Role = range distro.Roles {
		files = append(files, path.Join(distro.AdminUnitDir, layout.Unit()), path.Join(distro.AdminUnitDir, layout.Unit()+".env"))
		if !s.RPM {
			files = append(files, layout.UnitFile(), path.Join(s.Prefix, "lib/systemd/system", layout.Service()+".env"), layout.Bin(layout.Service()+"-uninstall.sh"))
		}
	}
	if s.RPM {
		return files
	}
	for _, alias := range d.Aliases {
		if path.Base(linkTarget(layout.Bin(alias))) == d.Name {
			files = append(files, layout.Bin(alias))
		}
	}
	return append(files, path.Join(s.Prefix, "share", d.Name), layout.Bin(d.Name+"-killall.sh"), layout.Bin(d.Name+"-uninstall.sh"), layout.Program())
}
