package plan

import (
	"cmp"

	"github.com/rkeboot/rkeboot/internal/config"
	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/facts"
)

// Identify settles the distribution, role and prefix that a file means on this
// host. embedded is the distribution of rkeboot's own payload, or nil. The role
// stays empty if nothing tells it.
func Identify(file *config.File, h *facts.Host, embedded *distro.Distro) distro.Layout {
	install := h.Install(cmp.Or(file.Distro, installed(h), embedded, distro.RKE2))
	layout := install.Layout
	if !install.RPM {
		layout.Prefix = cmp.Or(file.Artifact.Prefix, layout.Prefix)
	}
	layout.Role = cmp.Or(file.Role, layout.Role)
	if layout.Role == "" && file.Settings.Has("server") {
		layout.Role = distro.Agent
	}
	return layout
}

func installed(h *facts.Host) *distro.Distro {
	if node, ok := h.Node(); ok {
		return node.Layout.Distro
	}
	for _, install := range h.Installs {
		if install.Present {
			return install.Layout.Distro
		}
	}
	return nil
}
