package distro

import "slices"

// Form is what one value of a key looks like.
type Form string

// The forms of upstream's values.
const (
	Text      Form = "text"
	Bool      Form = "boolean"
	Number    Form = "number"
	Port      Form = "port"
	PortRange Form = "port range"
	Duration  Form = "duration"
	FileMode  Form = "file mode"
	Path      Form = "path"
	IP        Form = "IP address"
	CIDR      Form = "address range"
	DNSName   Form = "DNS name"
	Host      Form = "name or address"
	Registry  Form = "registry"
	JoinURL   Form = "join URL"
	JoinToken Form = "token"
	Label     Form = "label"
	Taint     Form = "taint"
	Argument  Form = "flag[=value]"
	Variable  Form = "NAME=value"
	Mount     Form = "mount"
	Resource  Form = "resource"
	Image     Form = "image"
)

// Trait is what else there is to know about a key. Traits combine.
type Trait uint

// The traits.
const (
	Repeats   Trait = 1 << iota // takes a list
	Splits                      // takes a list, and a comma separates items too
	Secret                      // never printed
	Private                     // may hold a secret, so diffs show only its name
	MustMatch                   // a joining server must agree with the cluster
	Frozen                      // cannot change once the node has run
)

// Scope is the set of distributions and roles that take a key.
type Scope uint

const (
	rke2Server Scope = 1 << iota
	rke2Agent
	k3sServer
	k3sAgent

	rke2Nodes = rke2Server | rke2Agent
	k3sNodes  = k3sServer | k3sAgent
	servers   = rke2Server | k3sServer
	agents    = rke2Agent | k3sAgent
	nodes     = servers | agents
)

// Has reports whether the scope holds d in that role. A nil distribution or an
// empty role stands for either.
func (s Scope) Has(d *Distro, role Role) bool {
	byDistro := map[*Distro]Scope{nil: nodes, RKE2: rke2Nodes, K3s: k3sNodes}
	byRole := map[Role]Scope{"": nodes, Server: servers, Agent: agents}
	return s&byDistro[d]&byRole[role] != 0
}

// Choice is one value of an enumeration.
type Choice struct {
	Value       string
	First, Last int // the Kubernetes minors that have it; 0 is open
}

// In reports whether release v has the choice. An unknown release has all.
func (c Choice) In(v Version) bool {
	return v.IsZero() || v.Minor >= c.First && (c.Last == 0 || v.Minor <= c.Last)
}

// OneOf makes an enumeration that no release has changed.
func OneOf(values ...string) []Choice {
	choices := make([]Choice, len(values))
	for i, value := range values {
		choices[i].Value = value
	}
	return choices
}

// Key is one key of upstream's config.yaml, and the flag of the same name.
type Key struct {
	Name    string
	Scope   Scope
	Form    Form
	Traits  Trait
	Choices []Choice
	Short   string // the flag's one-letter alias
	Env     string // its variable, after RKE2_ or K3S_

	fallback string             // upstream's default
	byDistro map[*Distro]string // the default where the two differ
}

// Is reports whether the key has any of the traits.
func (k Key) Is(traits Trait) bool { return k.Traits&traits != 0 }

// IsList reports whether the key takes several values.
func (k Key) IsList() bool { return k.Is(Repeats | Splits) }

// Default is upstream's value for a key that is not set. It is recorded for
// the keys that get compared, and is "" for the others.
func (k Key) Default(d *Distro) string {
	if value, ok := k.byDistro[d]; ok {
		return value
	}
	return k.fallback
}

// KeyNamed looks a key up in [Keys].
func KeyNamed(name string) (Key, bool) {
	i := slices.IndexFunc(Keys, func(k Key) bool { return k.Name == name })
	if i < 0 {
		return Key{}, false
	}
	return Keys[i], true
}
