package distro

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
