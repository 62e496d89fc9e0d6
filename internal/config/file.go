// Package config finds, unwraps, decodes and validates the rkeboot file, and
// reads and writes upstream's own configuration by its meaning.
package config

import (
	"time"

	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/report"
)

// Document is the text of an rkeboot file, out of whatever carried it.
type Document struct {
	Origin string `json:"origin"` // a path, a URL or a disk's label, for messages
	Text   string `json:"text"`
}

// File is a decoded document, with every default that needs no host applied.
type File struct {
	Document Document

	Distro      *distro.Distro // nil if neither distribution nor version names one
	Role        distro.Role    // empty if not given
	Version     distro.Version
	Channel     string
	HoldRunning bool
	Kubeconfig  string

	Artifact          Artifact
	Registries        *Registries       // nil leaves registries.yaml alone
	Manifests         map[string]string // file name to YAML text
	Files             map[string]string // absolute path to text
	Proxy             Proxy
	NvidiaRuntimePath bool
	PrepareHost       bool
	Preflight         Preflight
	Wait              Wait
	Upgrade           Upgrade
	Rancher           *Rancher

	// Settings are upstream's keys, those of extra-config among them.
	Settings Settings
}

// Settings is upstream's configuration by its meaning: each value of a key
// becomes one --key=value.
type Settings map[string][]string

// Artifact says where a release comes from and what of it is installed.
type Artifact struct {
	Source      []string
	SHA256      string
	Images      []string // image sets; nil is auto, and empty is none
	ExtraImages []ExtraImage
	CAFile      string
	ChannelURL  string
	Prefix      string
}

// ExtraImage is an image archive of the user's own.
type ExtraImage struct {
	Source string // a path or a URL
	SHA256 string
}

// Registries is the content of registries.yaml.
type Registries struct {
	Mirrors map[string]Mirror         `yaml:"mirrors,omitempty"`
	Configs map[string]RegistryConfig `yaml:"configs,omitempty"`
	Auths   map[string]RegistryAuth   `yaml:"auths,omitempty"`
}

// Mirror sends one registry's pulls elsewhere.
type Mirror struct {
	Endpoint []string          `yaml:"endpoint,omitempty"`
	Rewrite  map[string]string `yaml:"rewrite,omitempty"`
}

// RegistryConfig is how to talk to one endpoint's host.
type RegistryConfig struct {
	Auth RegistryAuth `yaml:"auth,omitempty"`
	TLS  RegistryTLS  `yaml:"tls,omitempty"`
}

// RegistryAuth is a registry's credential.
type RegistryAuth struct {
	Username      string        `yaml:"username,omitempty"`
	Password      report.Secret `yaml:"password,omitempty"`
	Auth          report.Secret `yaml:"auth,omitempty"`
	IdentityToken report.Secret `yaml:"identity_token,omitempty"`
}

// RegistryTLS names a registry's certificates.
type RegistryTLS struct {
	CAFile             string `yaml:"ca_file,omitempty"`
	CertFile           string `yaml:"cert_file,omitempty"`
	KeyFile            string `yaml:"key_file,omitempty"`
	InsecureSkipVerify bool   `yaml:"insecure_skip_verify,omitempty"`
}

// Proxy serves rkeboot's downloads and the unit.
type Proxy struct {
	HTTP    string
	HTTPS   string
	NoProxy []string
}

// Preflight tunes the checks.
type Preflight struct {
	Skip []string
}

// WaitFor is how far a run follows the node.
type WaitFor string

// What a run can wait for.
const (
	WaitNone   WaitFor = "none"
	WaitActive WaitFor = "active"
	WaitReady  WaitFor = "ready"
)

// Wait bounds the wait for the node.
type Wait struct {
	For     WaitFor
	Timeout time.Duration
}

// Upgrade tunes a version change on a joined node.
type Upgrade struct {
	InPlace            bool
	Snapshot           bool
	DeleteEmptyDirData bool
	DeleteUnownedPods  bool
	MaxUnavailable     int
	Timeout            time.Duration
}

// Rancher joins the machine to a custom cluster through Rancher.
type Rancher struct {
	URL         string
	Token       report.Secret
	TokenFile   string
	CAChecksum  string
	AgentSHA256 string
	Roles       []string
}
