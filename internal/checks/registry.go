package checks

import (
	"cmp"
	"context"
	"io"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpproxy"

	"github.com/rkeboot/rkeboot/internal/artifact"
	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/registry"
	"github.com/rkeboot/rkeboot/internal/report"
)

// listTimeout is how long the release's image lists are awaited.
const listTimeout = 3 * time.Second

var (
	pullingServer = server.and("a server that will pull a release's images", (*Subject).pullsRelease)
	// An agent takes system-default-registry from its server.
	pullingAgent = anyNode.and("an agent that will pull a release's images", func(s *Subject) bool { return !s.isServer() && s.joins() && s.pullsRelease() })
)

func (s *Subject) pullsRelease() bool {
	isNew := !s.Before.Joined() || s.Upgrades || s.Release.Version != s.Release.Installed || s.changes("system-default-registry")
	ownRuntime := s.setting("container-runtime-endpoint") == "" && !s.enabled("docker")
	return isNew && ownRuntime && len(s.Release.MissingSets()) > 0
}

func registryImages(ctx context.Context, s *Subject) report.Finding {
	node := s.registryNode()
	if !node.CanAsk() {
		return report.Finding{}
	}
	images, err := s.pulledImages(ctx)
	if len(images) == 0 {
		return report.Foundf(report.Unknown, "cannot tell which images to ask for: %v", err)
	}
	for i, image := range images {
		images[i] = node.SystemImage(image)
	}
	misses := node.Missing(ctx, images)
	needed := slices.DeleteFunc(slices.Clone(misses), func(miss registry.Miss) bool {
		return !s.Layout().Distro.NeedsImage(miss.Image, s.Layout().Role, s.settings)
	})
	if len(misses) == 0 {
		return passf("the registry has the %d images asked for", len(images))
	} else if len(needed) == 0 {
		return missing(report.Warn, "that some settings need", misses)
	}
	status := report.Fail
	switch {
	case s.hasOtherImageSources():
		status = report.Warn
	case !needed[0].Certain && !s.Before.Joined(): // a new node keeps trying, and loses nothing by it
		status = awaited
	}
	return missing(status, "that the node needs", needed)
}

func missing(status report.Status, which string, misses []registry.Miss) report.Finding {
	return report.Foundf(status, "cannot pull %d of the images %s: %s", len(misses), which, misses[0].Cause).Fixf("%s", misses[0].Fix)
}

// hasOtherImageSources reports whether an image may yet come from a peer or an
// archive of the user's, or with a login that only the kubelet can get.
func (s *Subject) hasOtherImageSources() bool {
	return s.enabled("embedded-registry") || s.clusterSetting("embedded-registry") == "true" || s.setting("image-credential-provider-config") != "" ||
		slices.ContainsFunc(s.Release.Unvouched(), func(name string) bool { return archiveName.MatchString(path.Base(name)) })
}

// clusterSetting is what an agent's server has said; "" on a server.
func (s *Subject) clusterSetting(key string) string {
	if s.isServer() {
		return ""
	}
	return s.join.settings.String(key)
}

func (s *Subject) registryNode() registry.Node {
	variable := func(name string) string {
		env, lower := s.After.Env, strings.ToLower(name)
		return cmp.Or(env["CONTAINERD_"+name], env["CONTAINERD_"+lower], env[name], env[lower])
	}
	systemRegistry := cmp.Or(s.clusterSetting("system-default-registry"), s.setting("system-default-registry"))
	if systemRegistry == "" && s.enabled("prime") {
		systemRegistry = distro.PrimeRegistry
	}
	embedded, _ := artifact.Embedded() // a broken payload has ended the run by now
	return registry.Node{
		Registries:        s.After.Registries,
		NoDefaultEndpoint: s.enabled("disable-default-registry-endpoint"),
		Private:           len(s.File.Artifact.Source) > 0 || embedded != nil,
		SystemRegistry:    systemRegistry,
		Proxy:             httpproxy.Config{HTTPProxy: variable("HTTP_PROXY"), HTTPSProxy: variable("HTTPS_PROXY"), NoProxy: variable("NO_PROXY")},
		ReadFile:          func(name string) []byte { return s.After.Files.Read(name).Data },
	}
}

// pulledImages are those of the sets that no archive brings. Where the source
// has no lists, the version still names the runtime image.
func (s *Subject) pulledImages(ctx context.Context) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	sets := s.Release.MissingSets()
	images, err := s.Release.ImageList(ctx, report.NewOutput(io.Discard, io.Discard), sets...)
	if runtime := s.Layout().Distro.RuntimeRepository(); err != nil && runtime != "" && slices.Contains(sets, distro.CoreImages) {
		return []string{runtime + ":" + s.Release.Version.Tag()}, nil
	}
	return images, err
}
