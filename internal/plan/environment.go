package plan

import (
	"bytes"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/rkeboot/rkeboot/internal/facts"
	"github.com/rkeboot/rkeboot/internal/host"
	"github.com/rkeboot/rkeboot/internal/svc"
)

// nvidiaDirs are where NVIDIA's packages and its GPU operator put the runtime.
var nvidiaDirs = []string{"/usr/local/nvidia/toolkit", "/opt/bin", "/usr/local/bin", "/usr/bin"}

// planEnvironment sets the unit's proxy and PATH in the file where upstream's
// docs put them. Other variables there, and elsewhere, stay.
func (p *Plan) planEnvironment() {
	wanted, home := p.wantedEnvironment(), p.Layout().EnvFile()
	set := maps.Clone(wanted)
	maps.DeleteFunc(set, func(variable, value string) bool { return p.After.Env[variable] == value })
	for _, name := range p.After.Service.EnvFiles {
		if name != home {
			p.editEnvironment(name, keysOf(set), wanted, nil)
		}
	}
	p.ownEnvironment(home, wanted, set)
}

// ownEnvironment makes the wanted variables rkeboot's, and drops those that
// were and are no longer wanted.
func (p *Plan) ownEnvironment(home string, wanted, set svc.Environment) {
	managed := keysOf(wanted)
	for _, name := range p.owned() {
		if variable, ok := strings.CutPrefix(name, home+"#"); ok {
			managed = append(managed, variable)
		}
	}
	p.editEnvironment(home, unique(managed), wanted, set)
	for variable, value := range wanted {
		p.State.Owned[home+"#"+variable] = host.Digest([]byte(value))
	}
}

// editEnvironment drops from one file the managed variables that are not as
// wanted, and adds those in set.
func (p *Plan) editEnvironment(name string, managed []string, wanted, set svc.Environment) {
	old := p.future.Read(name)
	env := svc.ParseEnvironment(old.Data)
	change := Change{Path: name, Mode: private}
	var drop []string
	for _, variable := range managed {
		if value, ok := env[variable]; ok && value != wanted[variable] {
			drop = append(drop, variable)
			change.KeepCopy = p.displaces(name+"#"+variable, []byte(value),
				"%s sets %s, which rkeboot did not write and the file would %s", name, variable, fate(wanted[variable] != "")) || change.KeepCopy
		}
	}
	if len(drop) == 0 && len(set) == 0 {
		return
	}
	change.Data = svc.EditEnvironment(old.Data, drop, set)
	change.Diff = environmentDiff(env, svc.ParseEnvironment(change.Data))
	if len(bytes.TrimSpace(change.Data)) == 0 {
		p.remove(name, change.KeepCopy)
	} else {
		p.write(change)
	}
}

func (p *Plan) wantedEnvironment() svc.Environment {
	env := svc.Environment{}
	if proxy := p.File.Proxy; proxy.HTTP != "" || proxy.HTTPS != "" {
		env["HTTP_PROXY"], env["HTTPS_PROXY"] = proxy.HTTP, proxy.HTTPS
		env["NO_PROXY"] = strings.Join(unique(slices.Concat(proxy.NoProxy, p.clusterAddresses())), ",")
	}
	if dir := p.future.DirHolding(facts.NvidiaRuntimes[0], nvidiaDirs); dir != "" && p.File.NvidiaRuntimePath {
		env["PATH"] = strings.Join(unique(append(strings.Split(facts.DefaultPath, ":"), dir)), ":")
	}
	maps.DeleteFunc(env, func(_, value string) bool { return value == "" })
	return env
}

// clusterAddresses are those that must never go through a proxy.
func (p *Plan) clusterAddresses() []string {
	settings := p.After.Settings.WithDefaults(p.Layout().Distro)
	addresses := []string{"localhost", "127.0.0.0/8", "::1", ".svc", "." + settings.String("cluster-domain")}
	for _, key := range []string{"cluster-cidr", "service-cidr", "node-ip", "node-external-ip", "advertise-address", "tls-san"} {
		addresses = append(addresses, settings.List(key)...)
	}
	network, _ := facts.ReadNetwork() // the check default-route reports the error
	addresses = append(addresses, network.Subnets(settings.List("node-ip"))...)
	if server, err := url.Parse(settings.String("server")); err == nil && server.Host != "" {
		addresses = append(addresses, server.Hostname())
	}
	return addresses
}

// unique keeps the first of equal items.
func unique(items []string) []string {
	seen := map[string]bool{}
	return slices.DeleteFunc(items, func(item string) bool {
		repeated := seen[item]
		seen[item] = true
		return repeated
	})
}
