package artifact

import (
	"context"
	"errors"
	"maps"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/report"
)

// configuredSets returns the image sets that the configuration selects.
func (r *Release) configuredSets() []string {
	sets := r.Version.ImageSets(r.Settings.List)
	// An upgraded cluster keeps the ingress controller that was its default.
	if !r.Installed.IsZero() && r.Layout.Distro.HasImageSets() && r.Installed.CoreIngress() != r.Version.CoreIngress() &&
		!r.Settings.Has("ingress-controller") {
		sets = append(sets, r.Version.ImageSets(func(key string) []string {
			if key == "ingress-controller" {
				return []string{r.Installed.CoreIngress()}
			}
			return r.Settings.List(key)
		})...)
	}
	return unique(sets)
}

// NeededSets returns the image sets without which this node cannot work offline.
func (r *Release) NeededSets() []string {
	sets := r.configuredSets()
	if r.Layout.Role == distro.Agent { // only the servers know the rest
		return sets[:1]
	}
	return sets
}

// MissingSets returns the needed sets that the node will lack after the work.
// It judges by name, so one of [Release.Unvouched] may still hold their images.
func (r *Release) MissingSets() []string {
	held := r.presentSets()
	for _, asset := range r.Work.Install {
		held = append(held, asset.Set)
	}
	return r.uncovered(r.NeededSets(), held)
}

// Unvouched returns the files that will be in the images directory after the
// work and that no checksum covers.
func (r *Release) Unvouched() []string {
	return slices.DeleteFunc(slices.Clone(r.found.foreign), func(name string) bool {
		return slices.Contains(r.Work.Remove, name) ||
			slices.ContainsFunc(r.Work.Install, func(a Asset) bool { return name == path.Join(r.Layout.ImagesDir(), a.Name) }) ||
			slices.ContainsFunc(r.Work.Link, func(link Link) bool { return link.Name == name })
	})
}

func (r *Release) presentSets() []string {
	var sets []string
	for _, installed := range r.found.kept {
		sets = append(sets, installed.Set)
	}
	for _, name := range r.Unvouched() {
		if _, f := splitName(name); f != nil && !f.skipped {
			sets = append(sets, r.setOf(name))
		}
	}
	return unique(sets)
}

func (r *Release) uncovered(needed, held []string) []string {
	return slices.DeleteFunc(slices.Clone(needed), func(set string) bool { return r.Layout.Distro.ImagesCover(held, set) })
}

// unique drops repeats and empty names.
func unique(sets []string) (result []string) {
	for _, set := range sets {
		if set != "" && !slices.Contains(result, set) {
			result = append(result, set)
		}
	}
	return result
}

// pulls reports whether the node has a registry for its system images.
func (r *Release) pulls() bool {
	if r.usesUpstream() || r.Settings.String("system-default-registry") != "" {
		return true
	}
	return r.Registries != nil && len(r.Registries.Mirrors["docker.io"].Endpoint)+len(r.Registries.Mirrors["*"].Endpoint) > 0
}

// requiredSets returns the sets that a source must deliver.
func (r *Release) requiredSets(local bool) []string {
	sets := r.File.Artifact.Images
	switch {
	case r.Purpose == Mirror && !local:
		return nil
	case sets != nil:
	case r.Purpose == Bundle:
		sets = r.configuredSets()
	case local, r.Purpose == Boot && r.pulls():
	case r.inPlace() && r.Purpose == Boot:
		if len(r.presentSets()) > 0 || len(r.earlierSets()) > 0 {
			sets = slices.Concat(r.NeededSets(), r.earlierSets())
		}
	default:
		sets = r.configuredSets()
	}
	for _, asset := range r.found.altered {
		sets = append(slices.Clip(sets), asset.Set)
	}
	held := r.keptSets()
	for _, extra := range r.extras {
		held = append(held, extra.Set)
	}
	return r.uncovered(unique(sets), held)
}

// keptSets are the sets that need no installing. Another installer's count
// only beside the program that it installed.
func (r *Release) keptSets() []string {
	if !r.inPlace() {
		return nil
	}
	return slices.DeleteFunc(r.presentSets(), func(set string) bool {
		return slices.ContainsFunc(r.found.altered, func(a Asset) bool { return a.Set == set })
	})
}

func (r *Release) earlierSets() (sets []string) {
	for _, installed := range r.Receipt.Assets {
		if installed.Kind == Images {
			sets = append(sets, installed.Set)
		}
	}
	return sets
}

// chooseArchives returns one archive for each set that is to come from c.
func (r *Release) chooseArchives(ctx context.Context, c *catalog) ([]Asset, error) {
	d := r.Layout.Distro
	_, remote := c.source.(web)
	required := r.requiredSets(!remote)
	var offered []string
	switch auto := r.File.Artifact.Images == nil; {
	case auto && !remote && r.Purpose != Bundle:
		offered = r.heldSets(c)
	case auto && remote && r.Purpose == Boot && !r.pulls() && !r.inPlace():
		offered = r.earlierSets() // an agent's file does not say what its cluster runs
	}
	candidates := slices.Concat(required, offered)
	if auto := r.File.Artifact.Images == nil; auto && slices.Contains(required, distro.CoreImages) && slices.Contains(required, d.DefaultCNI) {
		candidates = slices.Insert(candidates, 0, distro.DefaultImages)
	}
	var chosen []Asset
	var sets []string
	for _, set := range append(candidates, distro.DefaultImages) {
		wanted := slices.Contains(offered, set) && !slices.Contains(sets, set) ||
			len(r.uncovered(required, append(sets, set))) < len(r.uncovered(required, sets))
		if !wanted {
			continue
		}
		asset, err := r.archiveOf(ctx, c, set)
		if errors.Is(err, errNotHeld) {
			continue
		} else if err != nil {
			return nil, err
		}
		chosen, sets = append(chosen, asset), append(sets, set)
	}
	if missing := r.uncovered(required, sets); len(missing) > 0 {
		return nil, unverified("%s has no verifiable images for %s", c, strings.Join(missing, ", ")).
			Fixf("put %s there, or choose the sets with artifact.images", d.ImageArchive(missing[0], r.Arch)+zstdFormat.suffixes[0])
	}
	slices.SortFunc(chosen, func(a, b Asset) int { return strings.Compare(a.Name, b.Name) })
	return chosen, nil
}

// heldSets returns the sets of which a local source has an archive.
func (r *Release) heldSets(c *catalog) (sets []string) {
	for _, name := range slices.Sorted(maps.Keys(c.sizes)) {
		if !r.isExtra(c, name) {
			sets = append(sets, r.setOf(name))
		}
	}
	return unique(sets)
}

func (r *Release) isExtra(c *catalog, name string) bool {
	return slices.ContainsFunc(slices.Concat(r.extras, c.extras), func(extra Asset) bool { return extra.Name == name })
}

// archiveOf returns the set's archive in the best compression that c has.
func (r *Release) archiveOf(ctx context.Context, c *catalog, set string) (Asset, error) {
	stem, unlisted := r.Layout.Distro.ImageArchive(set, r.Arch), ""
	if r.setOf(stem+".tar") != set {
		return Asset{}, errNotHeld
	}
	for _, f := range formats {
		for _, suffix := range f.suffixes {
			asset, err := c.asset(ctx, stem+suffix, Images)
			if asset.Set = set; !errors.Is(err, errNotHeld) {
				return asset, err
			} else if _, held := c.sizes[asset.Name]; held && !r.isExtra(c, asset.Name) {
				unlisted = asset.Name
			}
		}
	}
	if unlisted == "" {
		return Asset{}, errNotHeld
	}
	return Asset{}, unverified("%s in %s is not listed in %s, so it is of another release or was packed again", unlisted, c, distro.SumsAsset(r.Arch)).
		Fixf("replace it with the release's own file, or name it with its sha256 under artifact.extra-images")
}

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
