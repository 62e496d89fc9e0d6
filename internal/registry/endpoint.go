package registry

import (
	"cmp"
	"maps"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/rkeboot/rkeboot/internal/config"
)

// endpoint is one place where containerd looks for a registry's images.
type endpoint struct {
	base    url.URL // up to and including /v2
	rewrite map[string]string
	config  config.RegistryConfig
	origin  bool // the registry itself, which is tried last
}

// endpointsFor returns a registry's mirrors and then, unless that is turned
// off, the registry itself.
func endpointsFor(registries *config.Registries, host string, noDefault bool) []endpoint {
	registries = cmp.Or(registries, &config.Registries{})
	mirror, mirrored := registries.Mirrors[host]
	if !mirrored && !SkipsWildcard(registries, host) {
		mirror, mirrored = registries.Mirrors["*"]
	}
	var endpoints []endpoint
	for _, address := range mirror.Endpoint {
		if e, ok := newEndpoint(registries, address); ok { // upstream skips the others too
			e.rewrite = mirror.Rewrite
			endpoints = append(endpoints, e)
		}
	}
	origin, ok := newEndpoint(registries, host)
	origin.origin = true
	listed := len(endpoints) > 0 && endpoints[len(endpoints)-1].base == origin.base
	_, configured := registries.Configs[host]
	if _, named := registries.Mirrors[host]; !named { // "*" never reaches a mirror's endpoint
		origin.config = cmp.Or(origin.config, registries.Configs["*"])
	}
	// Upstream keeps the default of a registry that has settings of its own.
	if ok && !listed && (!noDefault || !mirrored || configured) {
		endpoints = append(endpoints, origin)
	}
	return endpoints
}

// SkipsWildcard reports whether a registry's own settings keep its pulls from the "*" mirror.
func SkipsWildcard(registries *config.Registries, host string) bool {
	_, named := registries.Mirrors[host]
	return !named && len(registries.Mirrors["*"].Endpoint) > 0 && registries.Configs[host] != config.RegistryConfig{}
}

func newEndpoint(registries *config.Registries, address string) (endpoint, bool) {
	if !strings.Contains(address, "://") {
		address = "//" + address
	}
	u, err := url.Parse(address)
	if err != nil {
		return endpoint{}, false
	}
	if u.Scheme == "" {
		u.Scheme = "https"
		if local := u.Hostname() == "localhost" || net.ParseIP(u.Hostname()).IsLoopback(); local && u.Port() != "" && u.Port() != "443" {
			u.Scheme = "http"
		}
	}
	keys := []string{u.Host}
	if u.Host == dockerHub || u.Host == dockerHubAddress {
		u.Host, keys = dockerHubAddress, []string{dockerHubAddress, dockerHub}
	}
	// Any other path replaces /v2, rather than standing before it.
	e := endpoint{base: url.URL{Scheme: u.Scheme, Host: u.Host, Path: cmp.Or(strings.TrimSuffix(u.Path, "/"), "/v2")}}
	for _, key := range keys {
		if config, ok := registries.Configs[key]; ok {
			e.config = config
			break
		}
	}
	for key, auth := range registries.Auths {
		if old, err := url.Parse(key); err == nil && cmp.Or(old.Host, key) == u.Host {
			e.config.Auth = cmp.Or(e.config.Auth, auth)
		}
	}
	return e, true
}

// repository applies the first rule that changes the name.
func (e endpoint) repository(name string) string {
	for _, pattern := range slices.Sorted(maps.Keys(e.rewrite)) {
		if rule, err := regexp.Compile(pattern); err == nil {
			if rewritten := rule.ReplaceAllString(name, e.rewrite[pattern]); rewritten != name {
				return rewritten
			}
		}
	}
	return name
}
