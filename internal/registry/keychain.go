package registry

import (
	"errors"
	"fmt"
	"sync"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"

	"github.com/rkeboot/rkeboot/internal/report"
)

var errDockerConfig = errors.New("read Docker's credentials")

// keychain reads Docker's credentials once a registry, and has them redacted.
type keychain struct {
	out *report.Output

	mu     sync.Mutex
	logins map[string]authn.Authenticator
}

func newKeychain(out *report.Output) *keychain {
	return &keychain{out: out, logins: map[string]authn.Authenticator{}}
}

func (k *keychain) Resolve(resource authn.Resource) (authn.Authenticator, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if login, ok := k.logins[resource.RegistryStr()]; ok {
		return login, nil
	}
	login, err := authn.DefaultKeychain.Resolve(resource)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errDockerConfig, err)
	}
	secrets, err := login.Authorization()
	if err != nil {
		return nil, err
	}
	k.out.Learn(report.Secret(secrets.Password), report.Secret(secrets.Auth), report.Secret(secrets.IdentityToken), report.Secret(secrets.RegistryToken))
	k.logins[resource.RegistryStr()] = login
	return login, nil
}

func (k *keychain) used(registry name.Registry) bool {
	login, err := k.Resolve(registry)
	return err == nil && login != authn.Anonymous
}
