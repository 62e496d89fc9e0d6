package host

import (
	"errors"
	"io"
	"os"
	"time"
)

// Copy stages a copy of a file, given by its path on this machine.
func (b *Batch) Copy(file, name string) error {
	from, err := os.Open(file)
	if err != nil {
		return err
	}
	defer from.Close()
	return b.CopyOpen(from, name)
}

// CopyOpen stages a copy with the file's mode, and the time by which a receipt knows it.
func (b *Batch) CopyOpen(from *os.File, name string) error {
	info, err := from.Stat()
	if err != nil {
		return err
	}
	to, err := b.Create(name, info.Mode().Perm())
	if err != nil {
		return err
	}
	_, err = io.Copy(to, from)
	return errors.Join(err, to.Close(), os.Chtimes(to.Name(), time.Time{}, info.ModTime()))
}
