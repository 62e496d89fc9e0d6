//go:build linux

package bed

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
)

// WriteFile writes a file in the running machine, and makes its directory.
func (m *Machine) WriteFile(path, content string, mode os.FileMode) {
	m.t.Helper()
	m.must(content, "sh", "-ec", `mkdir -p "${0%/*}/"; cat >"$0"; chmod "$1" "$0"`, path, fmt.Sprintf("%o", mode))
}

// ReadFile returns the content of a file that must exist.
func (m *Machine) ReadFile(path string) string {
	m.t.Helper()
	return m.must("", "cat", path)
}

// Exists reports whether a path exists.
func (m *Machine) Exists(path string) bool {
	m.t.Helper()
	return m.Run("stat", path).Exit == 0
}

// UnitProperty returns one of systemd's properties of a unit, such as ActiveState.
func (m *Machine) UnitProperty(unit, name string) string {
	m.t.Helper()
	return strings.TrimSpace(m.must("", "systemctl", "show", "--value", "--property="+name, unit))
}

// UnitPID returns the PID of a unit's main process, or 0 if it has none.
func (m *Machine) UnitPID(unit string) int {
	m.t.Helper()
	pid, err := strconv.Atoi(m.UnitProperty(unit, "MainPID"))
	check(m.t, err)
	return pid
}

// WaitActive waits until a unit has reported ready.
func (m *Machine) WaitActive(unit string) {
	m.t.Helper()
	Eventually(m.t, unit+" on "+m.Name, func() bool { return m.UnitProperty(unit, "ActiveState") == "active" })
}

// Journal returns a unit's messages.
func (m *Machine) Journal(unit string) string {
	m.t.Helper()
	return m.must("", "journalctl", "--output=cat", "--unit="+unit)
}

// Tree is the state of a machine's files at one moment, by path.
type Tree map[string]string

// restless are the paths that change by themselves or are not the machine's own.
var restless = []string{
	"/dev", "/proc", "/run", "/sys", "/tmp", "/var/tmp", "/var/log", "/var/lib/cloud", "/var/lib/systemd", releasesPath,
	"*/server/db/*standin.json*", "*/agent/logs/kubelet.log", "*/agent/containerd/containerd.log",
}

// Snapshot records all files but those in /run, /tmp, logs and the ignored paths.
func (m *Machine) Snapshot(ignored ...string) Tree {
	m.t.Helper()
	find := []string{"find", "/", "-ignore_readdir_race"}
	for _, path := range slices.Concat(restless, ignored) {
		find = append(find, "-path", path, "-prune", "-o")
	}
	// Any write shows in a file's ctime. A directory's would also show a file that came and went.
	find = append(find, "-type", "d", "-printf", `%p\t%M %U:%G\n`, "-o", "-printf", `%p\t%M %U:%G %s %C@\n`)
	tree := Tree{}
	for line := range strings.Lines(m.must("", find...)) {
		path, state, _ := strings.Cut(line, "\t")
		tree[path] = state
	}
	return tree
}

// Changes lists the paths that were added, written or removed between this tree and a later one.
func (before Tree) Changes(after Tree) []string {
	var paths []string
	for path, state := range after {
		if before[path] != state {
			paths = append(paths, path)
		}
	}
	for path := range before {
		if after[path] == "" {
			paths = append(paths, path)
		}
	}
	slices.Sort(paths)
	return paths
}
