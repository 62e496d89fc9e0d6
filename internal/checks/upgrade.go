package checks

import (
	"context"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/rkeboot/rkeboot/internal/artifact"
	"github.com/rkeboot/rkeboot/internal/host"
	"github.com/rkeboot/rkeboot/internal/report"
)

func defaultRegistry(_ context.Context, s *Subject) report.Finding {
	const key = "system-default-registry"
	if s.changes(key) {
		return failf("%s changes together with the version, and each recreates the control plane's pods", key).
			Fixf("change one on all nodes, then the other")
	}
	return passf("%s stays as it is", key)
}

// rollbackSpace takes the old files' sizes for the new ones that are not known:
// a download's, and the unpacked program's.
func rollbackSpace(_ context.Context, s *Subject) report.Finding {
	layout := s.Layout()
	var archives, program uint64
	for _, asset := range s.Release.Work.Install {
		if asset.Kind == artifact.Program {
			program = max(uint64(asset.Size), s.Host.SizeOf(layout.Program()))
		} else {
			archives += uint64(asset.Size)
		}
	}
	if slices.ContainsFunc(s.Release.Work.Install, func(a artifact.Asset) bool { return a.Kind != artifact.Program && a.Size == 0 }) {
		archives = max(archives, s.Host.SizeOf(layout.ImagesDir()))
	}
	var copied uint64 // on one disk a hard link keeps the old program
	if !s.sharesDisk(layout.Program(), host.StateDir) {
		copied = program
	}

	needed := map[string]uint64{} // by device
	for _, part := range []struct {
		dir  string
		size uint64
	}{{layout.ImagesDir(), archives}, {layout.Bin(""), program}, {host.StateDir, copied}} {
		fs, err := s.Host.FileSystem(part.dir)
		if err != nil {
			return unknown(err)
		}
		if needed[fs.Device] += part.size; needed[fs.Device] > fs.Free {
			return failf("%s has %s free, and keeping %s beside %s takes %s", part.dir, humanize.IBytes(fs.Free),
				s.Versions.Current, s.Release.Version, humanize.IBytes(needed[fs.Device])).Fixf("make room on %s", s.Host.MountOf(part.dir))
		}
	}
	return passf("there is room for %s beside %s", s.Release.Version, s.Versions.Current)
}
