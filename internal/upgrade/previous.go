package upgrade

import (
	"errors"
	"os"
	"path"
	"strings"

	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/host"
)

// Previous is what an upgrade replaced, in the order in which it did.
type Previous []Kept

// Kept is one name as it was.
type Kept struct {
	Name string `json:"name"`
	Copy string `json:"copy,omitempty"` // empty if there was no such file
}

// previousDirs hold the previous release. There are two so that a hard link
// mostly does, and neither is a directory from which images are imported.
func previousDirs(layout distro.Layout) (data, other string) {
	return layout.Data("agent/rkeboot-previous"), path.Join(host.StateDir, "previous")
}

// keep sets the named files aside, in place of those of the upgrade before.
func keep(root host.Root, layout distro.Layout, names []string) (previous Previous, err error) {
	data, other := previousDirs(layout)
	batch := root.NewBatch()
	defer batch.Discard()
	for _, dir := range []string{data, other} {
		if err := errors.Join(os.RemoveAll(root.Entry(dir)), batch.Mkdir(dir, 0o700)); err != nil {
			return nil, err
		}
	}
	for _, name := range names {
		kept := Kept{Name: name}
		if root.Exists(name) {
			kept.Copy = path.Join(other, name)
			if inData, ok := strings.CutPrefix(name, layout.DataDir+"/"); ok {
				kept.Copy = path.Join(data, inData)
			}
			if err := stageSame(batch, name, kept.Copy); err != nil {
				return nil, err
			}
		}
		previous = append(previous, kept)
	}
	return previous, batch.Commit()
}

// restore may be repeated, since it leaves the copies in place.
func (p Previous) restore(root host.Root) error {
	batch := root.NewBatch()
	defer batch.Discard()
	for _, kept := range p {
		if kept.Copy == "" {
			batch.Remove(kept.Name)
		} else if err := stageSame(batch, kept.Copy, kept.Name); err != nil {
			return err
		}
	}
	return batch.Commit()
}

// stageSame stages what is at from under another name, by the cheapest means.
func stageSame(batch *host.Batch, from, to string) error {
	file := batch.Root().Entry(from)
	if target, err := os.Readlink(file); err == nil {
		return batch.Symlink(target, to)
	}
	if batch.Link(file, to) == nil {
		return nil
	}
	return batch.Copy(file, to)
}
