package registry

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/net/http/httpproxy"

	"github.com/rkeboot/rkeboot/internal/config"
	"github.com/rkeboot/rkeboot/internal/fetch"
)

const (
	// probeTimeout is for each endpoint, so that a silent one leaves time for the next.
	probeTimeout     = 4 * time.Second
	probeConnections = 8
)

// manifestTypes are what containerd accepts.
var manifestTypes = strings.Join([]string{
	string(types.DockerManifestSchema2), string(types.DockerManifestList), string(types.OCIManifestSchema1), string(types.OCIImageIndex), "*/*",
}, ", ")

// Node is how a node's containerd reaches registries.
type Node struct {
	Registries *config.Registries
	// NoDefaultEndpoint is upstream's disable-default-registry-endpoint.
	NoDefaultEndpoint bool
	// Private keeps the questions from Docker Hub and the other registries
	// that the node's settings do not name.
	Private bool
	// SystemRegistry is upstream's system-default-registry.
	SystemRegistry string
	Proxy          httpproxy.Config
	// ReadFile returns a certificate or key, or nil.
	ReadFile func(name string) []byte
}

// Miss is an image that no endpoint delivered.
type Miss struct {
	Image string
	// Cause is the first endpoint's answer.
	Cause string
	// Certain is false if an endpoint that may have the image did not answer.
	Certain bool
	Fix     string
}

// SystemImage returns the name under which the node pulls one of its release's images.
func (n Node) SystemImage(reference string) string {
	if image, err := name.NewTag(reference); err == nil && n.SystemRegistry != "" {
		return strings.TrimSuffix(n.SystemRegistry, "/") + "/" + image.RepositoryStr() + ":" + image.TagStr()
	}
	return reference
}

// CanAsk reports whether there is an endpoint to ask for the release's images.
func (n Node) CanAsk() bool { return len(n.endpoints(n.systemHost())) > 0 }

func (n Node) systemHost() string {
	host, _, _ := strings.Cut(cmp.Or(n.SystemRegistry, dockerHub), "/")
	return host
}

func (n Node) endpoints(host string) []endpoint {
	named := n.SystemRegistry != "" && host == n.systemHost()
	return slices.DeleteFunc(endpointsFor(n.Registries, host, n.NoDefaultEndpoint), func(e endpoint) bool { return e.origin && n.Private && !named })
}

// Missing asks for each image's manifest, without downloading it.
func (n Node) Missing(ctx context.Context, references []string) []Miss {
	p := prober{Node: n, transports: map[url.URL]*http.Transport{}}
	defer p.close()
	misses := make([]Miss, len(references))
	var asking sync.WaitGroup
	for i, reference := range references {
		asking.Go(func() { misses[i] = p.find(ctx, reference) })
	}
	asking.Wait()
	return slices.DeleteFunc(misses, func(miss Miss) bool { return miss.Cause == "" })
}

type prober struct {
	Node

	mu         sync.Mutex
	transports map[url.URL]*http.Transport
}

func (p *prober) close() {
	for _, t := range p.transports {
		t.CloseIdleConnections()
	}
}

func (p *prober) find(ctx context.Context, reference string) Miss {
	image, err := name.ParseReference(reference)
	if err != nil {
		return Miss{reference, err.Error(), true, "correct the image's name, or system-default-registry"}
	}
	miss := Miss{Image: reference}
	for i, e := range p.endpoints(hostOf(image.Context().Registry)) {
		repository := e.repository(image.Context().RepositoryStr())
		err := p.ask(ctx, e, repository, image)
		if err == nil {
			return Miss{}
		}
		fault := faultOf(err)
		if i == 0 { // the one that the user means
			miss.Cause, miss.Fix = e.explain(fault, repository+":"+image.Identifier(), err)
			miss.Certain = true
		}
		// Behind an air gap the fall-back to the registry itself never answers.
		miss.Certain = miss.Certain && (fault != unreachable || e.origin && i > 0)
	}
	return miss
}

var errCertificates = errors.New("its tls settings cannot be used")

func (e endpoint) explain(f fault, image string, err error) (cause, fix string) {
	host := e.base.Host
	settings := fmt.Sprintf("registries.configs.%q", host)
	switch {
	case f == absent:
		return fmt.Sprintf("%s has no %s", host, image), "copy this release's images there with `rkeboot mirror`, or correct the endpoint and its rewrite"
	case f == denied && e.config.Auth == config.RegistryAuth{}:
		return fmt.Sprintf("%s wants a login for %s, or has no such project", host, image), "set " + settings + ".auth; the key is the endpoint's host, with its port"
	case f == denied:
		return fmt.Sprintf("%s refuses the login for %s, or has no such project", host, image), "correct " + settings + ".auth"
	case f == untrusted:
		return fmt.Sprintf("%s: %v", host, err), "correct " + settings + ".tls; the key is the endpoint's host, with its port"
	case f == notTLS:
		return fmt.Sprintf("%s does not speak TLS", host), "list it as a mirror's endpoint that begins with http://"
	}
	return fmt.Sprintf("%s does not answer: %v", host, err), "check DNS, the route to the registry and the proxy settings"
}

// ask goes straight for the manifest and logs in only if challenged, as containerd does.
func (p *prober) ask(ctx context.Context, e endpoint, repository string, image name.Reference) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	direct, err := p.transport(e)
	if err != nil {
		return fmt.Errorf("%w: %w", errCertificates, err)
	}
	address := e.base.JoinPath(repository, "manifests", image.Identifier())
	if origin := hostOf(image.Context().Registry); !e.origin {
		address.RawQuery = url.Values{"ns": {origin}}.Encode() // a pull-through cache needs it
	}
	response, err := head(ctx, direct, address)
	if err == nil && response.StatusCode == http.StatusUnauthorized {
		var loggedIn http.RoundTripper
		if loggedIn, err = e.logIn(ctx, direct, response, repository); err == nil {
			response, err = head(ctx, loggedIn, address)
		}
	}
	if err != nil {
		return err
	}
	return transport.CheckError(response, http.StatusOK)
}

func head(ctx context.Context, through http.RoundTripper, address *url.URL) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodHead, address.String(), nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", manifestTypes)
	response, err := (&http.Client{Transport: through}).Do(request)
	if quoting, ok := errors.AsType[*url.Error](err); ok {
		return nil, quoting.Err
	}
	return response, response.Body.Close()
}

// logIn answers a challenge. The library would get its own from /v2/, which an
// endpoint with a path need not serve, so it is handed this one.
func (e endpoint) logIn(ctx context.Context, direct http.RoundTripper, challenge *http.Response, repository string) (http.RoundTripper, error) {
	registry, err := name.NewRegistry(e.base.Host)
	if err != nil {
		return nil, err
	}
	replay := roundTripper(func(request *http.Request) (*http.Response, error) {
		if request.URL.Path == "/v2/" {
			again := *challenge
			again.Body = http.NoBody
			return &again, nil
		}
		return direct.RoundTrip(request)
	})
	login := authn.Anonymous
	if auth := e.config.Auth; auth != (config.RegistryAuth{}) {
		login = authn.FromConfig(authn.AuthConfig{
			Username: auth.Username, Password: string(auth.Password), Auth: string(auth.Auth), IdentityToken: string(auth.IdentityToken),
		})
	}
	return transport.NewWithContext(ctx, registry, login, replay, []string{registry.Repo(repository).Scope(transport.PullScope)})
}

func (p *prober) transport(e endpoint) (*http.Transport, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if t := p.transports[e.base]; t != nil {
		return t, nil
	}
	settings := e.config.TLS
	var ca []byte
	if settings.CAFile != "" {
		if ca = p.ReadFile(settings.CAFile); len(ca) == 0 {
			return nil, fmt.Errorf("%s is missing or empty", settings.CAFile)
		}
	}
	client, err := fetch.New(fetch.Options{CA: ca})
	if err != nil {
		return nil, err
	}
	t, proxy := client.Transport, p.Proxy.ProxyFunc()
	t.Proxy = func(request *http.Request) (*url.URL, error) { return proxy(request.URL) } // never rkeboot's own
	t.MaxConnsPerHost = probeConnections
	t.TLSClientConfig.InsecureSkipVerify = settings.InsecureSkipVerify
	if settings.CertFile != "" {
		pair, err := tls.X509KeyPair(p.ReadFile(settings.CertFile), p.ReadFile(cmp.Or(settings.KeyFile, settings.CertFile)))
		if err != nil {
			return nil, err
		}
		t.TLSClientConfig.Certificates = []tls.Certificate{pair}
	}
	p.transports[e.base] = t
	return t, nil
}
