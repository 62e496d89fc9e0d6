package facts

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Text returns a file's trimmed content, or "" if it cannot be read. It is for
// files whose absence is an answer, such as those under /proc and /sys.
func (h *Host) Text(name string) string {
	data, _ := h.Root.ReadFile(name)
	return strings.TrimSpace(string(data))
}

// Rows returns the fields of each line of a table, such as fstab, without its comments.
func Rows(table string) (rows [][]string) {
	for line := range strings.Lines(table) {
		if fields := strings.Fields(line); len(fields) > 0 && !strings.HasPrefix(fields[0], "#") {
			rows = append(rows, fields)
		}
	}
	return rows
}

// Cgroups returns the hierarchy's version, 0 if none is mounted, and its enabled controllers.
func (h *Host) Cgroups() (version int, controllers []string) {
	if unified := "/sys/fs/cgroup/cgroup.controllers"; h.Root.Exists(unified) {
		return 2, strings.Fields(h.Text(unified))
	}
	for _, row := range Rows(h.Text("/proc/cgroups")) {
		if version = 1; row[len(row)-1] == "1" {
			controllers = append(controllers, row[0])
		}
	}
	return version, controllers
}

// Modules tells which features the running kernel has or can load.
type Modules struct {
	host              *Host
	builtin, loadable string
	barred            []string
}

var barredModule = regexp.MustCompile(`(?m)^\s*install\s+(\S+)\s+\S*/(?:false|true)\b`)

// Modules returns false if the host does not list its kernel's modules, as in a container.
func (h *Host) Modules() (Modules, bool) {
	release, _ := h.Sysctl("kernel.osrelease")
	dir := path.Join("/lib/modules", release)
	m := Modules{host: h, builtin: h.Text(dir + "/modules.builtin"), loadable: h.Text(dir + "/modules.dep")}
	listed := m.builtin != "" || m.loadable != ""
	if disabled, _ := h.Sysctl("kernel.modules_disabled"); disabled == "1" {
		m.loadable = ""
	}
	for _, name := range h.Root.List("/etc/modprobe.d", "*.conf") {
		for _, match := range barredModule.FindAllStringSubmatch(h.Text(name), -1) {
			m.barred = append(m.barred, match[1])
		}
	}
	return m, listed
}

// Has reports whether a module is loaded, built in or loadable.
func (m Modules) Has(name string) bool {
	file := "/" + name + ".ko"
	return m.host.Root.Exists("/sys/module/"+name) || strings.Contains(m.builtin, file) ||
		strings.Contains(m.loadable, file) && !slices.Contains(m.barred, name)
}

// SysctlFile is where the kernel shows a parameter.
func SysctlFile(name string) string { return "/proc/sys/" + strings.ReplaceAll(name, ".", "/") }

// Sysctl returns a kernel parameter's value, "" if it has none here, and
// whether it can be set: in a container most cannot.
func (h *Host) Sysctl(name string) (value string, settable bool) {
	data, _ := h.Root.ReadFile(SysctlFile(name))
	return strings.TrimSpace(string(data)), unix.Access(h.Root.Path(SysctlFile(name)), unix.W_OK) == nil
}
