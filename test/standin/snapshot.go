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
	write(filepath.Join(dir, name), []byte(text(n.data("server/db/standin.json"))), 0o600)
	infof("Snapshot %s saved.", name)
}
