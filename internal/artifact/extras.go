package artifact

import (
	"maps"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/rkeboot/rkeboot/internal/report"
)

// fileExtras returns the archives of artifact.extra-images.
func (r *Release) fileExtras() ([]Asset, error) {
	var extras []Asset
	stems := map[string]bool{}
	for _, extra := range r.File.Artifact.ExtraImages {
		name := extra.Source
		if address, err := url.Parse(name); err == nil && isURL(name) {
			name = address.Path
		}
		name = path.Base(name)
		stem, _ := splitName(name)
		if stems[stem] || !isPlainName(name) || name == manifestName {
			return nil, report.Failf(report.Invalid, "artifact.extra-images: %s needs a file name of its own in the images directory", display(extra.Source)).
				Fixf("rename the archive")
		}
		stems[stem] = true
		extras = append(extras, Asset{Name: name, Kind: Extra, Set: r.setOf(name), SHA256: strings.ToLower(extra.SHA256), address: extra.Source})
	}
	return extras, nil
}

// refuseOldExtras keeps an archive that stood in for one of the installed
// release's from doing so for the next, whose images it lacks.
func (r *Release) refuseOldExtras() error {
	for _, extra := range r.extras {
		installed := slices.ContainsFunc(r.Receipt.Assets, func(i Installed) bool { return i.sameBytes(extra) })
		if installed && extra.Set != "" && r.Version != r.Receipt.Version {
			return unverified("artifact.extra-images: %s holds the images of %s, not of %s", extra.Name, r.Receipt.Version, r.Version).
				Fixf("name the new release's archive there, or take it out")
		}
	}
	return nil
}

func (r *Release) isExtra(c *catalog, name string) bool {
	return slices.ContainsFunc(slices.Concat(r.extras, c.extras), func(extra Asset) bool { return extra.Name == name })
}

// withExtras returns the bundle's extra archives and those of the file that the
// bundle lacks. One file thus serves on both sides of an air gap.
func (c *catalog) withExtras(named []Asset) []Asset {
	bundled := slices.DeleteFunc(slices.Clone(c.extras), func(extra Asset) bool {
		return slices.ContainsFunc(named, func(a Asset) bool { return a.Name == extra.Name && !a.sameBytes(extra) })
	})
	return slices.Concat(bundled, slices.DeleteFunc(slices.Clone(named), func(a Asset) bool { return slices.ContainsFunc(bundled, a.sameBytes) }))
}

// warnOfStrays names the archives that a user may expect to be installed.
func (r *Release) warnOfStrays(out *report.Output, c *catalog) {
	if _, ok := c.source.(directory); !ok || r.inPlace() {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(c.sizes)) {
		if _, f := splitName(name); f != nil && !strings.HasPrefix(name, r.Layout.Distro.Name) && !r.isExtra(c, name) {
			out.Warnf("leaving out %s; name it with its sha256 under artifact.extra-images to install it", path.Join(c.String(), name))
		}
	}
}
