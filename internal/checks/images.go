package checks

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"regexp"
	"strings"

	"github.com/rkeboot/rkeboot/internal/artifact"
	"github.com/rkeboot/rkeboot/internal/report"
)

// archiveName is what is meant as an archive, whether or not upstream takes it
// for one. Upstream's own lists and cache lie in the same directory.
var archiveName = regexp.MustCompile(`^[^.].*\.(tar|tgz|tbz|tzst|txz|gz|bz2|lz4|zstd?|xz|zip)$`)

func imageArchives(ctx context.Context, s *Subject) report.Finding {
	read := 0
	for _, name := range s.Release.Unvouched() {
		if !archiveName.MatchString(path.Base(name)) {
			continue
		}
		contents, err := artifact.Inspect(ctx, s.Host.Root.Path(name))
		if errors.Is(err, fs.ErrPermission) {
			return unknown(err)
		} else if err == nil {
			err = contents.Fits(s.Release.Version, s.Release.Arch)
		}
		if err != nil {
			return failf("%s: %v", name, err).Fixf("replace or remove it")
		}
		read++
	}
	return passf("%d needed reading", read)
}

func imageSets(_ context.Context, s *Subject) report.Finding {
	needed, missing := s.Release.NeededSets(), s.Release.MissingSets()
	sets, chosen := strings.Join(missing, ", "), s.File.Artifact.Images != nil
	switch noArchives := len(missing) == len(needed); {
	case len(missing) == 0:
		return passf("archives hold %s", strings.Join(needed, ", "))
	case s.hasRegistry(), chosen, noArchives && len(s.File.Artifact.Source) == 0:
		return passf("the images of %s will be pulled", sets)
	case noArchives, len(s.Release.Unvouched())+len(s.File.Artifact.ExtraImages) > 0, s.After.Env["HTTPS_PROXY"] != "":
		return warnf("no archive of the release holds the images of %s, so they must come from another, or from Docker Hub", sets).
			Fixf("for an air gap, add them with `rkeboot bundle`")
	}
	return failf("the node has image archives but none for %s, and no registry mirror", sets).
		Fixf("add %s.tar.zst to artifact.source; to pull the rest from Docker Hub, name the sets that you have in artifact.images",
			s.Layout().Distro.ImageArchive(missing[0], s.Release.Arch))
}

// hasRegistry counts a mirror without an endpoint too: that is the cluster's embedded one.
func (s *Subject) hasRegistry() bool {
	if s.After.Registries != nil {
		for _, name := range []string{"docker.io", "*"} {
			if _, mirrored := s.After.Registries.Mirrors[name]; mirrored {
				return true
			}
		}
	}
	return s.setting("system-default-registry") != ""
}
