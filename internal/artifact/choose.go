package artifact

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/rkeboot/rkeboot/internal/distro"
)

// chooseArchives returns one archive for each set that is to come from c.
func (r *Release) chooseArchives(ctx context.Context, c *catalog) ([]Asset, error) {
	d := r.Layout.Distro
	_, remote := c.source.(web)
	required := r.requiredSets(!remote)
	var offered []string
	auto := r.File.Artifact.Images == nil
	switch {
	case auto && !remote && r.Purpose != Bundle:
		offered = r.heldSets(c)
	case auto && remote && r.Purpose == Boot && !r.pulls() && !r.inPlace():
		offered = r.earlierSets() // an agent's file does not say what its cluster runs
	}
	candidates := slices.Concat(required, offered)
	if auto && slices.Contains(required, distro.CoreImages) && slices.Contains(required, d.DefaultCNI) {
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
