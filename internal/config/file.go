// Package config finds, unwraps, decodes and validates the rkeboot file, and
// reads and writes upstream's own configuration by its meaning.
package config

import (
	"time"

	"gopkg.in/yaml.v3"

	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/report"
)

// Document is the text of an rkeboot file, out of whatever carried it. Two
// documents are the same if their Text is.
type Document struct {
	Origin string `json:"origin"` // a path, a URL or a disk's label, for messages
	Text   string `json:"text"`

	// A document inside a cloud-config is reported by its place there.
	offset position   // of a block of text
	inside string     // names a text whose lines are not the cloud-config's, as in base64
	tree   *yaml.Node // of a value, which Text only restates
}

// File is a decoded document, with every default that needs no host applied.
// The tags of its types drive the decoder, the schema and the reference: see [shapeOf].
type File struct {
	Document Document

	Distro      *distro.Distro `yaml:"distribution" oneof:"rke2,k3s" doc:"Default: the one that version names, else the installed or embedded one, else rke2"`
	Role        distro.Role    `yaml:"role" oneof:"server,agent" doc:"Default: the role that this node has run, else agent if server is set"`
	Version     distro.Version `yaml:"version" form:"release" doc:"Default: that of a local source or embedded payload, else the channel's, else the installed one, else stable"`
	Channel     string         `yaml:"channel" form:"channel" doc:"Where to look the version up, such as stable, latest or v1.35"`
	HoldRunning bool           `yaml:"hold-running" doc:"Stay on the version that runs"`
	Kubeconfig  string         `yaml:"kubeconfig" doc:"Path of a cluster credential for skew checks, drain and turns. Default: the node's own"`

	Artifact          Artifact          `yaml:"artifact"`
	Registries        *Registries       `yaml:"registries" doc:"The content of registries.yaml. Without this key that file is left alone"`
	Manifests         map[string]string `yaml:"manifests" keys:"manifest name" form:"content" doc:"File name to YAML text, for a server's auto-deploy directory"`
	Files             map[string]string `yaml:"files" keys:"file path" form:"content" doc:"Absolute path to text, written with mode 0600"`
	Proxy             Proxy             `yaml:"proxy"`
	NvidiaRuntimePath bool              `yaml:"nvidia-runtime-path" doc:"Put the host's NVIDIA runtime, if it has one, on the RKE2 unit's PATH"`
	PrepareHost       bool              `yaml:"prepare-host" default:"true" doc:"Set modules, sysctls, NetworkManager and fapolicyd rules, and what profile demands"`
	Preflight         Preflight         `yaml:"preflight"`
	Wait              Wait              `yaml:"wait"`
	Upgrade           Upgrade           `yaml:"upgrade"`
	Rancher           *Rancher          `yaml:"rancher" doc:"Join a custom cluster through Rancher"`

	// Settings are upstream's keys, those of extra-config among them.
	Settings Settings

	entries map[string]entry // where each key and item stands, by a path such as artifact.source[0]
}

// Artifact says where a release comes from and what of it is installed.
type Artifact struct {
	Source      []string     `yaml:"source" form:"path or URL" filled:"true" doc:"Directories, bundles or mirrors, tried in order. Once set, no public host is contacted"`
	SHA256      string       `yaml:"sha256" form:"sha256" doc:"Digest of sha256sum-ARCH.txt or of a bundle's manifest. Required for http://"`
	Images      []string     `yaml:"images" form:"image set" split:"true" doc:"auto (the default), none, or the image sets to install"` // nil is auto, and empty is none
	ExtraImages []ExtraImage `yaml:"extra-images" doc:"Image archives of your own"`
	CAFile      string       `yaml:"ca-file" doc:"Path of a private CA for downloads"`
	ChannelURL  string       `yaml:"channel-url" form:"URL" doc:"Channel server. Default: upstream's"`
	Prefix      string       `yaml:"prefix" form:"prefix" doc:"Install prefix. Default: upstream's rule"`
}

// ExtraImage is an image archive of the user's own.
type ExtraImage struct {
	Source string `yaml:"source" form:"path or URL" required:"true" doc:"The archive"`
	SHA256 string `yaml:"sha256" form:"sha256" required:"true" doc:"Its digest"`
}

// Proxy serves rkeboot's downloads and the unit.
type Proxy struct {
	HTTP    string   `yaml:"http" form:"proxy URL" doc:"Proxy for plain HTTP"`
	HTTPS   string   `yaml:"https" form:"proxy URL" doc:"Proxy for HTTPS"`
	NoProxy []string `yaml:"no-proxy" form:"word" split:"true" doc:"Names and ranges to reach directly. The cluster's own are added"`
}

// Preflight tunes the checks.
type Preflight struct {
	Skip []string `yaml:"skip" split:"true" doc:"Ids of checks to leave out"`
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
	For     WaitFor       `yaml:"for" oneof:"active,ready,none" default:"active" doc:"Wait for the unit (active), for the Node too (ready), or not at all"`
	Timeout time.Duration `yaml:"timeout" form:"timeout" default:"10m" doc:"When to give up"`
}

// Upgrade tunes a version change on a joined node.
type Upgrade struct {
	InPlace            bool          `yaml:"in-place" doc:"Restart without a turn or a drain"`
	Snapshot           bool          `yaml:"snapshot" default:"true" doc:"Save the datastore before a server changes"`
	DeleteEmptyDirData bool          `yaml:"delete-emptydir-data" doc:"Drain pods that hold emptyDir data"`
	DeleteUnownedPods  bool          `yaml:"delete-unowned-pods" doc:"Drain pods that no controller would replace"`
	MaxUnavailable     int           `yaml:"max-unavailable" form:"count" default:"1" doc:"Agents that upgrade at once"`
	Timeout            time.Duration `yaml:"timeout" form:"timeout" default:"30m" doc:"Longest time without progress anywhere in the fleet"`
}

// Rancher joins the machine to a custom cluster through Rancher.
type Rancher struct {
	URL         string        `yaml:"url" form:"https URL" required:"true" doc:"Rancher's server-url"`
	Token       report.Secret `yaml:"token" form:"word" doc:"The cluster's registration token"`
	TokenFile   string        `yaml:"token-file" form:"path" doc:"A file that holds it"`
	CAChecksum  string        `yaml:"ca-checksum" form:"sha256" doc:"Digest of Rancher's CA, as in the registration command"`
	AgentSHA256 string        `yaml:"agent-sha256" form:"sha256" doc:"Digest of the system agent's program"`
	Roles       []string      `yaml:"roles" oneof:"etcd,controlplane,control-plane,worker" split:"true" required:"true" doc:"What the machine does in the cluster"`
}

// position is a place in a document, counted from 1.
type position struct{ line, column int }
