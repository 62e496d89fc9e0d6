package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
)

// etcdClientURL is where this server's API finds its datastore. A K3s without etcd
// has one all the same, out of the way, since the real API server cannot use SQLite.
func (s *server) etcdClientURL() string {
	if s.usesEtcd() {
		return "https://127.0.0.1:2379"
	}
	return "https://" + privateAddress + ":2379"
}

func (s *server) etcdctl(endpoint string, answer any, args ...string) error {
	output, err := component("etcdctl", append([]string{
		"--endpoints=" + endpoint, "--write-out=json", "--dial-timeout=5s", "--cacert=" + s.pair("etcd/server-ca").crt(),
		"--cert=" + s.pair("etcd/client").crt(), "--key=" + s.pair("etcd/client").key(),
	}, args...)...).Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		_, cause, _ := strings.Cut(string(exit.Stderr), "Error: ")
		return fmt.Errorf("%s (%w)", strings.TrimSpace(cause), err)
	}
	if err != nil || answer == nil {
		return err
	}
	return json.Unmarshal(output, answer)
}

func (p *realPlane) members() ([]member, error) {
	var cluster memberList
	err := p.etcdctl(p.etcdClientURL(), &cluster, "member", "list")
	return cluster.Members, err
}

// startEtcd returns once this server's member votes and has a quorum.
func (p *realPlane) startEtcd() {
	serverCA, peerCA := p.pair("etcd/server-ca"), p.pair("etcd/peer-ca")
	serverCA.issue(p.pair("etcd/client"), certificate("etcd-client"))
	serving := serverCA.issue(p.pair("etcd/server-client"), withHosts(certificate("etcd-server"), p.ip, privateAddress))
	peer := peerCA.issue(p.pair("etcd/peer-server-client"), withHosts(certificate("etcd-peer"), p.ip, privateAddress))

	own, dir, health := memberAt("private", privateAddress), p.data("server/db/standin-etcd"), "http://"+privateAddress+":2381"
	clients := own.ClientURLs[0]
	if p.usesEtcd() {
		own, dir, health = memberAt(p.name+"-"+randomHex(8), p.ip), p.data("server/db/etcd"), "http://127.0.0.1:2381"
		clients = own.ClientURLs[0] + "," + p.etcdClientURL()
	}
	if kept := text(dir + "/name"); kept != "" {
		own.Name = kept
	}
	initial := []string{"--initial-cluster=" + own.Name + "=" + own.PeerURLs[0]}
	var promote func()
	if p.joined != nil {
		initial, promote = p.addLearner(own)
	}
	write(dir+"/name", []byte(own.Name), 0o600)
	check(os.Chmod(dir, 0o700))

	p.children.keep(p.data("server/logs"), "etcd", append(initial,
		"--name="+own.Name, "--data-dir="+dir, "--listen-metrics-urls="+health,
		"--listen-client-urls="+clients, "--advertise-client-urls="+own.ClientURLs[0],
		"--listen-peer-urls="+own.PeerURLs[0], "--initial-advertise-peer-urls="+own.PeerURLs[0],
		"--client-cert-auth", "--trusted-ca-file="+serverCA.crt(), "--cert-file="+serving.crt(), "--key-file="+serving.key(),
		"--peer-client-cert-auth", "--peer-trusted-ca-file="+peerCA.crt(), "--peer-cert-file="+peer.crt(), "--peer-key-file="+peer.key(),
		// The strict check would have each joining server wait five seconds for the one before.
		"--heartbeat-interval=200", "--election-timeout=2000", "--pre-vote", "--strict-reconfig-check=false")...)
	if promote != nil {
		promote()
	}
	retry("info", "Failed to test data store connection: %v", func() error {
		_, err := exchange(newClient(nil), must(http.NewRequest(http.MethodGet, health+"/health", nil)))
		return err
	})
	infof("ETCD server is now running")
}

// addLearner returns the flags with which to join, and the step that ends the join.
func (p *realPlane) addLearner(own member) (flags []string, promote func()) {
	voter := p.requireEtcdPorts()
	var added struct {
		Member  member
		Members []member
	}
	retry("info", "Waiting for other members to finish joining etcd cluster: %v", func() error {
		return p.etcdctl(voter, &added, "member", "add", own.Name, "--learner", "--peer-urls="+own.PeerURLs[0])
	})
	var initial []string
	for _, m := range added.Members {
		if m.ID == added.Member.ID {
			m.Name = own.Name
		}
		initial = append(initial, m.Name+"="+m.PeerURLs[0])
	}
	return []string{"--initial-cluster-state=existing", "--initial-cluster=" + strings.Join(initial, ",")}, func() {
		retry("info", "Waiting for learner to be promoted: %v", func() error {
			err := p.etcdctl(voter, nil, "member", "promote", fmt.Sprintf("%x", added.Member.ID))
			if err != nil && strings.HasPrefix(err.Error(), "etcdserver: can only promote a learner member (") {
				return nil // an attempt that timed out went through
			}
			return err
		})
	}
}

// removeDepartedMembers takes out of etcd each other server whose Node is deleted or asks for it.
func (p *realPlane) removeDepartedMembers() {
	prefix := "etcd." + p.program + ".cattle.io/"
	known := map[string]bool{}
	follow(p.admin, nodesPath+"?labelSelector="+etcdLabel, func(nodes []nodeObject) error {
		staying := map[string]bool{p.etcdName(): true}
		for _, node := range nodes {
			annotations := node.Metadata.Annotations
			name := annotations[prefix+"node-name"]
			switch {
			case name == "" || staying[name] || annotations[prefix+"removed-node-name"] != "":
			case annotations[prefix+"remove"] != "true":
				known[name], staying[name] = true, true
			default:
				if err := p.removeMember(name); err != nil {
					return err
				}
				done := object{prefix + "removed-node-name": name, prefix + "node-name": nil, prefix + "node-address": nil}
				return p.admin.do(http.MethodPatch, nodesPath+"/"+node.Metadata.Name, object{"metadata": object{"annotations": done}}, nil)
			}
		}
		for name := range known {
			if !staying[name] {
				if err := p.removeMember(name); err != nil {
					return err
				}
				delete(known, name)
			}
		}
		return nil
	})
}

func (p *realPlane) removeMember(name string) error {
	members, err := p.members()
	index := slices.IndexFunc(members, func(m member) bool { return m.Name == name })
	if index < 0 {
		return err
	}
	infof("Removing name=%s id=%d from etcd", name, members[index].ID)
	return p.etcdctl(p.etcdClientURL(), nil, "member", "remove", fmt.Sprintf("%x", members[index].ID))
}
