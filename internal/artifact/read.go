package artifact

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/host"
	"github.com/rkeboot/rkeboot/internal/report"
)

// ReadArchive gives consume one of the work's image archives as a plain tar
// stream. The bytes are verified only once ReadArchive has returned nil.
func (r *Release) ReadArchive(ctx context.Context, out *report.Output, asset Asset, consume func(io.Reader) error) error {
	s, err := r.open(ctx, out, asset)
	if err != nil {
		return err
	}
	defer s.close()
	var consumed error
	err = s.feed(ctx, func(packed io.Reader) error {
		plain, err := decompress(packed)
		if err != nil {
			return err
		}
		defer plain.Close()
		consumed = consume(limited(plain, maxArchiveSize))
		return nil
	})
	if err != nil {
		return err
	}
	return consumed
}

// Verify reads the work's files that are on this machine and fails as
// [Release.Stage] would, but installs nothing.
func (r *Release) Verify(ctx context.Context, out *report.Output) error {
	return r.attempt(ctx, out, func() error {
		return r.eachAsset(ctx, func(ctx context.Context, _ int, asset Asset) error {
			from, err := r.sourceOf(asset)
			if _, remote := from.(web); remote {
				return err
			} else if asset.Kind == Program {
				return r.unpackAside(ctx, out, r.from)
			}
			return r.ReadArchive(ctx, out, asset, func(archive io.Reader) error { return r.checkContents(asset, archive, asset.Kind == Extra) })
		})
	})
}

// checkContents looks into a plain tar stream: all of it, or only its start.
func (r *Release) checkContents(asset Asset, archive io.Reader, whole bool) error {
	if !whole {
		archive = io.LimitReader(archive, glanceSize)
	}
	contents, err := readContents(archive)
	if err == nil || !whole {
		err = contents.Fits(r.Version, r.Arch)
	}
	if err != nil {
		return unusable(asset.Name, err)
	}
	return nil
}

// ImageList returns the references in the release's own lists for the given
// sets, or else for those that the file selects.
func (r *Release) ImageList(ctx context.Context, out *report.Output, sets ...string) (references []string, err error) {
	if len(sets) == 0 {
		sets = r.File.Artifact.Images
	}
	if len(sets) == 0 {
		sets = r.configuredSets()
	}
	err = r.eachSource(ctx, out, func(c *catalog) error {
		references = nil
		for _, set := range sets {
			name := r.Layout.Distro.ImageList(set, r.Arch)
			list, err := readText(ctx, c, name)
			if err != nil {
				return err
			}
			// K3s's sums leave its list out.
			if digest := c.sums[name]; digest != "" && digest != host.Digest(list) {
				return unusable(name+" in "+c.String(), fmt.Errorf("it does not match %s", distro.SumsAsset(r.Arch)))
			} else if isWebPage(list) {
				return unusable(name+" in "+c.String(), errWebPage)
			}
			references = append(references, strings.Fields(string(list))...)
		}
		return nil
	})
	slices.Sort(references)
	return slices.Compact(references), err
}
