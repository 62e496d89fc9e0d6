package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/rkeboot/rkeboot/test/standin/wire"
)

// saveSnapshot is `etcd-snapshot save`, which needs the running server.
func (n *node) saveSnapshot() {
	s := &server{node: n}
	port := map[string]string{"rke2": "9345", "k3s": "6443"}[n.program]
	supervisor, err := n.validate("https://127.0.0.1:"+port, "server", text(n.data("server/token")))
	if err != nil {
		fatalf("see server log for details: %v", err)
	}
	check(supervisor.get("config", &s.cluster))
	if !s.usesEtcd() {
		fatalf("see server log for details: etcd datastore disabled")
	}
	if slices.ContainsFunc(n.scripts(), func(script wire.Script) bool { return script.Then == wire.RefuseSnapshot }) {
		fatalf("see server log for details: Internal error occurred: etcd-snapshot error")
	}
	name := fmt.Sprintf("%s-%s-%d",
		cmp.Or(n.config.get("name"), n.config.get("etcd-snapshot-name"), "on-demand"), s.cluster.ServerNodeName, time.Now().Unix())
	dir := cmp.Or(n.config.get("dir"), n.config.get("etcd-snapshot-dir"), n.data("server/db/snapshots"))
	check(os.MkdirAll(dir, 0o700))
	if hasRealControlPlane() {
		check(s.etcdctl(s.etcdClientURL(), nil, "snapshot", "save", filepath.Join(dir, name)))
	} else {
		write(filepath.Join(dir, name), []byte(text(n.data("server/db/standin.json"))), 0o600)
	}
	infof("Snapshot %s saved.", name)
}

// restoreSnapshot is `server --cluster-reset --cluster-reset-restore-path`, which leaves a cluster of one.
func (s *server) restoreSnapshot() {
	dir, own := s.data("server/db/etcd"), memberAt(s.etcdName(), s.ip)
	check(os.Rename(dir, fmt.Sprintf("%s-old-%d", dir, time.Now().Unix())))
	check(s.etcdctl(s.etcdClientURL(), nil, "snapshot", "restore", s.config.get("cluster-reset-restore-path"), "--data-dir="+dir,
		"--name="+own.Name, "--initial-cluster="+own.Name+"="+own.PeerURLs[0], "--initial-advertise-peer-urls="+own.PeerURLs[0]))
	write(dir+"/name", []byte(own.Name), 0o600)
	infof("Managed etcd cluster membership has been reset, restart without --cluster-reset flag now. " +
		"Backup and delete ${datadir}/server/db on each peer etcd server and rejoin the nodes")
	os.Exit(0)
}
