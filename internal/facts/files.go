// Package facts reads what the host and the cluster are now. It changes nothing.
package facts

import (
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rkeboot/rkeboot/internal/config"
	"github.com/rkeboot/rkeboot/internal/host"
)

// File is a small file. The zero value is one that is not there.
type File struct {
	Exists  bool
	Data    []byte
	Mode    fs.FileMode
	Owner   int
	Changed time.Time // ctime, which no tool can set back
}

// Files is a view of a host's small files: as they are, or as they will be
// after some changes. Each is read once. It is safe for concurrent reading.
type Files struct {
	*disk
	pending map[string]File
}

type disk struct {
	root host.Root

	mu   sync.Mutex
	read map[string]File
	errs []error
	// parsed has each registries.yaml by its text, since a plan reads a setup many times.
	parsed map[string]registries
}

// NewFiles returns a view of the files under root as they are.
func NewFiles(root host.Root) Files {
	return Files{disk: &disk{root: root, read: map[string]File{}, parsed: map[string]registries{}}}
}

// Future returns a view to which [Files.Put] can add changes without touching f.
func (f Files) Future() Files { return Files{f.disk, map[string]File{}} }

// Put has a future view show a file as written or, for the zero File, as removed.
func (f Files) Put(name string, file File) { f.pending[name] = file }

// Read returns a file. One that cannot be read counts as absent, and [Files.Err] says so.
func (f Files) Read(name string) File {
	if file, ok := f.pending[name]; ok {
		return file
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	file, ok := f.read[name]
	if !ok {
		data, err := f.root.ReadFile(name)
		if err == nil {
			file = f.stat(name)
			file.Data = data
		} else if !host.IsAbsent(err) {
			f.errs = append(f.errs, err)
		}
		f.read[name] = file
	}
	return file
}

// Stat is [Files.Read] without the content, for directories and large files.
func (f Files) Stat(name string) File {
	if file, ok := f.pending[name]; ok {
		return file
	}
	return f.stat(name)
}

func (d *disk) stat(name string) File {
	var stat unix.Stat_t
	if unix.Stat(d.root.Path(name), &stat) != nil {
		return File{}
	}
	return File{Exists: true, Mode: fs.FileMode(stat.Mode).Perm(), Owner: int(stat.Uid), Changed: time.Unix(stat.Ctim.Unix()).UTC()}
}

// List returns the paths in dir that end in one of the suffixes, in name order.
func (f Files) List(dir string, suffixes ...string) []string {
	names := slices.AppendSeq(f.root.List(dir, "*"), maps.Keys(f.pending))
	names = slices.DeleteFunc(names, func(name string) bool {
		return path.Dir(name) != dir || !slices.Contains(suffixes, path.Ext(name)) || !f.Stat(name).Exists
	})
	slices.Sort(names)
	return slices.Compact(names)
}

type registries struct {
	*config.Registries
	digest func() string // of their meaning
}

// registries reads a registries.yaml. An absent or broken one holds none.
func (f Files) registries(name string) registries {
	file := f.Read(name)
	if !file.Exists {
		return registries{digest: func() string { return "" }}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	known, ok := f.parsed[string(file.Data)]
	if !ok {
		parsed, _ := config.ParseRegistries(file.Data)
		known = registries{parsed, sync.OnceValue(func() string { return host.Digest(parsed.YAML()) })}
		f.parsed[string(file.Data)] = known
	}
	return known
}

// HasAccount reports whether there are both a user and a group of that name.
func (f Files) HasAccount(name string) bool {
	lists := func(database string) bool { return strings.Contains("\n"+string(f.Read(database).Data), "\n"+name+":") }
	return lists("/etc/passwd") && lists("/etc/group")
}

// Err reports the files that exist but could not be read.
func (f Files) Err() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return errors.Join(f.errs...)
}
