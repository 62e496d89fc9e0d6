package config

import (
	"encoding/base64"
	"slices"
	"strings"

	yaml11 "go.yaml.in/yaml/v2"

	"github.com/rkeboot/rkeboot/internal/report"
)

// Registries is the content of registries.yaml. Its methods accept nil.
type Registries struct {
	Mirrors map[string]Mirror         `yaml:"mirrors,omitempty" keys:"registry host" doc:"Where each registry's pulls go"`
	Configs map[string]RegistryConfig `yaml:"configs,omitempty" keys:"registry host" doc:"How to talk to each endpoint's host"`
	Auths   map[string]RegistryAuth   `yaml:"auths,omitempty" doc:"Upstream's older form of configs"`
}

// Mirror sends one registry's pulls elsewhere.
type Mirror struct {
	Endpoint []string          `yaml:"endpoint,omitempty" form:"endpoint" doc:"Tried in order, before the registry itself"`
	Rewrite  map[string]string `yaml:"rewrite,omitempty" keys:"regular expression" form:"content" doc:"Repository path to its replacement"`
}

// RegistryConfig is how to talk to one endpoint's host.
type RegistryConfig struct {
	Auth RegistryAuth `yaml:"auth,omitempty"`
	TLS  RegistryTLS  `yaml:"tls,omitempty"`
}

// RegistryAuth is a registry's credential.
type RegistryAuth struct {
	Username      string        `yaml:"username,omitempty" doc:"User or robot account"`
	Password      report.Secret `yaml:"password,omitempty" doc:"Its password"`
	Auth          report.Secret `yaml:"auth,omitempty" form:"base64 login" doc:"Both in one, as in Docker's config.json"`
	IdentityToken report.Secret `yaml:"identity_token,omitempty" doc:"OAuth refresh token"`
}

// RegistryTLS names a registry's certificates.
type RegistryTLS struct {
	CAFile             string `yaml:"ca_file,omitempty" form:"path" doc:"The registry's CA"`
	CertFile           string `yaml:"cert_file,omitempty" form:"path" doc:"Client certificate"`
	KeyFile            string `yaml:"key_file,omitempty" form:"path" doc:"Its key"`
	InsecureSkipVerify bool   `yaml:"insecure_skip_verify,omitempty" doc:"Accept any certificate"`
}

// ParseRegistries reads a registries.yaml as upstream does: unknown keys vanish.
func ParseRegistries(data []byte) (*Registries, error) {
	var registries Registries
	if err := yaml11.Unmarshal(data, &registries); err != nil {
		return nil, unquoted(err)
	}
	return &registries, nil
}

// YAML returns r as a registries.yaml. Equal meanings give equal bytes.
func (r *Registries) YAML() []byte {
	if r == nil {
		return nil
	}
	return Encode(r)
}

// Secrets returns the credentials.
func (r *Registries) Secrets() []report.Secret {
	if r == nil {
		return nil
	}
	var secrets []report.Secret
	for _, mirror := range r.Mirrors {
		secrets = append(secrets, urlSecrets(mirror.Endpoint...)...)
	}
	for _, config := range r.Configs {
		secrets = append(secrets, config.Auth.secrets()...)
	}
	for _, auth := range r.Auths {
		secrets = append(secrets, auth.secrets()...)
	}
	return secrets
}

func (a RegistryAuth) secrets() []report.Secret {
	login, _ := base64.StdEncoding.DecodeString(string(a.Auth))
	_, password, _ := strings.Cut(string(login), ":")
	all := []report.Secret{a.Password, a.Auth, a.IdentityToken, report.Secret(password)}
	return slices.DeleteFunc(all, func(secret report.Secret) bool { return secret == "" })
}

// Files returns the certificates and keys that r names, sorted.
func (r *Registries) Files() []string {
	if r == nil {
		return nil
	}
	var files []string
	for _, config := range r.Configs {
		files = append(files, config.TLS.CAFile, config.TLS.CertFile, config.TLS.KeyFile)
	}
	slices.Sort(files)
	return slices.DeleteFunc(slices.Compact(files), func(file string) bool { return file == "" })
}
