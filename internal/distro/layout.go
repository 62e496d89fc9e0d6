package distro

import (
	"path"
	"strings"
)

// Where programs and units go.
const (
	DefaultPrefix = "/usr/local"
	RPMPrefix     = "/usr"
	AdminUnitDir  = "/etc/systemd/system"
)

// Layout is one node's installation: it knows the path of every part.
type Layout struct {
	Distro  *Distro
	Role    Role // empty in an image that is not yet a node
	Prefix  string
	DataDir string
}

// Bin is the path of a program under the prefix.
func (l Layout) Bin(name string) string { return path.Join(l.Prefix, "bin", name) }

// Program is the path of rke2 or k3s.
func (l Layout) Program() string { return l.Bin(l.Distro.Name) }

// Unit is the systemd unit's name, with its suffix.
func (l Layout) Unit() string { return l.Distro.Units[l.Role] }

// Service is the unit's name without its suffix, systemd's %N.
func (l Layout) Service() string { return strings.TrimSuffix(l.Unit(), ".service") }

// UnitDir is where the unit file is installed. systemd does not search other
// prefixes, so their units move to the administrator's directory.
func (l Layout) UnitDir() string {
	if l.Distro.Tarball && (l.Prefix == DefaultPrefix || l.Prefix == RPMPrefix) {
		return path.Join(l.Prefix, "lib/systemd/system")
	}
	return AdminUnitDir
}

// UnitFile is the path of the unit.
func (l Layout) UnitFile() string { return path.Join(l.UnitDir(), l.Unit()) }

// DropInDir holds the unit's overrides.
func (l Layout) DropInDir() string { return path.Join(AdminUnitDir, l.Unit()+".d") }

// Data is the path of an entry in the data directory.
func (l Layout) Data(name string) string { return path.Join(l.DataDir, name) }

// ImagesDir holds the image archives that each start imports.
func (l Layout) ImagesDir() string { return l.Data("agent/images") }

// ManifestsDir is a server's auto-deploy directory.
func (l Layout) ManifestsDir() string { return l.Data("server/manifests") }

// ContainerdDir holds containerd's templates and drop-ins.
func (l Layout) ContainerdDir() string { return l.Data("agent/etc/containerd") }

// KubeletKubeconfig is the node's own credential. It exists once the node has joined.
func (l Layout) KubeletKubeconfig() string { return l.Data("agent/kubelet.kubeconfig") }

// KubeletLog is where RKE2 keeps the kubelet's output; K3s logs it to the journal.
func (l Layout) KubeletLog() string { return l.Data("agent/logs/kubelet.log") }

// ContainerdLog is containerd's output.
func (l Layout) ContainerdLog() string { return l.Data("agent/containerd/containerd.log") }

// ServerToken holds the cluster's token. It exists once a server has its datastore.
func (l Layout) ServerToken() string { return l.Data("server/token") }

// AgentToken holds the token for agents, which is the server's unless agent-token is set.
func (l Layout) AgentToken() string { return l.Data("server/agent-token") }

// EnvFile is the environment file that upstream's units read and its upgrades leave alone.
func (l Layout) EnvFile() string { return "/etc/default/" + l.Service() }

// Kubeconfig is the strongest credential that the node has of its own.
func (l Layout) Kubeconfig() string {
	if l.Role == Server {
		return l.Distro.AdminKubeconfig()
	}
	return l.KubeletKubeconfig()
}

// ProxyKubeconfig is kube-proxy's credential, which every node has, and which may list Nodes.
func (l Layout) ProxyKubeconfig() string { return l.Data("agent/kubeproxy.kubeconfig") }

// EtcdDir exists on a server that is a member of etcd. The directories above
// it exist on any server.
func (l Layout) EtcdDir() string { return l.Data("server/db/etcd/member/wal") }

// SQLiteFile is the datastore of a K3s server that has no other.
func (l Layout) SQLiteFile() string { return l.Data("server/db/state.db") }

// SnapshotsDir is where a server keeps snapshots unless etcd-snapshot-dir is set.
func (l Layout) SnapshotsDir() string { return l.Data("server/db/snapshots") }
