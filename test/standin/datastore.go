package main

import (
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"
)

// etcdLog is the directory that marks a member of etcd.
const etcdLog = "server/db/etcd/member/wal"

// etcdName returns this server's member name. As upstream, one on another datastore has a name too.
func (s *server) etcdName() string {
	path := s.data("server/db/etcd/name")
	if !exists(path) {
		write(path, []byte(s.name+"-"+randomHex(8)), 0o600)
	}
	return text(path)
}

// requireEtcdPorts stops a joining server that cannot reach a member, or whose name is taken.
// It returns that member's client URL.
func (s *server) requireEtcdPorts() string {
	var cluster memberList
	retry("info", "Waiting to retrieve etcd cluster member list: %v", func() error { return s.joined.get("/db/info", &cluster) })
	for _, m := range cluster.Members {
		if m.nodeName() == s.name {
			fatalf("etcd cluster join failed: duplicate node name found, please use a unique name for this node")
		}
	}
	first := cluster.Members[slices.IndexFunc(cluster.Members, func(m member) bool { return !m.IsLearner })]
	for _, address := range append(first.ClientURLs, first.PeerURLs...) {
		conn, err := net.DialTimeout("tcp", must(url.Parse(address)).Host, 3*time.Second)
		if err != nil {
			fatalf("etcd cluster join failed: context deadline exceeded")
		}
		check(conn.Close())
	}
	return first.ClientURLs[0]
}

func (m member) nodeName() string { return m.Name[:max(strings.LastIndex(m.Name, "-"), 0)] }

// openSQLite gives K3s its database, open and with this start's row still in the write-ahead log,
// so that a copy of state.db alone is as incomplete as it would be upstream. The API does not use it.
func (s *server) openSQLite() {
	s.etcdName()
	if s.config.get("datastore-endpoint") != "" {
		return
	}
	check(os.MkdirAll(s.data("server/db"), 0o700))
	sqlite := exec.Command("sqlite3", s.data("server/db/state.db"))
	input := must(sqlite.StdinPipe()) // sqlite3 ends when this process does
	check(sqlite.Start())
	must(fmt.Fprintf(input, `PRAGMA journal_mode=WAL;
CREATE TABLE IF NOT EXISTS kine (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT, value BLOB);
INSERT INTO kine (name, value) VALUES ('/standin/started', '%s');
`, s.version))
	go func() { fatalf("sqlite3 ended: %v", sqlite.Wait()) }()
}
