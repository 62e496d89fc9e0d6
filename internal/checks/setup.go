package checks

import (
	"cmp"
	"context"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/rkeboot/rkeboot/internal/config"
	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/facts"
	"github.com/rkeboot/rkeboot/internal/host"
	"github.com/rkeboot/rkeboot/internal/registry"
	"github.com/rkeboot/rkeboot/internal/report"
)

const tokenFix = "take it from `rkeboot join-config` on a server"

func tokenForm(_ context.Context, s *Subject) report.Finding {
	secret, file := s.After.Token(), s.setting("token-file")
	token, err := distro.ParseToken(secret)
	switch {
	case !s.isServer() && !s.joins():
		return s.lacking("an agent needs `server`").Fixf(tokenFix)
	case secret == "" && file != "" && s.lacks(file):
		return report.Foundf(awaited, "token-file %s does not exist", file).Fixf("put it there, or under files")
	case secret == "" && (file != "" || s.joins() && !s.Before.HasServed()):
		return s.lacking("the token is empty or missing").Fixf(tokenFix)
	case secret == "":
		return passf("the server keeps its own")
	case err != nil:
		return failf("the token is malformed: %v", err).Fixf(tokenFix)
	case s.isServer() && s.joins() && token.Bootstrap:
		return failf("a server cannot join with a bootstrap token").Fixf("take the server token from `rkeboot join-config --role server`")
	}
	return passf("well formed")
}

// lacking fails for something that is absent, unless it may be in a file that this user cannot read.
func (s *Subject) lacking(what string) report.Finding {
	if err := s.After.Files.Err(); err != nil && os.Geteuid() != 0 {
		return report.Foundf(report.Unknown, "%s, as far as this user can read", what)
	}
	return failf("%s", what)
}

// lacks reports whether a file is known to be absent after the run.
func (s *Subject) lacks(name string) bool {
	_, err := s.Host.Root.Stat(name)
	return !s.After.Files.Stat(name).Exists && (err == nil || host.IsAbsent(err))
}

// inputKeys name files that upstream reads and does not create.
var inputKeys = []string{
	"agent-token-file", "cloud-provider-config", "datastore-cafile", "datastore-certfile", "datastore-keyfile", "flannel-cni-conf",
	"flannel-conf", "kubelet-path", "pod-security-admission-config-file", "private-registry", "resolv-conf", "vpn-auth-file",
}

func namedFiles(_ context.Context, s *Subject) report.Finding {
	const fix = "put it in the image, or its text under files"
	for _, key := range inputKeys {
		if name := s.setting(key); path.IsAbs(name) && s.lacks(name) {
			return failf("%s names %s, which does not exist", key, name).Fixf(fix)
		}
	}
	for _, name := range s.After.Registries.Files() {
		if s.lacks(name) {
			return failf("the registries name %s, which does not exist", name).Fixf(fix)
		}
	}
	return passf("all exist")
}

func registriesFile(_ context.Context, s *Subject) report.Finding {
	name := s.After.RegistriesFile()
	if file := s.After.Files.Read(name); file.Exists {
		if _, err := config.ParseRegistries(file.Data); err != nil {
			return failf("%s cannot be read: %v", name, err).Fixf("mend it, or move its content under `registries`")
		}
		if registry.SkipsWildcard(s.After.Registries, "docker.io") {
			return warnf(`docker.io has settings under configs, so its pulls go past the "*" mirror`).Fixf("give it a mirror under its own name")
		}
		return passf("%s", name)
	}
	if misnamed := s.Host.Root.List(path.Dir(name), "[Rr]egistr*.yml", "[Rr]egistr*.yaml"); len(misnamed) > 0 && !s.lacks(misnamed[0]) {
		return warnf("%s is not read", misnamed[0]).Fixf("rename it to %s", name)
	}
	return passf("there is none")
}

func (s *Subject) manifestsHold(text string) bool {
	return s.anyFileHolds(s.After.Files.List(s.Layout().ManifestsDir(), ".yaml", ".yml", ".json"), text)
}

func neverReady(_ context.Context, s *Subject) report.Finding {
	provider := cmp.Or(s.setting("cloud-provider-name"), s.After.Settings.Argument("kubelet-arg", "cloud-provider"))
	external := provider == "external" && (s.setting("cloud-provider-name") != "" || s.enabled("disable-cloud-controller"))
	switch {
	case s.joins():
		return passf("the cluster's manifests are on its first server")
	case s.cni() == "none" && s.File.Wait.For == config.WaitReady && len(s.File.Manifests) == 0:
		return warnf("no network plugin is set, so the Node cannot become Ready").Fixf("add one under manifests, or set `wait.for: active`")
	case s.enabled("disable-kube-proxy") && s.cni() == "cilium" && (!s.manifestsHold("kubeProxyReplacement") || !s.manifestsHold("k8sServiceHost")):
		return warnf("kube-proxy is off, and no manifest has Cilium replace it and find the API").
			Fixf("set kubeProxyReplacement, k8sServiceHost and k8sServicePort in a HelmChartConfig for rke2-cilium, under manifests")
	case s.enabled("disable-kube-proxy") && slices.Contains([]string{"canal", "flannel"}, s.cni()):
		return warnf("kube-proxy is off, and %s cannot replace it", s.cni()).Fixf("drop disable-kube-proxy")
	case external && !s.manifestsHold("cloud-controller") && !s.manifestsHold("cloud-provider"):
		return warnf("the cloud provider is external, and no manifest brings its controller, so nodes stay tainted").
			Fixf("add the cloud's controller manager under manifests, with `bootstrap: true`")
	}
	return passf("nothing is left without a replacement")
}

func staleState(_ context.Context, s *Subject) report.Finding {
	name := s.Layout().ServerToken()
	held, err := distro.ParseToken(report.Secret(strings.TrimSpace(string(s.Before.Files.Read(name).Data))))
	wanted, _ := distro.ParseToken(s.After.Token())
	switch {
	case err != nil:
		return report.Foundf(report.Unknown, "%s cannot be read", name)
	case wanted.Password == "" || wanted.Password == held.Password:
		return passf("the token is the datastore's")
	case s.joins(): // after a rotation the other servers hold the old one
		return passf("the cluster decides on the new token")
	}
	return failf("%s holds a cluster whose token is not the file's", s.Layout().DataDir).
		Fixf("use the token in %s; after `token rotate` elsewhere, skip this check; to lose that cluster, run `rkeboot uninstall`", name)
}

var advertisedURL = regexp.MustCompile(`(?m)^advertise-client-urls: https://\[?([0-9a-f.:]+?)\]?:2379$`)

func etcdAddress(_ context.Context, s *Subject) report.Finding {
	match := advertisedURL.FindStringSubmatch(s.Host.Text(s.Layout().Data("server/db/etcd/config")))
	address, link := s.nodeAddress()
	if match == nil || match[1] == loopback || s.setting("vpn-auth")+s.setting("vpn-auth-file") != "" {
		return passf("etcd has recorded none")
	}
	network, _ := s.network()
	holder, held := network.Holding(match[1])
	if match[1] == address || held && holder.Name == link.Name && s.setting("node-ip") == "" {
		return passf("%s", match[1])
	}
	finding := failf("etcd knows this server as %s, and it would now be %s", match[1], cmp.Or(address, "without an address")).
		Fixf("give it the old address back, or delete its Node, run `rkeboot uninstall` and join it again")
	if !held {
		finding.Status = settling
	}
	return finding
}

// unfinishedUninstall keeps a node from starting on half its data, and a later
// uninstall from believing that the node has left its cluster already.
func unfinishedUninstall(_ context.Context, s *Subject) report.Finding {
	const fix = "run `rkeboot uninstall` again to finish it"
	removal, err := facts.Removals.Load(s.Host.Root)
	if err != nil {
		return unknown(err)
	} else if removal.Left {
		return failf("an uninstall has deleted part of this node").Fixf(fix)
	}
	return warnf("an uninstall stopped while leaving the cluster, so the Node may be cordoned or deleted").Fixf(fix)
}
