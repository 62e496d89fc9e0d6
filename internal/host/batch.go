package host

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
)

// stagedSuffix is one that no reader of a watched directory accepts.
const stagedSuffix = ".rkeboot-staged"

// Batch is a set of changes that stay invisible until [Batch.Commit]. Files
// are staged beside their final names, so committing moves no data.
// Goroutines may add to one batch together.
type Batch struct {
	root Root

	mu      sync.Mutex
	changes []change
	made    []string // directories, parents first
}

type change struct {
	name   string // as the system sees it
	final  string
	staged string // empty for a removal
	link   bool
}

// NewBatch starts a batch. Defer [Batch.Discard].
func (r Root) NewBatch() *Batch { return &Batch{root: r} }

// Root is the system that the batch changes.
func (b *Batch) Root() Root { return b.root }

// Create stages an empty file that has its mode from the first byte. The
// caller writes and closes it; its Name is good for reading or running it
// until the commit, which also syncs it.
func (b *Batch) Create(name string, mode fs.FileMode) (*os.File, error) {
	staged, err := b.stage(name, false)
	if err != nil {
		return nil, err
	}
	file, err := os.OpenFile(staged, os.O_RDWR|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return nil, err
	}
	if err := file.Chmod(mode); err != nil { // whatever the umask
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// Write stages a file with its content.
func (b *Batch) Write(name string, data []byte, mode fs.FileMode) error {
	file, err := b.Create(name, mode)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Close())
}

// Symlink stages a symbolic link to target.
func (b *Batch) Symlink(target, name string) error {
	staged, err := b.stage(name, true)
	if err != nil {
		return err
	}
	return os.Symlink(target, staged)
}

// Link stages a second name for a file of rkeboot's own, given by its path on
// this machine. It fails across file systems; the caller can then Create name.
func (b *Batch) Link(existing, name string) error {
	staged, err := b.stage(name, false)
	if err != nil {
		return err
	}
	return os.Link(existing, staged)
}

// Remove has the commit delete a file, if it is there.
func (b *Batch) Remove(name string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.add(change{name: name, final: b.root.Entry(name)})
}

// Mkdir makes a directory that needs another mode than 0755, if it is missing.
func (b *Batch) Mkdir(name string, mode fs.FileMode) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.mkdir(b.root.Path(name), mode)
}

// Names lists what the commit will write or remove.
func (b *Batch) Names() []string {
	names := make([]string, len(b.changes))
	for i, c := range b.changes {
		names[i] = c.name
	}
	return names
}

func (b *Batch) stage(name string, link bool) (string, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	final := b.root.Entry(name)
	if final == "" {
		return "", fmt.Errorf("cannot resolve %s under %s", name, b.root)
	}
	if info, err := os.Lstat(final); err == nil && info.IsDir() {
		return "", fmt.Errorf("%s is a directory", name)
	}
	dir := filepath.Dir(final)
	if err := b.mkdir(dir, 0o755); err != nil {
		return "", err
	}
	staged := filepath.Join(dir, "."+path.Base(name)+stagedSuffix)
	b.add(change{name: name, final: final, staged: staged, link: link})
	return staged, removeIfPresent(staged)
}

// add lets the last word on a name stand, so that a second source can stage
// a file again after the first one failed.
func (b *Batch) add(next change) {
	b.changes = slices.DeleteFunc(b.changes, func(c change) bool {
		if c.final == next.final && c.staged != "" {
			_ = os.Remove(c.staged)
		}
		return c.final == next.final
	})
	b.changes = append(b.changes, next)
}

func (b *Batch) mkdir(dir string, mode fs.FileMode) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) || dir == filepath.Dir(dir) {
		return err
	}
	if err := b.mkdir(filepath.Dir(dir), 0o755); err != nil {
		return err
	}
	if err := os.Mkdir(dir, mode); err != nil {
		return err
	}
	b.made = append(b.made, dir)
	return os.Chmod(dir, mode)
}

// Commit makes every staged file durable, then gives each its final name in
// the order of staging.
func (b *Batch) Commit() error {
	var files, dirs []string
	for _, c := range b.changes {
		if c.staged != "" && !c.link {
			files = append(files, c.staged)
		}
		dirs = append(dirs, filepath.Dir(c.final))
	}
	for _, dir := range b.made {
		dirs = append(dirs, filepath.Dir(dir))
	}
	if err := syncAll(files); err != nil {
		return err
	}
	for _, c := range b.changes {
		if err := c.commit(); err != nil {
			return err
		}
	}
	b.changes, b.made = nil, nil
	return syncAll(slices.DeleteFunc(dirs, func(dir string) bool { return !Live.Exists(dir) }))
}

func (c change) commit() error {
	if c.staged == "" {
		return removeIfPresent(c.final)
	}
	if err := os.Rename(c.staged, c.final); err != nil {
		return err
	}
	return removeIfPresent(c.staged) // rename does nothing between two links to one file
}

// Discard removes what was staged and the directories made for it. After a
// commit it does nothing.
func (b *Batch) Discard() {
	for _, c := range b.changes {
		_ = os.Remove(c.staged)
	}
	for _, dir := range slices.Backward(b.made) {
		_ = os.Remove(dir)
	}
	b.changes, b.made = nil, nil
}

// Sweep removes what a killed run left staged in the given directories.
func (r Root) Sweep(dirs ...string) error {
	var errs []error
	for _, dir := range dirs {
		for _, name := range r.List(dir, ".*"+stagedSuffix) {
			errs = append(errs, removeIfPresent(r.Entry(name)))
		}
	}
	return errors.Join(errs...)
}

// syncAll syncs together, which lets the file system share one journal commit.
func syncAll(names []string) error {
	slices.Sort(names)
	var group errgroup.Group
	group.SetLimit(32)
	for _, name := range slices.Compact(names) {
		group.Go(func() error {
			file, err := os.Open(name)
			if err != nil {
				return err
			}
			return errors.Join(file.Sync(), file.Close())
		})
	}
	return group.Wait()
}

func removeIfPresent(name string) error {
	if _, err := os.Lstat(name); IsAbsent(err) {
		return nil
	}
	return os.Remove(name)
}

// Drop takes the changes in the given directories out of the batch again.
func (b *Batch) Drop(dirs ...string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.changes = slices.DeleteFunc(b.changes, func(c change) bool {
		dropped := slices.Contains(dirs, path.Dir(c.name))
		if dropped {
			_ = os.Remove(c.staged)
		}
		return dropped
	})
}

// Postpone moves the change to name behind all others so far.
func (b *Batch) Postpone(name string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if i := slices.IndexFunc(b.changes, func(c change) bool { return c.name == name }); i >= 0 {
		b.changes = slices.Concat(b.changes[:i], b.changes[i+1:], b.changes[i:i+1])
	}
}
