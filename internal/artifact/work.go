package artifact

import (
	"context"
	"os"
	"slices"

	"github.com/rkeboot/rkeboot/internal/report"
)

// Work is what stands between the host and the release.
type Work struct {
	Install []Asset  // the program first
	Link    []Link   // baked archives that the images directory lacks
	Remove  []string // the old release's archives
	// Record says that the receipt is out of date even if no file is, as on a
	// node that another installer set up.
	Record bool
}

// IsZero reports whether no file but perhaps the receipt has to change.
func (w Work) IsZero() bool { return len(w.Install)+len(w.Link)+len(w.Remove) == 0 }

// Program reports whether the program is to be installed.
func (w Work) Program() bool { return len(w.Install) > 0 && w.Install[0].Kind == Program }

func (w Work) sets() (sets []string) {
	for _, asset := range w.Install {
		sets = append(sets, asset.Set)
	}
	return sets
}

func (r *Release) plan(ctx context.Context, out *report.Output) error {
	if err := r.refuseOldExtras(); err != nil {
		return err
	}
	r.survey()
	for _, asset := range r.found.altered {
		out.Warnf("what was installed from %s has changed since it was verified, and needs installing again", asset.Name)
	}
	local := !isURL(r.sources[0])
	repinned := r.pin() != "" && r.receiptIsCurrent() && r.Receipt.Sums != "" && !r.Receipt.pinnedBy(r.pin())
	// A program that another installer brought may never have run, and lack its images.
	firstStart := local && r.inPlace() && !r.receiptIsCurrent() && !r.hasRun()
	bringsImages := !r.inPlace() && (!r.usesUpstream() || r.Purpose != Boot) || firstStart
	if r.needsProgram() || repinned || bringsImages || len(r.requiredSets(local)) > 0 {
		return r.eachSource(ctx, out, func(c *catalog) error { return r.planFrom(ctx, out, c) })
	}
	if local { // it may have gained an archive, but need not be there any more
		if c, err := r.catalog(ctx, out, r.sources[0]); err == nil && c.version == r.Version {
			return r.planFrom(ctx, out, c)
		}
	}
	return r.planFrom(ctx, out, nil)
}

func (r *Release) hasRun() bool { return r.Root.Exists(r.Layout.KubeletKubeconfig()) }

func (r *Release) needsProgram() bool {
	switch {
	case r.KeepProgram, r.Purpose == Mirror:
		return false
	case !r.inPlace(), slices.ContainsFunc(r.found.altered, func(a Asset) bool { return a.Kind == Program }):
		return true
	}
	return r.Layout.Distro.Tarball && r.Layout.Role != "" && !r.Root.Exists(r.Layout.UnitFile())
}

// planFrom works out what to take from c, which is nil if no source is needed.
func (r *Release) planFrom(ctx context.Context, out *report.Output, c *catalog) error {
	r.Work, r.from = Work{Link: r.found.links}, c
	var install []Asset
	extras := r.extras
	if c != nil {
		var err error
		if install, err = r.releaseAssets(ctx, c); err != nil {
			return err
		}
		r.Source, r.Trust = c.String(), c.trust
		extras = c.withExtras(extras)
		r.warnOfStrays(out, c)
	}
	for _, extra := range extras {
		if slices.ContainsFunc(r.found.kept, func(i Installed) bool { return i.sameBytes(extra) }) {
			continue
		}
		if extra.address != "" && !isURL(extra.address) {
			info, err := os.Stat(extra.address)
			if err != nil {
				return ownAddressError{unreadable(err)}
			}
			extra.Size = info.Size()
		}
		install = slices.DeleteFunc(install, func(a Asset) bool { return a.Set != "" && a.Set == extra.Set })
		install = append(install, extra)
	}
	replaced := slices.ContainsFunc(install, func(a Asset) bool { return a.Set != "" })
	r.Work.Install = install
	r.Work.Remove = slices.Concat(r.found.stale, r.staleForeign(ctx, replaced))
	r.Work.Record = r.found.touched || r.keptProgram() == nil || r.provenance().Sums != r.Receipt.Sums || r.provenance().Manifest != r.Receipt.Manifest
	return nil
}

// releaseAssets returns those of c's assets that are wanted and not in place.
func (r *Release) releaseAssets(ctx context.Context, c *catalog) ([]Asset, error) {
	if !c.version.IsZero() && c.version != r.Version {
		return nil, unverified("%s holds %s, not the wanted %s", c, c.version, r.Version).
			Fixf("use a source that holds %s, or change version", r.Version)
	}
	var assets []Asset
	kept := r.keptProgram()
	if rebuilt := kept != nil && kept.SHA256 != "" && kept.SHA256 != c.sums[kept.Name]; r.needsProgram() || rebuilt && !r.KeepProgram {
		program, err := r.programOf(ctx, c)
		if err != nil {
			return nil, err
		}
		assets = append(assets, program)
	}
	archives, err := r.chooseArchives(ctx, c)
	keptSets := r.keptSets()
	return append(assets, slices.DeleteFunc(archives, func(archive Asset) bool {
		return slices.Contains(keptSets, archive.Set) &&
			!slices.ContainsFunc(r.found.kept, func(i Installed) bool { return i.Name == archive.Name && !i.sameBytes(archive) })
	})...), err
}

func (r *Release) keptProgram() *Installed {
	if i := slices.IndexFunc(r.found.kept, func(i Installed) bool { return i.Kind == Program }); i >= 0 {
		return &r.found.kept[i]
	}
	return nil
}
