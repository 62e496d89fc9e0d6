package facts

import (
	"strings"

	"golang.org/x/sys/unix"
)

// SysctlFile is where the kernel shows a parameter.
func SysctlFile(name string) string { return "/proc/sys/" + strings.ReplaceAll(name, ".", "/") }

// Sysctl returns a kernel parameter's value, "" if it has none here, and
// whether it can be set: in a container most cannot.
func (h *Host) Sysctl(name string) (value string, settable bool) {
	data, _ := h.Root.ReadFile(SysctlFile(name))
	return strings.TrimSpace(string(data)), unix.Access(h.Root.Path(SysctlFile(name)), unix.W_OK) == nil
}
