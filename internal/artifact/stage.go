package artifact

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"os"
	"path"
	"slices"

	"github.com/rkeboot/rkeboot/internal/host"
	"github.com/rkeboot/rkeboot/internal/report"
)

// Stage verifies the work into batch, moving on to the next source if one
// fails. The caller adds the receipt and commits.
func (r *Release) Stage(ctx context.Context, out *report.Output, batch *host.Batch) (receipt Receipt, err error) {
	if err := r.Root.Sweep(r.Layout.ImagesDir(), BakedDir); err != nil {
		return Receipt{}, err
	}
	err = r.attempt(ctx, out, func() (err error) {
		if receipt, err = r.stage(ctx, out, batch); err != nil {
			batch.Drop(r.Layout.ImagesDir(), BakedDir) // the next source may have other archives
		}
		return err
	})
	return receipt, err
}

// staged is an asset in the batch.
type staged struct {
	Installed
	contents Contents      // of an archive
	support  []supportFile // of the program
}

func (r *Release) stage(ctx context.Context, out *report.Output, batch *host.Batch) (Receipt, error) {
	if err := r.confirmVersion(ctx, out); err != nil {
		return Receipt{}, err
	}
	for _, name := range r.Work.Remove {
		batch.Remove(name)
	}
	for _, link := range r.Work.Link {
		if err := link.stage(batch, r.Root.Path(link.Baked)); err != nil {
			return Receipt{}, err
		}
	}
	assets := make([]staged, len(r.Work.Install))
	err := r.eachAsset(ctx, func(ctx context.Context, i int, asset Asset) (err error) {
		if asset.Kind == Program {
			assets[i], err = r.stageProgram(ctx, out, batch, asset)
		} else {
			assets[i], err = r.stageArchive(ctx, out, batch, asset)
		}
		return err
	})
	if err != nil {
		return Receipt{}, err
	}
	if r.Version.IsZero() {
		r.Version = r.from.version
	}
	var fresh []Installed
	for _, asset := range assets {
		// An archive may be of another release or CPU also under sums that someone made for a mixed directory.
		if err := asset.contents.Fits(r.Version, r.Arch); err != nil {
			return Receipt{}, asset.blame(unusable(asset.Name, err))
		}
		fresh = append(fresh, asset.Installed)
	}
	if r.Work.Program() {
		if err := r.stageSupport(batch, assets[0]); err != nil {
			return Receipt{}, err
		}
	}
	receipt, err := r.receipt(batch, fresh)
	// The program's version says which release is installed, so it must not
	// outrun the other files in a crash.
	batch.Postpone(r.Layout.Program())
	return receipt, err
}

// confirmVersion keeps a directory that now holds another release from lending
// its images to the installed program.
func (r *Release) confirmVersion(ctx context.Context, out *report.Output) error {
	if r.Work.Program() || !slices.ContainsFunc(r.Work.Install, func(a Asset) bool { return a.Kind == Images }) {
		return nil
	}
	if _, held := r.from.sizes[r.programAsset()]; !held {
		return nil
	}
	return r.learnVersion(ctx, out, r.from)
}

func (r *Release) stageProgram(ctx context.Context, out *report.Output, batch *host.Batch, asset Asset) (staged, error) {
	file, err := batch.Create(r.Layout.Program(), 0o755)
	if err != nil {
		return staged{}, err
	}
	u := r.from.program
	if u != nil {
		if _, err = u.file.Seek(0, io.SeekStart); err == nil {
			_, err = io.Copy(file, u.file)
		}
		err = errors.Join(err, file.Close())
	} else if u, err = r.unpack(ctx, out, r.from, file, file.Name()); err == nil {
		err = u.file.Close()
	}
	if err != nil {
		return staged{}, err
	}
	fingerprint, err := host.Seal(file.Name(), u.digest)
	return staged{Installed: Installed{asset, map[string]host.Fingerprint{r.Layout.Program(): fingerprint}}, support: u.support}, err
}

func (r *Release) stageSupport(batch *host.Batch, program staged) error {
	for _, support := range program.support {
		name, data := support.place(r.Layout)
		program.Files[name] = host.Fingerprint{SHA256: host.Digest(data), Size: int64(len(data))}
		if path.Ext(name) == ".env" && r.Root.Exists(name) { // administrators keep settings there
			continue
		}
		if err := batch.Write(name, data, support.mode); err != nil {
			return err
		}
	}
	return nil
}

func (r *Release) stageArchive(ctx context.Context, out *report.Output, batch *host.Batch, asset Asset) (staged, error) {
	s, err := r.open(ctx, out, asset)
	if err != nil {
		return staged{}, err
	}
	defer s.close()
	base, mustConvert := importable(asset.Name, s.head)
	visible := path.Join(r.Layout.ImagesDir(), base)
	name := visible
	if r.Purpose == Bake {
		name = path.Join(BakedDir, base)
		if err := batch.Mkdir(host.StateDir, 0o700); err != nil {
			return staged{}, err
		}
	}
	file, err := batch.Create(name, 0o644)
	if err != nil {
		return staged{}, err
	}
	digest := asset.SHA256
	if mustConvert {
		out.Stepf("converting %s, which %s could not import", asset.Name, r.Layout.Distro)
		digest, err = s.convertTo(ctx, file)
	} else {
		err = s.saveTo(ctx, file)
	}
	if err = errors.Join(err, file.Close()); err != nil {
		return staged{}, err
	}
	contents, err := contentsOf(ctx, asset.Kind, file.Name(), base)
	if err != nil {
		return staged{}, unusable(asset.Name, err)
	}
	fingerprint, err := host.Seal(file.Name(), digest)
	if err == nil && name != visible {
		err = Link{name, visible}.stage(batch, file.Name())
	}
	files := map[string]host.Fingerprint{name: fingerprint, visible: fingerprint}
	return staged{Installed: Installed{s.Asset, files}, contents: contents}, err
}

func (s *stream) convertTo(ctx context.Context, file *os.File) (string, error) {
	hash := sha256.New()
	err := s.feed(ctx, func(packed io.Reader) error { return convert(io.MultiWriter(file, hash), packed) })
	return hex.EncodeToString(hash.Sum(nil)), err
}

// stage makes a hard link to the file at existing or, on another disk, a
// symbolic one. Upstream's importer follows links to files.
func (l Link) stage(batch *host.Batch, existing string) error {
	if batch.Link(existing, l.Name) == nil {
		return nil
	}
	return batch.Symlink(l.Baked, l.Name)
}

// contentsOf reads only an extra archive whole.
func contentsOf(ctx context.Context, kind Kind, file, name string) (Contents, error) {
	if kind == Extra {
		return inspectFile(ctx, file, name, maxArchiveSize)
	}
	return glance(ctx, file, name), nil
}
