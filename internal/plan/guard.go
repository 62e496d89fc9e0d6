package plan

import (
	"maps"
	"regexp"

	"github.com/rkeboot/rkeboot/internal/config"
	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/facts"
	"github.com/rkeboot/rkeboot/internal/report"
)

const startAfresh = "to make another node of this host, run `rkeboot uninstall` first"

// guard refuses what would cost a node its identity or its data. Unlike a
// check, none of it can be skipped.
func (p *Plan) guard() {
	if p.Host.RancherManaged() {
		p.refuse("rancher-managed", report.Foundf(report.Fail, "Rancher's system agent manages this host").
			Fixf("change the node through Rancher"))
	}
	if p.Unit().Masked {
		p.refuse("unit-masked", report.Foundf(report.Fail, "%s is masked", p.Layout().Unit()).
			Fixf("run `systemctl unmask %s`", p.Layout().Unit()))
	}
	if other := p.Before.Settings.String("config"); other != "" && other != p.Layout().Distro.ConfigFile() {
		p.refuse("foreign-setting", report.Foundf(report.Fail, "%s reads its configuration from %s", p.Layout().Unit(), other).
			Fixf("move that file to %s and take the setting out of the unit", p.Layout().Distro.ConfigFile()))
	}
	if mount := p.Host.State.DataMount; mount != "" && p.Host.MountOf(mount) != mount && p.Unit().Enabled && !p.Before.Joined() {
		p.refuse("data-mount", report.Foundf(report.Fail, "%s held this node's data and is not mounted", mount).
			Fixf("mount it; %s", startAfresh))
	}
	for _, install := range p.Host.Installs {
		p.guardIdentity(install)
	}
	p.State.Identity = p.identity(p.After)
	if before := p.identityInCluster(); before != nil {
		p.guardFrozenKeys(before, p.State.Identity)
	}
}

func (p *Plan) guardIdentity(install facts.Install) {
	had, wanted := install.Layout, p.Layout()
	switch {
	case !install.InUse():
	case had.Unit() == wanted.Unit():
		if install.Present && had.Prefix != wanted.Prefix {
			p.refuse("identity", report.Foundf(report.Fail, "%s runs from %s, and artifact.prefix is %s", had.Distro, had.Prefix, wanted.Prefix).
				Fixf("leave artifact.prefix out; %s", startAfresh))
		}
	case !install.Joined() && had.Unit() == p.Host.State.Unit:
		p.Retire, p.State.Unit = append(p.Retire, had.Unit()), had.Unit() // until it is stopped
	default:
		p.refuse("identity", report.Foundf(report.Fail, "this host is a node already (%s %s), and the file asks for another (%s %s)",
			had.Distro, had.Role, wanted.Distro, wanted.Role).Fixf(startAfresh))
	}
}

func (p *Plan) guardFrozenKeys(before, after config.Settings) {
	for _, key := range keysOf(before, after) {
		if !config.Same(key, before, after) {
			p.refuse("identity", report.Foundf(report.Fail, "%s cannot change on a node that has run: from %q to %q",
				key, before.Shown().List(key), after.Shown().List(key)).Fixf("keep the old value; %s", startAfresh))
		}
	}
}

// identityInCluster is nil for a node that has not joined. The files on disk
// tell it only if the unit runs on them, or no run has recorded it: someone
// may have edited them since.
func (p *Plan) identityInCluster() config.Settings {
	identity, setup := maps.Clone(p.Host.State.Identity), p.Before
	setup.Layout.DataDir = identity.String("data-dir")
	if identity == nil || p.Host.State.Unit != p.Layout().Unit() || !setup.Joined() || p.Unit().Up() && !p.Drifted {
		identity, setup = p.identity(p.Before), p.Before
	}
	if !setup.Joined() {
		return nil
	}
	// The host may have been renamed. Upstream takes its name as it is, unless one of these is set.
	namedOtherwise := setup.Settings.Bool("with-node-id") || setup.Settings.Bool("node-name-from-cloud-provider-metadata") || setup.Settings.Has("cloud-provider-name")
	if name := setup.RegisteredName(); name != "" && !namedOtherwise {
		identity["node-name"] = []string{name}
	}
	return identity
}

// identity is the frozen keys with their defaults, so that writing one down is no change.
func (p *Plan) identity(setup facts.Setup) config.Settings {
	settings := setup.Settings.WithDefaults(setup.Layout.Distro)
	maps.DeleteFunc(settings, func(name string, _ []string) bool {
		key, _ := distro.KeyNamed(name)
		return !key.Is(distro.Frozen)
	})
	settings["node-name"] = []string{setup.NodeName(p.Host.Hostname)}
	settings["data-dir"] = []string{setup.Layout.DataDir}
	if settings.Has("datastore-endpoint") { // its credentials may rotate
		settings["datastore-endpoint"] = []string{urlCredentials.ReplaceAllString(settings.String("datastore-endpoint"), "://")}
	}
	return settings
}

var urlCredentials = regexp.MustCompile(`://.*@`)
