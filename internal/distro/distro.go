// Package distro holds RKE2 and K3s as data: names, assets, paths, versions
// and tokens. Whatever differs between the two belongs here.
package distro

import (
	"net/url"
	"path"
	"strings"
)

// Role is what a node does in its cluster.
type Role string

// The roles.
const (
	Server Role = "server"
	Agent  Role = "agent"
)

// Roles lists both roles.
var Roles = []Role{Server, Agent}

// APIPort is the Kubernetes API's default port.
const APIPort = 6443

// NodePasswordFile holds the secret that ties a node to its name.
const NodePasswordFile = "/etc/rancher/node/password"

// Distro is one distribution. There are two, so pointers compare.
type Distro struct {
	Name  string // as in paths, programs and the file
	Title string // as in prose
	Repo  string // on GitHub

	SupervisorPort int // where nodes join
	Units          map[Role]string

	// Tarball says that the program asset is an archive of the install prefix,
	// units included. Otherwise it is the bare program, and the installer
	// writes the rest.
	Tarball bool
	// Aliases are the names under which the program also runs.
	Aliases []string
	// FallbackPrefix replaces [DefaultPrefix] where that will not do.
	FallbackPrefix string
	// RPM is the package that marks an install as the package manager's.
	RPM string
	// DefaultCNI is the network plugin when the configuration names none.
	DefaultCNI string
	// CNIDirs are the plugins' directories outside the data directory.
	CNIDirs []string

	revisionTag   string
	programAssets map[string]string // by architecture
}

// The distributions.
var (
	RKE2 = &Distro{
		Name:           "rke2",
		Title:          "RKE2",
		Repo:           "rancher/rke2",
		SupervisorPort: 9345,
		Units:          map[Role]string{Server: "rke2-server.service", Agent: "rke2-agent.service"},
		Tarball:        true,
		FallbackPrefix: "/opt/rke2",
		RPM:            "rke2-common",
		DefaultCNI:     "canal",
		CNIDirs:        []string{"/etc/cni", "/opt/cni/bin"},
		revisionTag:    "rke2r",
		programAssets:  map[string]string{"amd64": "rke2.linux-amd64.tar.gz", "arm64": "rke2.linux-arm64.tar.gz"},
	}
	K3s = &Distro{
		Name:           "k3s",
		Title:          "K3s",
		Repo:           "k3s-io/k3s",
		SupervisorPort: APIPort,
		Units:          map[Role]string{Server: "k3s.service", Agent: "k3s-agent.service"},
		Aliases:        []string{"kubectl", "crictl", "ctr"},
		FallbackPrefix: "/opt",
		DefaultCNI:     "flannel",
		revisionTag:    "k3s",
		programAssets:  map[string]string{"amd64": "k3s", "arm64": "k3s-arm64"},
	}
	All = []*Distro{RKE2, K3s}
)

// Named returns the distribution of that name, or nil.
func Named(name string) *Distro {
	for _, d := range All {
		if d.Name == name {
			return d
		}
	}
	return nil
}

func (d *Distro) String() string { return d.Title }

// ProgramAsset names the release file that holds the program; "" for an
// architecture that has none.
func (d *Distro) ProgramAsset(arch string) string { return d.programAssets[arch] }

// SumsAsset names the release file that holds the digests of all others.
func SumsAsset(arch string) string { return "sha256sum-" + arch + ".txt" }

// ReleasesURL is upstream's source of releases, in the VERSION/ASSET layout.
func (d *Distro) ReleasesURL() string { return "https://github.com/" + d.Repo + "/releases/download" }

// ChannelsURL is upstream's channel server.
func (d *Distro) ChannelsURL() string { return "https://update." + d.Name + ".io/v1-release/channels" }

// AssetURL is where a source in the VERSION/ASSET layout keeps an asset.
func AssetURL(source string, v Version, asset string) string {
	return strings.TrimSuffix(source, "/") + "/" + url.QueryEscape(v.String()) + "/" + asset
}

// ConfigDir is where upstream reads its configuration.
func (d *Distro) ConfigDir() string { return "/etc/rancher/" + d.Name }

// ConfigFile is upstream's main configuration file.
func (d *Distro) ConfigFile() string { return path.Join(d.ConfigDir(), "config.yaml") }

// RegistriesFile is upstream's default registry configuration.
func (d *Distro) RegistriesFile() string { return path.Join(d.ConfigDir(), "registries.yaml") }

// AdminKubeconfig is where a server writes its administrator's credential.
func (d *Distro) AdminKubeconfig() string { return path.Join(d.ConfigDir(), d.Name+".yaml") }

// DefaultDataDir is the data directory when data-dir is not set.
func (d *Distro) DefaultDataDir() string { return "/var/lib/rancher/" + d.Name }
