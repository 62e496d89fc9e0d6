package artifact

import (
	"archive/tar"
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
)

// indexed is a bundle in one file whose parts can be read in place.
type indexed struct {
	*os.File
	name  string
	parts map[string]part
}

type part struct{ offset, size int64 }

func (b *indexed) String() string { return b.name }

func (b *indexed) open(_ context.Context, name string) (io.ReadCloser, int64, error) {
	p, ok := b.parts[name]
	if !ok {
		return nil, 0, lacks(b, name)
	}
	return io.NopCloser(io.NewSectionReader(b.File, p.offset, p.size)), p.size, nil
}

func lacks(bundle source, name string) error {
	return fmt.Errorf("%s in %s: %w", name, bundle, fs.ErrNotExist)
}

// openPacked opens a bundle that is a tar archive, compressed or not. Its
// files may be in a directory, as they are when a user has packed it.
func openPacked(name string) (source, error) {
	file, _, err := openRegular(name)
	if err != nil {
		return nil, err
	}
	head := make([]byte, headSize)
	if n, _ := file.ReadAt(head, 0); sniff(head[:n]) != nil {
		return &compressed{name: name}, file.Close()
	}
	bundle := &indexed{file, name, map[string]part{}}
	for archive := tar.NewReader(file); len(bundle.parts) < maxEntries; {
		header, err := archive.Next()
		if err == io.EOF {
			break
		} else if err != nil {
			_ = file.Close()
			return nil, fmt.Errorf("%s is not a whole bundle: %w", name, err)
		}
		offset, _ := file.Seek(0, io.SeekCurrent)
		bundle.parts[path.Base(header.Name)] = part{offset, header.Size}
	}
	return bundle, nil
}

// compressed is a bundle that can only be read from its start. Reading its
// files in their order takes one pass.
type compressed struct {
	name    string
	plain   io.ReadCloser
	archive *tar.Reader
}

func (b *compressed) String() string { return b.name }

func (b *compressed) open(ctx context.Context, name string) (io.ReadCloser, int64, error) {
	for rewound := false; ctx.Err() == nil; {
		if b.archive == nil {
			if err := b.rewind(); err != nil {
				return nil, 0, err
			}
			rewound = true
		}
		header, err := b.archive.Next()
		switch {
		case err == io.EOF && rewound:
			return nil, 0, lacks(b, name)
		case err == io.EOF:
			_ = b.Close()
		case err != nil:
			return nil, 0, fmt.Errorf("%s is not a whole bundle: %w", b.name, err)
		case path.Base(header.Name) == name:
			return io.NopCloser(b.archive), header.Size, nil
		}
	}
	return nil, 0, ctx.Err()
}

func (b *compressed) rewind() error {
	file, err := os.Open(b.name)
	if err != nil {
		return err
	}
	if b.plain, err = openDecompressed(file); err == nil {
		b.archive = tar.NewReader(limited(b.plain, maxArchiveSize))
	}
	return err
}

func (b *compressed) Close() error {
	if b.archive == nil {
		return nil
	}
	b.archive = nil
	return b.plain.Close()
}
