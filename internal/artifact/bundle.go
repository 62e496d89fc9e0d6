package artifact

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/rkeboot/rkeboot/internal/config"
	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/host"
	"github.com/rkeboot/rkeboot/internal/report"
)

// BundleOptions say where and in which form a bundle is written.
type BundleOptions struct {
	To      string // one file if it ends in .tar or with Embed, else a directory
	Arch    string
	Embed   bool
	Program string // the rkeboot to embed in; this one if empty
}

// Bundled describes a bundle that was written.
type Bundled struct {
	Path    string         `json:"path"`
	Version distro.Version `json:"version"`
	Arch    string         `json:"arch"`
	SHA256  string         `json:"sha256"` // of the manifest
	Files   []Asset        `json:"files"`
}

// Text ends with the lines that pin the bundle.
func (b Bundled) Text() string {
	var text strings.Builder
	fmt.Fprintf(&text, "%s holds %s for %s:\n", b.Path, b.Version, b.Arch)
	for _, file := range b.Files {
		fmt.Fprintf(&text, "  %9s  %s\n", humanize.Bytes(uint64(file.Size)), file.Name)
	}
	fmt.Fprintf(&text, "To pin it in a node's file:\nartifact:\n  sha256: %s\n", b.SHA256)
	return text.String()
}

// bundler gathers a release's files, untouched, and then gives them their form.
type bundler struct {
	*Release
	options BundleOptions
	out     *report.Output
	target  string // To, absolute
	batch   *host.Batch
	carrier []byte     // the plain rkeboot to embed in
	files   []*os.File // one for each asset of the work
}

// WriteBundle gathers the verified release that file asks for. The same input
// gives the same bytes, and a failure leaves nothing.
func WriteBundle(ctx context.Context, out *report.Output, file *config.File, options BundleOptions) (*Bundled, error) {
	options.Arch = cmp.Or(options.Arch, runtime.GOARCH)
	b := &bundler{options: options, out: out, batch: host.Live.NewBatch()}
	defer b.batch.Discard()
	if err := b.prepare(); err != nil {
		return nil, err
	}
	var err error
	if b.Release, err = Resolve(ctx, out, Request{File: file, Settings: file.Settings, Arch: options.Arch, Purpose: Bundle}); err != nil {
		return nil, err
	}
	defer b.Close()
	var digest string
	var m manifest
	err = b.attempt(ctx, out, func() (err error) {
		defer b.closeFiles()
		b.batch.Discard()
		if m, err = b.gather(ctx); err == nil {
			digest, err = b.write(m)
		}
		return err
	})
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return nil, err
	}
	if err := b.batch.Commit(); err != nil {
		return nil, err
	}
	return &Bundled{options.To, m.Version, m.Arch, digest, m.files()}, nil
}

func (b *bundler) oneFile() bool { return b.options.Embed || strings.HasSuffix(b.options.To, ".tar") }

// prepare refuses what is wrong with the options before anything is fetched.
func (b *bundler) prepare() (err error) {
	if b.target, err = filepath.Abs(b.options.To); err != nil {
		return err
	}
	info, statErr := os.Stat(b.target)
	switch _, f := splitName(b.options.To); {
	case b.options.To == "":
		return report.Failf(report.Invalid, "--to is empty").Fixf("name a directory, or a file that ends in .tar")
	case b.options.Program != "" && !b.options.Embed:
		return report.Failf(report.Invalid, "--program is only for --embed").Fixf("add --embed, or leave --program out")
	case f != nil && f != tarFormat:
		return report.Failf(report.Invalid, "%s: a bundle's files are compressed already", b.options.To).
			Fixf("write a .tar; rkeboot still reads it if you compress it afterwards")
	case statErr == nil && b.oneFile() && !info.Mode().IsRegular():
		return report.Failf(report.Invalid, "%s exists and is not a regular file", b.options.To).Fixf("give --to a file's name")
	case statErr == nil && !b.oneFile() && !info.IsDir():
		return report.Failf(report.Invalid, "%s exists and is not a directory", b.options.To).Fixf("give --to a directory, or a name that ends in .tar")
	case !b.options.Embed:
		return nil
	}
	if b.carrier, err = ReadRkeboot(b.options.Program, b.options.Arch); err != nil {
		return report.Failf(report.Invalid, "%s cannot hold the release: %w", cmp.Or(b.options.Program, "this rkeboot"), err).
			Fixf("name a plain rkeboot for linux/%s with --program", b.options.Arch)
	}
	return nil
}

func (b *bundler) closeFiles() {
	for _, file := range b.files {
		_ = file.Close()
	}
}

func (b *bundler) gather(ctx context.Context) (manifest, error) {
	c := b.from
	if err := b.addLists(ctx); err != nil {
		return manifest{}, err
	}
	m := manifest{
		Format: manifestFormat, Version: b.Version, Arch: b.Arch,
		Sums:   Asset{Name: distro.SumsAsset(b.Arch), SHA256: host.Digest(c.sumsText), Size: int64(len(c.sumsText))},
		Assets: make([]Asset, len(b.Work.Install)),
	}
	b.files = make([]*os.File, len(m.Assets))
	err := b.eachAsset(ctx, func(ctx context.Context, i int, asset Asset) (err error) {
		if b.files[i], err = b.save(ctx, asset); err != nil {
			return err
		}
		info, err := b.files[i].Stat()
		if err == nil {
			asset.Size = info.Size()
		}
		m.Assets[i] = asset
		return err
	})
	for i := 0; i < len(m.Assets) && err == nil; i++ { // one at a time, since each decoder needs its window
		err = m.Assets[i].blame(b.lookInside(ctx, m.Assets[i], b.files[i]))
	}
	return m, err
}

// addLists lets a node that pulls its images ask its registry for them first.
func (b *bundler) addLists(ctx context.Context) error {
	for _, set := range b.uncovered(b.configuredSets(), b.Work.sets()) {
		list, err := b.from.asset(ctx, b.Layout.Distro.ImageList(set, b.Arch), List)
		if errors.Is(err, errNotHeld) { // K3s's sums leave its list out
			if text, unread := readText(ctx, b.from, list.Name); unread == nil && !isWebPage(text) {
				list.SHA256, err = host.Digest(text), nil
			}
		}
		if err == nil {
			b.Work.Install = append(b.Work.Install, list)
		} else if !errors.Is(err, errNotHeld) {
			return err
		}
	}
	return nil
}

// save returns the verified asset, open for reading.
func (b *bundler) save(ctx context.Context, asset Asset) (file *os.File, err error) {
	s, err := b.open(ctx, b.out, asset)
	if err != nil {
		return nil, err
	}
	defer s.close()
	if b.oneFile() {
		file, err = scratchFile(host.Live.Nearest(filepath.Dir(b.target)))
	} else {
		file, err = b.batch.Create(filepath.Join(b.target, asset.Name), 0o644)
	}
	if err != nil {
		return nil, err
	}
	if err := s.saveTo(ctx, file); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return reopen(file)
}

func (b *bundler) lookInside(ctx context.Context, asset Asset, file *os.File) error {
	switch {
	case asset.Kind == List, asset.Kind == Program && b.from.program != nil:
		return nil
	case asset.Kind == Program:
		saved := &catalog{
			source: &indexed{file, b.from.String(), map[string]part{asset.Name: {0, asset.Size}}},
			sums:   b.from.sums, sizes: map[string]int64{asset.Name: asset.Size},
		}
		if err := b.unpackAside(ctx, b.out, saved); err != nil {
			return err
		}
		return saved.program.file.Close()
	}
	defer context.AfterFunc(ctx, func() { _ = file.Close() })()
	plain, err := decompress(io.NewSectionReader(file, 0, asset.Size))
	if err != nil {
		return unusable(asset.Name, err)
	}
	defer plain.Close()
	err = b.checkContents(asset, limited(plain, maxArchiveSize), true)
	return cmp.Or(ctx.Err(), err)
}
