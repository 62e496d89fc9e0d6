package checks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/rkeboot/rkeboot/internal/cluster"
	"github.com/rkeboot/rkeboot/internal/config"
	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/report"
)

// reach dials all addresses at once, and returns each one's error.
func (s *Subject) reach(ctx context.Context, addresses []string) []error {
	errs := make([]error, len(addresses))
	var group sync.WaitGroup
	for i, address := range addresses {
		group.Go(func() {
			var conn net.Conn
			if conn, errs[i] = s.dial(ctx, address); errs[i] == nil {
				_ = conn.Close()
			}
		})
	}
	group.Wait()
	return errs
}

func joinAPI(ctx context.Context, s *Subject) report.Finding {
	addresses, err := s.join.supervisor.APIServers(ctx, s.join.agentToken)
	if len(addresses) == 0 {
		if s.isServer() { // it may be the first to bring one, to a cluster of etcd nodes
			return passf("the cluster has no API server yet")
		}
		return notReady(s.join.server.Host, "API servers", cmp.Or(err, errors.New("it lists none")))
	}
	errs := s.reach(ctx, addresses)
	if i := slices.Index(errs, nil); i >= 0 {
		return passf("%s", addresses[i])
	}
	_, port, _ := net.SplitHostPort(addresses[0])
	return report.Foundf(awaited, "cannot connect to the Kubernetes API at %s: %s", addresses[0], reason(errs[0])).
		Fixf("have the servers' firewall or security group admit TCP %s, and see that this is an address that nodes can reach", port)
}

func joinSettings(_ context.Context, s *Subject) report.Finding {
	const fix = "start from `rkeboot join-config --role server` on a server"
	d := s.Layout().Distro
	own, theirs := s.withDefaults(), s.join.settings
	var differences []string
	for _, key := range distro.Keys {
		if !key.Is(distro.MustMatch) || !key.Scope.Has(d, distro.Server) || !theirs.Has(key.Name) || s.overruled(key) {
			continue
		}
		if key.Form == distro.Bool {
			own[key.Name] = []string{strconv.FormatBool(own.Bool(key.Name))}
		}
		if !config.Same(key.Name, own, theirs) {
			differences = append(differences, fmt.Sprintf("%s is %s here and %s there",
				key.Name, strings.Join(own.List(key.Name), ","), strings.Join(theirs.List(key.Name), ",")))
		}
	}
	if len(differences) > 0 {
		return failf("this server differs from the cluster: %s", strings.Join(differences, "; ")).Fixf(fix)
	}
	// Upstream asks for a match here too, but lets the server join.
	serviceLB := s.enabled("enable-servicelb") || s.needs().ServiceLB && !slices.Contains(s.settings("disable"), "servicelb")
	if theirs.Has(cluster.ServiceLBOff) && theirs.Bool(cluster.ServiceLBOff) == serviceLB {
		return warnf("this server and the cluster disagree on whether ServiceLB runs").Fixf(fix)
	}
	return passf("they agree")
}

// overruled reports whether upstream may set a key itself, whatever the file says.
func (s *Subject) overruled(key distro.Key) bool {
	switch key.Name {
	case "secrets-encryption":
		return key.Default(s.Layout().Distro) == "true"
	case "disable-cloud-controller": // for which providers depends on the release
		return s.setting("cloud-provider-name")+s.setting("cloud-provider-config") != ""
	}
	return false
}

func joinEtcd(ctx context.Context, s *Subject) report.Finding {
	peers, err := s.join.supervisor.EtcdPeers(ctx, s.join.token)
	if answeredForGood(err) {
		return failf("%s has no etcd to join", s.join.server.Host).Fixf("set `cluster-init: true` on that server, or give both the same datastore-endpoint")
	} else if err != nil {
		return notReady(s.join.server.Host, "etcd", err)
	}
	name := s.After.NodeName(s.Host.Hostname)
	isNew := s.mode != watching && !s.Unit().Running() && !s.Host.Root.Exists(s.Layout().Data("server/db/etcd/name"))
	var addresses []string
	for _, peer := range peers {
		// A member's name is its node's with a random suffix.
		if i := strings.LastIndex(peer.Name, "-"); isNew && i > 0 && peer.Name[:i] == name && !s.enabled("with-node-id") {
			return failf("etcd already has a member for the node %s", name).
				Fixf("set a node-name of its own, or if this host replaces that server, run `kubectl delete node %s`", name)
		}
		for _, text := range slices.Concat(peer.ClientURLs, peer.PeerURLs) {
			if address, err := url.Parse(text); err == nil && peer.Name != "" && !peer.IsLearner {
				addresses = append(addresses, address.Host)
			}
		}
	}
	return judgeEtcdPorts(addresses, s.reach(ctx, addresses))
}

func judgeEtcdPorts(addresses []string, errs []error) report.Finding {
	open := map[string]bool{}
	for i, address := range addresses {
		_, port, _ := net.SplitHostPort(address)
		open[port] = open[port] || errs[i] == nil
	}
	finding := passf("%s", strings.Join(addresses, ", "))
	for i, address := range addresses {
		_, port, _ := net.SplitHostPort(address)
		if errs[i] == nil {
			continue
		}
		finding = warnf("cannot connect to etcd at %s: %s", address, reason(errs[i])).Fixf("if that server is gone, delete its Node: etcd admits no member while one is down")
		if !open[port] {
			if finding.Status = settling; errors.Is(errs[i], syscall.ECONNREFUSED) { // no filter, only no etcd yet
				finding.Status = awaited
			}
			return finding.Fixf("have the servers' firewall or security group admit TCP 2379 and 2380")
		}
	}
	return finding
}

func agentToken(ctx context.Context, s *Subject) report.Finding {
	if s.join.token.User == "node" || s.mode == watching { // asking would put a failed login into the server's log
		return passf("it is for agents")
	}
	switch is, err := s.join.supervisor.IsServerToken(ctx, s.join.token); {
	case err != nil:
		return unknown(err)
	case is:
		return warnf("this agent holds the server token, which opens the cluster's CA keys to whoever reads its user-data").
			Fixf("set agent-token on the servers, and give agents that")
	}
	return passf("it is for agents")
}

func splitCluster(ctx context.Context, s *Subject) report.Finding {
	token, err := distro.ParseToken(s.After.Token())
	names := s.settings("tls-san")
	if err != nil {
		return passf("the file has no token, so the cluster is a new one")
	}
	answers := make([]bool, len(names))
	var group sync.WaitGroup
	for i, name := range names {
		group.Go(func() { answers[i] = s.answersTo(ctx, hostPort(name, s.supervisorPort()), token) })
	}
	group.Wait()
	if i := slices.Index(answers, true); i >= 0 {
		address := hostPort(names[i], s.supervisorPort())
		return failf("a cluster at %s already answers to this token, and a second one would split it", address).
			Fixf("set `server: https://%s` to join it", address)
	}
	if token.CAHash != "" && s.lacks(s.Layout().Data("server/tls/server-ca.crt")) {
		return failf("the token names the CA of a cluster that exists, and this server would found another with a new CA").
			Fixf("set `server` to join that cluster; a new one takes a plain password as its token")
	}
	return passf("no cluster answers at %s", cmp.Or(strings.Join(names, ", "), "a tls-san, for there is none"))
}

func (s *Subject) answersTo(ctx context.Context, address string, token distro.Token) bool {
	conn, err := s.dial(ctx, address)
	if err != nil {
		return false
	}
	greeting, err := cluster.Greet(ctx, conn, &url.URL{Host: address})
	if err != nil {
		return false
	}
	// As an agent: the running servers may not have this name in their tls-san.
	supervisor, err := greeting.Trust(ctx, s.Layout().Distro, distro.Agent, token)
	if err != nil {
		return false
	}
	defer supervisor.Close()
	is, _ := supervisor.IsServerToken(ctx, token)
	return is
}
