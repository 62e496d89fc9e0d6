package uninstall

import (
	"errors"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"

	"github.com/rkeboot/rkeboot/internal/host"
)

// mountsIn lists the mount points at or below name, parents first. It goes by
// the mount table, since a bind mount has the device number of its surroundings.
func mountsIn(name string) ([]string, error) {
	name = path.Join(resolve(path.Dir(name)), path.Base(name))
	mounts, err := mountinfo.GetMounts(nil)
	var points []string
	for _, mount := range mounts {
		if within(mount.Mountpoint, name) {
			points = append(points, mount.Mountpoint)
		}
	}
	slices.Sort(points)
	return slices.Compact(points), err
}

func within(name, dir string) bool { return strings.HasPrefix(name+"/", dir+"/") }

// removeTree deletes name and what it holds, but follows no link and enters no
// mount. It returns the mounts that it left.
func removeTree(name string) (spared []string, err error) {
	mounts, err := mountsIn(name)
	if err != nil {
		return nil, err
	}
	return mounts, removeAround(path.Join(resolve(path.Dir(name)), path.Base(name)), mounts)
}

func removeAround(name string, mounts []string) error {
	if slices.Contains(mounts, name) {
		return nil
	} else if !slices.ContainsFunc(mounts, func(mount string) bool { return within(mount, name) }) {
		return os.RemoveAll(name)
	}
	var errs []error
	for _, entry := range host.Live.List(name, "*") {
		errs = append(errs, removeAround(entry, mounts))
	}
	return errors.Join(errs...)
}

// resolve returns name without symbolic links, or as it is if it does not exist.
func resolve(name string) string {
	if resolved, err := filepath.EvalSymlinks(name); err == nil {
		return resolved
	}
	return name
}

// linkTarget is "" for anything but a symbolic link.
func linkTarget(name string) string {
	target, _ := os.Readlink(name)
	return target
}

// existing keeps the names that are there, each once.
func existing(names ...string) []string {
	var found []string
	for _, name := range names {
		if host.Live.Exists(name) && !slices.Contains(found, name) {
			found = append(found, name)
		}
	}
	return found
}
