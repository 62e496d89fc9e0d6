package artifact

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/rkeboot/rkeboot/internal/host"
)

// write stages the bundle in its form and returns the manifest's digest.
func (b *bundler) write(m manifest) (string, error) {
	encoded, err := m.encode()
	if err != nil {
		return "", err
	}
	switch {
	case b.options.Embed:
		err = b.writeExecutable(m, encoded)
	case b.oneFile():
		err = b.writeTar(m, encoded)
	default:
		err = b.writeDirectory(m, encoded)
	}
	return host.Digest(encoded), err
}

// contents returns a reader for each of the manifest's files.
func (b *bundler) contents(m manifest) []io.Reader {
	readers := []io.Reader{bytes.NewReader(b.from.sumsText)}
	for i, file := range b.files {
		readers = append(readers, io.NewSectionReader(file, 0, m.Assets[i].Size))
	}
	return readers
}

func (b *bundler) writeDirectory(m manifest, encoded []byte) error {
	name := filepath.Join(b.target, manifestName)
	if data, err := os.ReadFile(name); err == nil { // an earlier bundle's files would be mistaken for this one's
		earlier, _ := parseManifest(data)
		for _, file := range earlier.Assets {
			if !m.lists(file.Name) {
				b.batch.Remove(filepath.Join(b.target, file.Name))
			}
		}
	}
	return errors.Join(b.batch.Write(filepath.Join(b.target, m.Sums.Name), b.from.sumsText, 0o644), b.batch.Write(name, encoded, 0o644))
}

// writeTar puts the manifest first and the files in the order of installing,
// so that a compressed copy is read in one pass.
func (b *bundler) writeTar(m manifest, encoded []byte) error {
	file, err := b.batch.Create(b.target, 0o644)
	if err != nil {
		return err
	}
	defer file.Close()
	archive := tar.NewWriter(file)
	entries := append([]Asset{{Name: manifestName, Size: int64(len(encoded))}}, m.files()...)
	for i, content := range append([]io.Reader{bytes.NewReader(encoded)}, b.contents(m)...) {
		header := &tar.Header{Name: entries[i].Name, Size: entries[i].Size, Mode: 0o644, ModTime: time.Unix(0, 0), Format: tar.FormatGNU}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		if _, err := io.Copy(archive, buffer(content)); err != nil {
			return err
		}
	}
	return archive.Close()
}

func (b *bundler) writeExecutable(m manifest, encoded []byte) error {
	if err := fillSlot(b.carrier, m, encoded); err != nil {
		return err
	}
	file, err := b.batch.Create(b.target, 0o755)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, io.MultiReader(bytes.NewReader(b.carrier), io.MultiReader(b.contents(m)...), bytes.NewReader(encoded)))
	return errors.Join(err, file.Close())
}
