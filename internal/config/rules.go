package config

import (
	"slices"
	"strings"

	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/report"
)

func (r *review) reviewOwnKeys(checkIDs []string) {
	if !r.Version.IsZero() && r.Version.Distro != r.Distro {
		r.faultf("version", "is a release of %s, but distribution is %s", r.Version.Distro, r.Distro.Name)
	}
	for i, source := range r.Artifact.Source {
		if strings.HasPrefix(strings.ToLower(source), "http://") && !r.has("artifact.sha256") {
			r.faultf(indexed("artifact.source", i), "plain http needs artifact.sha256, since anyone on the way could replace both the files and their sums")
		}
	}
	for i, id := range r.Preflight.Skip {
		if len(checkIDs) > 0 && !slices.Contains(checkIDs, id) && !r.full() {
			r.faultf(indexed("preflight.skip", i), "is not an id that `rkeboot check --list` prints%s", suggestion(id, checkIDs))
		}
	}
}

// refusedKeys are upstream's keys that have no place in a file that is applied again and again.
var refusedKeys = map[string]string{
	"cluster-reset":              "would reset the cluster at every start; run that once, by hand",
	"cluster-reset-restore-path": "would restore the snapshot at every start; run that once, by hand",
	"config":                     "has no effect inside a configuration file",
}

// rivalKeys are pairs of which upstream takes only one, silently or by exiting.
var rivalKeys = [][2]string{
	{"token", "token-file"},
	{"agent-token", "agent-token-file"},
	{"vpn-auth", "vpn-auth-file"},
	{"node-external-ip", "cloud-provider-name"},
	{"node-external-ip", "cloud-provider-config"},
	{"rancher.token", "rancher.token-file"},
}

// reviewSettings holds the rules between upstream's keys that every node shares.
func (r *review) reviewSettings() {
	for name, why := range refusedKeys {
		for _, path := range []string{name, join(extraConfig.name, name)} {
			if r.has(path) {
				r.faultf(path, "%s", why)
			}
		}
	}
	if path := join(extraConfig.name, "server"); r.has(path) {
		r.faultf(path, "belongs at the top level")
	}
	for _, pair := range rivalKeys {
		if r.has(pair[0]) && r.has(pair[1]) {
			r.faultf(pair[0], "is set together with %s; keep one", pair[1])
		}
	}
	if cni := r.Settings["cni"]; len(cni) > 0 && !isCNIChoice(cni) {
		r.faultf("cni", "must be one plugin, or multus and then one plugin")
	}
	const protect = "protect-kernel-defaults"
	if strings.HasPrefix(r.Settings.String("profile"), "cis") && r.Settings.String(protect) == "false" {
		r.faultf(protect, "cannot be false with a CIS profile")
	}
	if r.Settings.Bool("disable-etcd") && r.Settings.Has("datastore-endpoint") {
		r.faultf("disable-etcd", "cannot be used with datastore-endpoint")
	}
}

func isCNIChoice(plugins []string) bool {
	if plugins[0] == "multus" {
		plugins = plugins[1:]
	}
	return len(plugins) == 1 && plugins[0] != "multus"
}

// reviewFor judges the file for one kind of node. A nil distribution, an empty
// role and a zero version each stand for any.
func (r *review) reviewFor(d *distro.Distro, role distro.Role, v distro.Version) {
	if r.Rancher != nil {
		return // Rancher chooses all three
	}
	for _, key := range distro.Keys {
		if r.has(key.Name) {
			r.reviewKey(key, d, role, v)
		}
	}
	if role == distro.Agent && len(r.Manifests) > 0 {
		r.faultf("manifests", "only a server applies manifests%s", r.roleHint())
	}
	if role == distro.Server {
		r.reviewServerTokens()
	}
	if d != nil {
		r.reviewPackaged(d)
		r.reviewFilesOf(d)
	}
	r.reviewRemovals(v)
	r.reviewServiceRangeSize(v)
}

func (r *review) reviewKey(key distro.Key, d *distro.Distro, role distro.Role, v distro.Version) {
	switch {
	case !key.Scope.Has(d, ""):
		other := distro.All[slices.IndexFunc(distro.All, func(other *distro.Distro) bool { return other != d })]
		r.faultf(key.Name, "is a key of %s, not of %s; remove it, or set distribution: %s", other, d, other.Name)
	case !key.Scope.Has(d, role) && role == distro.Agent:
		r.faultf(key.Name, "is for servers, and this node is an agent%s", r.roleHint())
	case !key.Scope.Has(d, role):
		r.faultf(key.Name, "is for agents, and this node is a server")
	}
	for _, choice := range key.Choices {
		if choice.In(v) || !slices.Contains(r.Settings[key.Name], choice.Value) {
			continue
		}
		var current []string
		for _, other := range key.Choices {
			if other.In(v) {
				current = append(current, other.Value)
			}
		}
		r.faultf(key.Name, "%s has no %s; it takes %s", v, choice.Value, strings.Join(current, ", "))
	}
}

func (r *review) roleHint() string {
	if r.has("role") {
		return ""
	}
	return "; a server that joins needs role: server"
}

func (r *review) reviewServerTokens() {
	for _, key := range []string{"token", "agent-token"} {
		token, _ := distro.ParseToken(report.Secret(r.Settings.String(key))) // absent, or judged already
		switch {
		case token.Bootstrap:
			r.faultf(key, "has the form of a bootstrap token (6 characters, a dot, 16 more), which only joins agents")
		case key == "token" && token.User == "node" && r.has("server"):
			r.faultf(key, "is the agents' token; a server joins with the one in server/token under the first server's data directory")
		}
	}
}

// reviewCompleteness finds what a node would lack if the file were all that it had.
func (r *review) reviewCompleteness() {
	hasToken := r.has("token") || r.has("token-file")
	switch {
	case r.has("rancher"):
	case r.Role == "" && !r.has("role") && hasToken:
		r.faultf("role", "is required: set role: server to found a cluster, or server: to join one")
	case r.Role == distro.Agent && !r.has("server"):
		r.faultf("role", "an agent needs server, the URL that it joins")
	case r.has("server") && !hasToken:
		r.faultf("server", "joining needs token or token-file")
	case r.Settings.Bool("disable-etcd") && !r.has("server") && r.Distro.Needs().SQLite: // for the other, it selects SQLite
		r.faultf("disable-etcd", "needs server, the URL of a node that runs etcd")
	}
}

// rancherKeys are the top-level keys that take effect on a machine that Rancher provisions.
var rancherKeys = []string{
	"rancher", "distribution", "proxy", "files", "prepare-host", "preflight", "wait",
	"node-name", "node-ip", "node-external-ip", "node-label", "node-taint",
}

func (r *review) reviewRancher() {
	if r.Rancher == nil {
		return
	}
	for _, name := range topLevelNames() {
		if r.has(name) && !strings.Contains(name, ".") && !slices.Contains(rancherKeys, name) {
			r.faultf(name, "has no effect beside rancher; set it on the cluster in Rancher")
		}
	}
	if !r.has("rancher.token") && !r.has("rancher.token-file") {
		r.faultf("rancher", "needs token or token-file, from the cluster's registration command")
	}
	for _, key := range []string{"node-ip", "node-external-ip"} {
		if len(r.Settings[key]) > 1 {
			r.faultf(key, "Rancher takes one address")
		}
	}
	if r.Wait.For == WaitReady {
		r.faultf("wait.for", "beside rancher it is active or none: only Rancher knows when the node is ready")
	}
}
