package artifact

import (
	"context"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rkeboot/rkeboot/internal/host"
)

// survey is what the host has, judged against the wanted release.
type survey struct {
	kept    []Installed // verified earlier, and still as they were
	altered []Asset     // verified earlier, and changed since
	stale   []string    // files of another release
	foreign []string    // files in the images directory that no receipt knows
	links   []Link
	touched bool // kept differs from the receipt
}

// Link gives a baked archive its name in the images directory.
type Link struct{ Baked, Name string }

// holds returns a file's fingerprint if its content is the known one. It reads
// the file only if something has touched it.
func holds(root host.Root, name string, known host.Fingerprint) (host.Fingerprint, bool) {
	if info, err := root.Stat(name); err != nil || info.Size() != known.Size || known.SHA256 == "" {
		return known, false
	}
	now, err := root.Fingerprint(name, known)
	return now, err == nil && now.SHA256 == known.SHA256
}

func (r *Release) survey() {
	if !r.installs() {
		return
	}
	for _, installed := range r.Receipt.Assets {
		switch current := r.inPlace() && r.receiptIsCurrent(); {
		case installed.Kind == Extra && installed.Set == "", installed.Kind != Program && current:
			r.surveyArchive(installed)
		case current:
			r.surveyProgram(installed)
		case installed.Kind != Program:
			r.surveyStale(installed)
		}
	}
	dir := r.Layout.ImagesDir()
	top := r.Root.Path(dir)
	_ = filepath.WalkDir(top, func(file string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !strings.HasPrefix(entry.Name(), ".") && path.Ext(file) != ".txt" {
			r.surveyForeign(path.Join(dir, strings.TrimPrefix(file, top)))
		}
		return nil
	})
}

// surveyProgram leaves the small files alone: an administrator may edit a unit.
func (r *Release) surveyProgram(installed Installed) {
	name := r.Layout.Program()
	known := installed.Files[name]
	now, ok := holds(r.Root, name, known)
	if !ok && known.SHA256 != "" && installed.SHA256 != "" {
		r.found.altered = append(r.found.altered, installed.Asset)
	} else if ok {
		installed.Files = maps.Clone(installed.Files)
		installed.Files[name] = now
		r.found.kept = append(r.found.kept, installed)
		r.found.touched = r.found.touched || now != known
	}
}

func (r *Release) surveyArchive(installed Installed) {
	files := map[string]host.Fingerprint{}
	baked, altered := "", false
	for name, known := range installed.Files {
		if now, ok := holds(r.Root, name, known); ok {
			files[name] = now
			if path.Dir(name) == BakedDir {
				baked = name
			}
		} else if _, err := r.Root.Stat(name); err == nil {
			altered = true
		}
	}
	r.found.touched = r.found.touched || !maps.Equal(files, installed.Files)
	visible := slices.ContainsFunc(slices.Collect(maps.Keys(files)), func(name string) bool { return path.Dir(name) == r.Layout.ImagesDir() })
	if !visible && baked != "" {
		name := path.Join(r.Layout.ImagesDir(), path.Base(baked))
		r.found.links = append(r.found.links, Link{baked, name})
		files[name], visible = files[baked], true
	}
	if installed.Files = files; visible {
		r.found.kept = append(r.found.kept, installed)
	} else if altered && installed.Kind == Images {
		r.found.altered = append(r.found.altered, installed.Asset)
	}
}

// surveyStale spares a file that someone has since replaced; it is foreign now.
func (r *Release) surveyStale(installed Installed) {
	for _, name := range installed.paths() {
		if _, ok := holds(r.Root, name, installed.Files[name]); ok || path.Dir(name) == BakedDir {
			r.found.stale = append(r.found.stale, name)
		}
	}
}

func (r *Release) surveyForeign(name string) {
	if slices.Contains(r.found.stale, name) || (Receipt{Assets: r.found.kept}).Fingerprint(name).SHA256 != "" {
		return
	}
	r.found.foreign = append(r.found.foreign, name)
}

// setOf returns the image set that a file's name stands for; "" if none.
func (r *Release) setOf(name string) string {
	stem, f := splitName(path.Base(name))
	if f == nil {
		return ""
	}
	return r.Layout.Distro.ImageSetOf(stem, r.Arch)
}

// staleForeign returns the archives that another installer brought for the
// version that is being replaced. Their names are the same in every release,
// and a user may have put the new ones there already.
func (r *Release) staleForeign(ctx context.Context, replaced bool) []string {
	if r.inPlace() || r.Installed.IsZero() {
		return nil
	}
	archives := slices.DeleteFunc(slices.Clone(r.found.foreign), func(name string) bool { return r.setOf(name) == "" })
	for _, name := range archives {
		if releases := glance(ctx, r.Root.Path(name), name).releases(r.Layout.Distro); slices.Contains(releases, r.Version) {
			return nil
		} else if len(releases) > 0 {
			replaced = true
		}
	}
	if !replaced {
		return nil
	}
	return archives
}
