package facts

import (
	"cmp"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"k8s.io/client-go/util/cert"

	"github.com/rkeboot/rkeboot/internal/cluster"
	"github.com/rkeboot/rkeboot/internal/config"
	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/report"
	"github.com/rkeboot/rkeboot/internal/svc"
)

// Setup is a node's effective configuration: all that its unit would start with.
type Setup struct {
	Files      Files
	Layout     distro.Layout
	Settings   config.Settings
	Layers     []Layer // where Settings come from, the weakest first
	Registries *config.Registries

	UnitFiles []string // the unit and its drop-ins
	Service   svc.Service
	Env       svc.Environment
}

// Layer is one source of settings.
type Layer struct {
	Kind     LayerKind
	Path     string
	Settings config.Settings
	Err      error // upstream could not read it either
}

// LayerKind is the form in which a layer holds its settings.
type LayerKind int

// The kinds, in upstream's order of precedence.
const (
	Variables LayerKind = iota
	MainFile
	DropIn
	Arguments
)

// Setup reads the configuration of a layout, and fills in its data directory.
func (f Files) Setup(layout distro.Layout) Setup {
	s := Setup{Files: f, Layout: layout, Settings: config.Settings{}, Env: svc.Environment{}}
	s.readUnit()

	d := layout.Distro
	s.add(Layer{Kind: Variables, Path: "the environment of " + layout.Unit(), Settings: config.SettingsFromEnv(d, s.Env)})
	s.addFile(MainFile, d.ConfigFile())
	for _, name := range f.List(d.ConfigFile()+".d", ".yaml", ".yml") {
		s.addFile(DropIn, name)
	}
	if args := s.Service.Args(s.Env); len(args) > 2 { // after the program and the role
		s.add(Layer{Kind: Arguments, Path: s.Service.CommandFile, Settings: config.SettingsFromArgs(args[2:])})
	}

	s.Layout.DataDir = path.Join("/", cmp.Or(s.Settings.String("data-dir"), d.DefaultDataDir()))
	s.Registries = f.registries(s.RegistriesFile()).Registries
	return s
}

func (s *Setup) addFile(kind LayerKind, name string) {
	settings, err := config.ParseSettings(s.Files.Read(name).Data)
	s.add(Layer{Kind: kind, Path: name, Settings: settings, Err: err})
}

func (s *Setup) add(layer Layer) {
	s.Layers = append(s.Layers, layer)
	s.Settings = s.Settings.Overlay(layer.Settings)
}

// Layer returns the first layer of a kind.
func (s Setup) Layer(kind LayerKind) Layer {
	for _, layer := range s.Layers {
		if layer.Kind == kind {
			return layer
		}
	}
	return Layer{}
}

func (s *Setup) readUnit() {
	if s.Layout.Role == "" {
		return
	}
	var unit string
	dropIns := map[string]string{} // by base name, which sets their order
	for _, dir := range slices.Backward(svc.UnitDirs) {
		name := path.Join(dir, s.Layout.Unit())
		if s.Files.Read(name).Exists {
			unit = name
		}
		for _, dropIn := range s.Files.List(name+".d", ".conf") {
			dropIns[path.Base(dropIn)] = dropIn
		}
	}
	if unit != "" {
		s.UnitFiles = []string{unit}
	} else { // the release will bring one, which reads these
		s.Service.EnvFiles = []string{s.Layout.EnvFile(), "/etc/sysconfig/" + s.Layout.Service()}
	}
	for _, base := range slices.Sorted(maps.Keys(dropIns)) {
		s.UnitFiles = append(s.UnitFiles, dropIns[base])
	}

	for _, name := range s.UnitFiles {
		_ = s.Service.Read(s.Layout.Service(), name, s.Files.Read(name).Data) // systemd, too, skips what it cannot parse
	}
	maps.Copy(s.Env, s.Service.Environment)
	for _, name := range s.Service.EnvFiles {
		maps.Copy(s.Env, svc.ParseEnvironment(s.Files.Read(name).Data))
	}
}

// RegistriesFile is where the node reads its registry configuration.
func (s Setup) RegistriesFile() string {
	return cmp.Or(s.Settings.String("private-registry"), s.Layout.Distro.RegistriesFile())
}

// Token returns the join token as upstream finds it: token-file beats token.
func (s Setup) Token() report.Secret {
	if name := s.Settings.String("token-file"); name != "" {
		return s.secretIn(name)
	}
	return report.Secret(s.Settings.String("token"))
}

func (s Setup) secretIn(name string) report.Secret {
	return report.Secret(strings.TrimSpace(string(s.Files.Read(name).Data)))
}

var (
	secretVariable = regexp.MustCompile(`(?i)TOKEN$|SECRET|PASSWORD|_KEY$`)
	// bareLogin is in a proxy's address, which need have no scheme.
	bareLogin = regexp.MustCompile(`^(?:\w+://)?[^\s:/@]+:([^\s/]+)@`)
)

// Secrets lists every secret that the node's logs could repeat.
func (s Setup) Secrets() []report.Secret {
	secrets := s.Registries.Secrets()
	for _, layer := range s.Layers {
		secrets = append(secrets, layer.Settings.Secrets()...)
	}
	for name, value := range s.Env {
		if secretVariable.MatchString(name) {
			secrets = append(secrets, report.Secret(value))
		} else if login := bareLogin.FindStringSubmatch(value); login != nil {
			secrets = append(secrets, report.Secret(login[1]))
		}
	}
	for _, name := range slices.Concat(
		s.Settings["token-file"], s.Settings["agent-token-file"], s.Settings["vpn-auth-file"],
		[]string{s.Layout.ServerToken(), s.Layout.AgentToken(), distro.NodePasswordFile},
	) {
		secrets = append(secrets, s.secretIn(name))
	}
	return secrets
}

// Joined reports whether a cluster has accepted this node.
func (s Setup) Joined() bool {
	return s.Files.Stat(s.Layout.KubeletKubeconfig()).Exists || s.HasServed()
}

// HasServed reports whether the data directory is a server's.
func (s Setup) HasServed() bool { return s.Files.Stat(s.Layout.ServerToken()).Exists }

// NodeName is the name under which the node registers, before any with-node-id suffix.
func (s Setup) NodeName(hostname string) string {
	return strings.ToLower(cmp.Or(s.Settings.String("node-name"), hostname))
}

// RegisteredName is the name in the kubelet's certificate; "" before the first join.
func (s Setup) RegisteredName() string {
	certificates, err := cert.ParseCertsPEM(s.Files.Read(s.Layout.Data("agent/client-kubelet.crt")).Data)
	if err != nil {
		return ""
	}
	return strings.TrimPrefix(certificates[0].Subject.CommonName, cluster.NodeUserPrefix)
}

// ClusterName is what the cluster calls this node, also one without a kubelet.
func (s Setup) ClusterName(hostname string) string {
	return cmp.Or(s.RegisteredName(), s.NodeName(hostname))
}
