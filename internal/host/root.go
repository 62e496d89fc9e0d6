// Package host reads and changes files under a root directory. Every change is
// staged, synced and renamed, so a crash leaves whole old files or whole new ones.
package host

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"syscall"

	securejoin "github.com/cyphar/filepath-securejoin"
)

// Root is the top of a system's files: the running one, or a mounted image.
// Its methods take absolute paths as that system sees them.
type Root string

// Live is the running system.
const Live Root = "/"

// Path returns where name is on this machine. An image's symbolic links
// resolve inside the image, as they will when it boots.
func (r Root) Path(name string) string {
	if r == Live {
		return name
	}
	resolved, err := securejoin.SecureJoin(string(r), name)
	if err != nil {
		return "" // a loop or an unreadable link: no call succeeds on this
	}
	return resolved
}

// Entry is [Root.Path] without following a link in the last element.
func (r Root) Entry(name string) string {
	dir := r.Path(path.Dir(name))
	if dir == "" {
		return ""
	}
	return filepath.Join(dir, path.Base(name))
}

// ReadFile returns a file's content.
func (r Root) ReadFile(name string) ([]byte, error) { return os.ReadFile(r.Path(name)) }

// Stat follows links.
func (r Root) Stat(name string) (fs.FileInfo, error) { return os.Stat(r.Path(name)) }

// Exists reports whether anything, even a dangling link, has that name.
func (r Root) Exists(name string) bool {
	_, err := os.Lstat(r.Entry(name))
	return err == nil
}

// List returns the paths in dir that match any pattern, in name order.
// A directory that cannot be read holds nothing.
func (r Root) List(dir string, patterns ...string) []string {
	entries, _ := os.ReadDir(r.Path(dir))
	var names []string
	for _, entry := range entries {
		matches := func(pattern string) bool {
			ok, _ := path.Match(pattern, entry.Name())
			return ok
		}
		if slices.ContainsFunc(patterns, matches) {
			names = append(names, path.Join(dir, entry.Name()))
		}
	}
	return names
}

// Nearest returns name or its closest ancestor that exists: the place whose
// file system will hold name.
func (r Root) Nearest(name string) string {
	for name != "/" && name != "." {
		if _, err := r.Stat(name); err == nil {
			break
		}
		name = path.Dir(name)
	}
	return name
}

// WriteFile replaces one file atomically and durably.
func (r Root) WriteFile(name string, data []byte, mode fs.FileMode) error {
	batch := r.NewBatch()
	defer batch.Discard()
	if err := batch.Write(name, data, mode); err != nil {
		return err
	}
	return batch.Commit()
}

// IsAbsent reports whether err says that there is no such file.
func IsAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// IgnoreAbsent returns err unless it says that there is no such thing.
func IgnoreAbsent(err error) error {
	if IsAbsent(err) {
		return nil
	}
	return err
}
