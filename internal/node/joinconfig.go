package node

import (
	"cmp"
	"context"
	"maps"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/rkeboot/rkeboot/internal/checks"
	"github.com/rkeboot/rkeboot/internal/config"
	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/facts"
	"github.com/rkeboot/rkeboot/internal/report"
)

// Credential is a file that holds a secret, printed because the user asked for it.
type Credential struct {
	File string `json:"file"`
}

// Text is the file.
func (c Credential) Text() string { return c.File }

// Verbatim implements [report.Verbatim].
func (Credential) Verbatim() {}

// Beside those that upstream compares, these settings go to a joining node
// because a cluster whose nodes differ in them works badly or not at all.
var (
	nodeKeys   = []string{"profile", "protect-kernel-defaults", "selinux", "cloud-provider-name", "disable-default-registry-endpoint"}
	serverKeys = []string{
		"tls-san", "cni", "disable", "disable-kube-proxy", "enable-servicelb", "ingress-controller", "system-default-registry",
		"service-node-port-range", "https-listen-port", "supervisor-port", "cloud-provider-config",
		"datastore-endpoint", "datastore-cafile", "datastore-certfile", "datastore-keyfile",
	}
)

// joinFile holds rkeboot's own keys of a file that joins this cluster.
type joinFile struct {
	Distribution string      `yaml:"distribution"`
	Role         distro.Role `yaml:"role"`
	Version      string      `yaml:"version,omitempty"`
	Artifact     struct {
		Source []string `yaml:"source,omitempty"`
		SHA256 string   `yaml:"sha256,omitempty"`
		CAFile string   `yaml:"ca-file,omitempty"`
	} `yaml:"artifact,omitempty"`
	Proxy struct {
		HTTP    string   `yaml:"http,omitempty"`
		HTTPS   string   `yaml:"https,omitempty"`
		NoProxy []string `yaml:"no-proxy,omitempty"`
	} `yaml:"proxy,omitempty"`
	Registries *config.Registries `yaml:"registries,omitempty"`
	Files      map[string]string  `yaml:"files,omitempty"`
}

// JoinConfig returns the file that joins another node to this server's cluster, at address if one is given.
func JoinConfig(ctx context.Context, out *report.Output, role distro.Role, address string) (Credential, error) {
	r := newRun(out, Options{})
	defer r.close()
	if err := r.do(ctx, r.readHost, r.adoptServer); err != nil {
		return Credential{}, err
	}
	setup := r.plan.After
	settings := r.sharedSettings(role)
	server, err := r.reachableAt(address, checks.SupervisorPort(setup))
	if err != nil {
		return Credential{}, err
	}
	token := r.host.Text(setup.Layout.ServerToken())
	switch agents := cmp.Or(r.host.Text(setup.Layout.AgentToken()), token); {
	case role == distro.Agent && agents == token:
		out.Warnf("this cluster has no agent-token, so the agent gets the server token, which opens the CA keys")
	case role == distro.Agent:
		token = agents
	case agents != token:
		parsed, _ := distro.ParseToken(report.Secret(agents)) // upstream wrote it
		settings["agent-token"] = []string{string(parsed.Password)}
	}
	settings["server"], settings["token"] = []string{server.String()}, []string{token}

	file := joinFile{Distribution: setup.Layout.Distro.Name, Role: role, Version: r.versionInUse(ctx).String(), Registries: setup.Registries}
	file.Artifact.Source, file.Artifact.SHA256, file.Artifact.CAFile = r.file.Artifact.Source, r.file.Artifact.SHA256, r.file.Artifact.CAFile
	file.Proxy.HTTP, file.Proxy.HTTPS, file.Proxy.NoProxy = r.file.Proxy.HTTP, r.file.Proxy.HTTPS, r.file.Proxy.NoProxy
	file.Files = r.filesNamedBy(settings, append(setup.Registries.Files(), file.Artifact.CAFile))
	return Credential{string(config.Encode(file)) + string(settings.YAML())}, nil
}

func (r *run) sharedSettings(role distro.Role) config.Settings {
	settings := maps.Clone(r.plan.After.Settings)
	maps.DeleteFunc(settings, func(name string, _ []string) bool {
		key, _ := distro.KeyNamed(name)
		ofServers := key.Is(distro.MustMatch) || slices.Contains(serverKeys, name)
		return !slices.Contains(nodeKeys, name) && (role != distro.Server || !ofServers)
	})
	return settings
}

// systemCAs belong to each machine's own packages, and all its users read them.
var systemCAs = regexp.MustCompile(`^/(etc/ssl/(certs/|ca-bundle)|etc/pki/(tls/certs|ca-trust/extracted)/|var/lib/ca-certificates/)`)

// filesNamedBy returns the certificates and the like without which the settings are of no use.
func (r *run) filesNamedBy(settings config.Settings, names []string) map[string]string {
	for name, values := range settings {
		if key, _ := distro.KeyNamed(name); key.Form == distro.Path {
			names = append(names, values...)
		}
	}
	files := map[string]string{}
	for _, name := range names {
		if file := r.host.Files.Read(name); file.Exists && !systemCAs.MatchString(name) {
			files[name] = string(file.Data)
		}
	}
	return files
}

// Kubeconfig returns this server's admin credential, pointed at an address that works elsewhere.
func Kubeconfig(ctx context.Context, out *report.Output, address string) (Credential, error) {
	r := newRun(out, Options{})
	defer r.close()
	if err := r.do(ctx, r.readHost, r.adoptServer); err != nil {
		return Credential{}, err
	}
	setup := r.plan.After
	server, err := r.reachableAt(address, checks.APIPort(setup))
	if err != nil {
		return Credential{}, err
	}
	kubeconfig, err := clientcmd.LoadFromFile(cmp.Or(setup.Settings.String("write-kubeconfig"), setup.Layout.Distro.AdminKubeconfig()))
	if err != nil {
		return Credential{}, report.Failf(report.NotUp, "this server has written no kubeconfig: %w", err).Fixf("see `rkeboot status`")
	}
	if host := server.Hostname(); address != "" && !slices.Contains(append(r.ownAddresses(), setup.Settings.List("tls-san")...), host) {
		out.Warnf("%s is not in tls-san, so the API's certificate may not cover it", host)
	}
	for _, cluster := range kubeconfig.Clusters {
		cluster.Server = server.String()
	}
	data, err := clientcmd.Write(*kubeconfig)
	return Credential{string(data)}, err
}

func (r *run) adoptServer(ctx context.Context) error {
	if err := r.adoptNode(ctx); err != nil {
		return err
	}
	if r.plan.Layout().Role != distro.Server {
		return report.Failf(report.Invalid, "this node is an agent, which holds none of the cluster's credentials").Fixf("run it on a server")
	} else if !r.plan.Before.HasServed() {
		return report.Failf(report.NotUp, "this server has not come up yet").Fixf("see `rkeboot status`")
	}
	return nil
}

// ownAddresses lists this server's, the one that others most likely reach first.
func (r *run) ownAddresses() []string {
	settings := r.plan.After.Settings
	network, _ := facts.ReadNetwork() // the settings may do without it
	uplink, _ := network.Uplink()
	return slices.Concat(settings.List("advertise-address"), settings.List("node-external-ip"), settings.List("node-ip"), []string{uplink.Address()})
}

// reachableAt returns the URL of the given HOST[:PORT], or else of this server's
// own address: a tls-san may name a balancer that does not exist yet.
func (r *run) reachableAt(address string, port int) (*url.URL, error) {
	address = strings.TrimPrefix(cmp.Or(address, cmp.Or(r.ownAddresses()...)), "https://")
	if net.ParseIP(address) != nil {
		address = net.JoinHostPort(address, strconv.Itoa(port))
	}
	parsed, err := url.Parse("https://" + address)
	if err != nil || parsed.Hostname() == "" || strings.Trim(parsed.Path, "/") != "" {
		return nil, report.Failf(report.Invalid, "%q is no address for this server", address).Fixf("give --address HOST or HOST:PORT")
	}
	return &url.URL{Scheme: "https", Host: net.JoinHostPort(parsed.Hostname(), cmp.Or(parsed.Port(), strconv.Itoa(port)))}, nil
}
