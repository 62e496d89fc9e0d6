package checks

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/rkeboot/rkeboot/internal/artifact"
	"github.com/rkeboot/rkeboot/internal/facts"
	"github.com/rkeboot/rkeboot/internal/report"
)

const (
	// collectPercent is the use from which the kubelet deletes images.
	collectPercent = 85
	// unpackFactor is the room that an archive takes with its import and its unpacked layers.
	unpackFactor = 5
	// slowSync is etcd's own advice for its write-ahead log.
	slowSync = 10 * time.Millisecond
)

func mounts(_ context.Context, s *Subject) report.Finding {
	layout := s.Layout()
	for _, point := range s.Host.PendingMounts() {
		if strings.HasPrefix(layout.DataDir+"/", point+"/") || strings.HasPrefix(point, layout.DataDir+"/") || strings.HasPrefix(layout.Program(), point+"/") {
			return report.Foundf(settling, "/etc/fstab names %s, which is not mounted and would later hide this node's files", point).
				Fixf("mount it, or take it out of /etc/fstab")
		}
	}
	for _, target := range []struct {
		path, key    string
		writes, runs bool
	}{
		{layout.DataDir, "data-dir", true, true},
		{layout.Bin(""), "artifact.prefix", !s.Install.Present && s.File.Rancher == nil, true},
		{layout.Distro.ConfigDir(), "", true, false},
	} {
		fs, err := s.Host.FileSystem(target.path)
		if err != nil {
			return unknown(err)
		}
		otherwise := ""
		if target.key != "" {
			otherwise = ", or set " + target.key
		}
		if target.writes && s.Host.ReadOnly(target.path) {
			return failf("%s is on a read-only file system", target.path).Fixf("remount %s writable%s", s.Host.MountOf(target.path), otherwise)
		} else if target.runs && fs.NoExec {
			return failf("%s is mounted noexec, and programs run from there", target.path).Fixf("remount %s with exec%s", s.Host.MountOf(target.path), otherwise)
		}
	}
	return s.dataFileSystemType()
}

func (s *Subject) dataFileSystemType() report.Finding {
	dir := s.Layout().DataDir
	fs, _ := s.Host.FileSystem(dir) // it has just been read
	const fix = "put data-dir on ext4 or XFS"
	switch overlays := s.setting("snapshotter") == "" || s.setting("snapshotter") == "overlayfs"; {
	case fs.Type == "tmpfs":
		return warnf("%s is on tmpfs, so the node will not survive a reboot", dir).Fixf(fix)
	case fs.Type == "overlay" && overlays: // containerd's own directory may yet be mounted from elsewhere
		return warnf("%s is on overlay, where containerd cannot stack its own", dir).Fixf("%s, or set `snapshotter: native`", fix)
	case (fs.Type == "nfs" || fs.Type == "cifs") && overlays:
		return failf("%s is on %s, where containerd cannot keep its layers", dir, fs.Type).Fixf(fix)
	}
	return passf("%s is writable and can run programs", dir)
}

func diskSpace(_ context.Context, s *Subject) report.Finding {
	dir := s.Layout().DataDir
	fs, err := s.Host.FileSystem(dir)
	if err != nil {
		return unknown(err)
	}
	return s.judgeRoom(fs)
}

func (s *Subject) judgeRoom(fs facts.FileSystem) report.Finding {
	least, roomy := s.roomNeeded()
	finding := passf("%s has %s free of %s", s.Layout().DataDir, humanize.IBytes(fs.Free), humanize.IBytes(fs.Size))
	switch {
	case fs.Free < least:
		finding = failf("%s, and %s needs %s", finding.Observed, s.Layout().Distro, humanize.IBytes(least))
	case fs.Free < roomy:
		finding = warnf("%s, and %s should have %s", finding.Observed, s.Layout().Distro, humanize.IBytes(roomy))
	case (fs.Free-least)*100 < fs.Size*(100-collectPercent):
		finding = warnf("%s; from %d%% use the kubelet deletes images", finding.Observed, collectPercent)
	default:
		return finding
	}
	unused := s.Host.UnusedSpace(fs)
	for _, point := range s.Host.PendingMounts() {
		unused = append(unused, "/etc/fstab names "+point+", which is not mounted")
	}
	if len(unused) == 0 {
		return finding.Fixf("make room, use a larger disk, or set data-dir")
	}
	finding.Observed += "; " + strings.Join(unused, "; ")
	return finding.Fixf("mount that space at /var/lib/rancher or grow into it (cloud-init's mounts, growpart), or use a larger root disk")
}

// roomNeeded allows for what is there: a baked image has its archives, and a
// node that has run needs room only for a new release.
func (s *Subject) roomNeeded() (least, roomy uint64) {
	var incoming uint64
	if s.Release != nil {
		for _, asset := range s.Release.Work.Install {
			incoming += uint64(asset.Size)
		}
	}
	if s.Before.Joined() {
		return max(incoming*2, 64<<20), incoming * unpackFactor
	}
	held := s.Host.SizeOf(s.Layout().ImagesDir()) + s.Host.SizeOf(s.Layout().Data("data"))
	if s.sharesDisk(artifact.BakedDir, s.Layout().DataDir) {
		held += s.Host.SizeOf(artifact.BakedDir)
	}
	without := func(total uint64) uint64 { return max(total-min(held, total/2), incoming*2) }
	return without(s.needs().Disk), without(s.needs().Roomy)
}

func (s *Subject) sharesDisk(names ...string) bool {
	var devices []string
	for _, name := range names {
		fs, _ := s.Host.FileSystem(name)
		devices = append(devices, fs.Device)
	}
	return len(slices.Compact(devices)) == 1
}

func syncSpeed(_ context.Context, s *Subject) report.Finding {
	if s.setting("datastore-endpoint") != "" || s.enabled("disable-etcd") && s.joins() {
		return passf("the datastore is elsewhere")
	}
	took, err := s.Host.SyncTime(s.Layout().Data("server/db"))
	if err != nil {
		return unknown(err)
	}
	return judgeSync(took.Round(100 * time.Microsecond))
}

func judgeSync(took time.Duration) report.Finding {
	if took > slowSync {
		return warnf("a write takes %s to reach the disk, and the datastore needs under %s", took, slowSync).Fixf("put data-dir on an SSD")
	}
	return passf("a write takes %s to reach the disk", took)
}
