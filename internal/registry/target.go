package registry

import (
	"crypto/tls"
	"errors"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/rkeboot/rkeboot/internal/config"
	"github.com/rkeboot/rkeboot/internal/report"
)

// Docker Hub's name in image references and in registries.yaml, and its address.
const (
	dockerHub        = "docker.io"
	dockerHubAddress = "registry-1.docker.io"
)

// Target is a registry and the project path that images go under.
type Target struct {
	scheme   string
	registry name.Registry
	project  string
}

// projectPath is the OCI distribution specification's rule for a repository's name.
var projectPath = regexp.MustCompile(`^(/[a-z0-9]+((\.|_|__|-+)[a-z0-9]+)*)*$`)

// ParseTarget reads HOST[:PORT][/PROJECT], which may begin with https:// or http://.
func ParseTarget(text string) (Target, error) {
	invalid := func(why string) (Target, error) {
		return Target{}, report.Failf(report.Invalid, "--to %s", why).Fixf("name a registry and a project, as in harbor.example.com/rke2")
	}
	if strings.Contains(text, "@") {
		return Target{}, report.Failf(report.Invalid, "--to must hold no user or password").Fixf("store them with `docker login`")
	}
	if !strings.Contains(text, "://") {
		text = "https://" + text
	}
	u, err := url.Parse(strings.TrimRight(text, "/"))
	switch {
	case err != nil || u.Scheme != "https" && u.Scheme != "http" || u.RawQuery != "" || u.Fragment != "":
		return invalid("is not a registry's address")
	case !strings.ContainsAny(u.Host, ".:") && u.Host != "localhost": // Docker would take it for a user on Docker Hub
		return invalid("must begin with a host name that has a dot or a port")
	case !projectPath.MatchString(u.Path):
		return invalid("has a path that is not lower-case letters and digits, joined by . _ - or /")
	}
	var options []name.Option
	if u.Scheme == "http" {
		options = append(options, name.Insecure)
	}
	registry, err := name.NewRegistry(u.Host, options...)
	if err != nil {
		return invalid("is not a registry's address")
	}
	return Target{u.Scheme, registry, strings.TrimPrefix(u.Path, "/")}, nil
}

func (t Target) String() string { return path.Join(t.Host(), t.project) }

// Host is the registry's name and port.
func (t Target) Host() string { return hostOf(t.registry) }

// tagFor is where an image goes.
func (t Target) tagFor(source name.Tag) name.Tag {
	return t.registry.Repo(t.project, source.RepositoryStr()).Tag(source.TagStr())
}

// Registries returns the settings that send a node's pulls of the copies to t.
func (t Target) Registries(copies []Copy, caFile string) *config.Registries {
	mirror := config.Mirror{Endpoint: []string{t.scheme + "://" + t.Host()}}
	if t.project != "" {
		mirror.Rewrite = map[string]string{"^(.+)$": t.project + "/$1"}
	}
	registries := &config.Registries{Mirrors: map[string]config.Mirror{}}
	for _, c := range copies {
		registries.Mirrors[c.registry] = mirror
	}
	if caFile != "" {
		registries.Configs = map[string]config.RegistryConfig{t.Host(): {TLS: config.RegistryTLS{CAFile: caFile}}}
	}
	return registries
}

// secure undoes the library's fall-back to plain HTTP for private addresses,
// which would send the password in the clear.
func (t Target) secure(next http.RoundTripper) http.RoundTripper {
	return roundTripper(func(request *http.Request) (*http.Response, error) {
		if t.scheme == "https" || request.URL.Host != t.registry.RegistryStr() {
			request = request.Clone(request.Context())
			request.URL.Scheme = "https"
		}
		return next.RoundTrip(request)
	})
}

type roundTripper func(*http.Request) (*http.Response, error)

func (r roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return r(request) }

// hostOf names a registry as containerd does.
func hostOf(registry name.Registry) string {
	if registry.Name() == name.DefaultRegistry {
		return dockerHub
	}
	return registry.Name()
}

func familiar(image name.Tag) string {
	return hostOf(image.Registry) + "/" + image.RepositoryStr() + ":" + image.TagStr()
}

// fault is why a registry did not deliver.
type fault int

const (
	unreachable fault = iota
	absent
	denied
	untrusted
	notTLS
)

func faultOf(err error) fault {
	if reply, ok := errors.AsType[*transport.Error](err); ok {
		switch reply.StatusCode {
		case http.StatusNotFound:
			return absent
		case http.StatusUnauthorized, http.StatusForbidden:
			return denied
		}
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok || errors.Is(err, errCertificates) {
		return untrusted
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok || errors.Is(err, http.ErrSchemeMismatch) {
		return notTLS
	}
	return unreachable
}

// advice is for the user of a [Mirror].
func advice(err error, registry name.Registry) string {
	if errors.Is(err, errDockerConfig) {
		return "mend config.json in $DOCKER_CONFIG or ~/.docker"
	}
	return map[fault]string{
		unreachable: "check the registry's address and health, then run again: what has arrived is not sent twice",
		absent:      "check the name, and that the project exists",
		denied:      "run `docker login " + hostOf(registry) + "` (put a name with $ in single quotes), and check that the project exists and admits this account",
		untrusted:   "name the registry's CA with --ca-file",
		notTLS:      "for a registry without TLS, begin --to with http://",
	}[faultOf(err)]
}
