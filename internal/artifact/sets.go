package artifact

import (
	"path"
	"slices"

	"github.com/rkeboot/rkeboot/internal/distro"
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
	return r.uncovered(r.NeededSets(), slices.Concat(r.presentSets(), r.Work.sets()))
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
	case r.inPlace() && r.Purpose == Boot && len(r.presentSets())+len(r.earlierSets()) > 0:
		sets = slices.Concat(r.NeededSets(), r.earlierSets())
	case r.inPlace() && r.hasRun(): // and has done without archives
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
