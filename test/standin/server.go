package main

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

// server is the part of a node that only servers have.
type server struct {
	*node
	cluster                 clusterConfig
	password, agentPassword string
	joined                  *supervisorClient // the server that this one joins, on its first start
	admin                   *api
	serving                 *tls.Config
	plane                   controlPlane
	ready                   atomic.Bool
}

// controlPlane is the datastore and the API behind a supervisor.
type controlPlane interface {
	// start returns the API, which need not be ready yet.
	start() http.Handler
	// startControllers is called once the API is ready.
	startControllers()
	// members answers /db/info.
	members() ([]member, error)
}

// startServer returns once the API is ready, with the client for this node's own agent.
func (n *node) startServer() *supervisorClient {
	s := &server{node: n, cluster: n.clusterConfig()}
	s.bootstrap()
	if n.config.is("cluster-reset") {
		s.restoreSnapshot()
	}
	s.issueCertificates()
	s.plane = &miniPlane{server: s}
	if hasRealControlPlane() {
		s.plane = &realPlane{s}
	}
	s.serve()
	for s.admin.do(http.MethodGet, "/readyz", nil, nil) != nil {
		infof("Waiting for API server to become available")
		time.Sleep(retryPause)
	}
	infof("Kube API server is now running")
	s.plane.startControllers()
	s.ready.Store(true)

	url := fmt.Sprint("https://127.0.0.1:", s.cluster.SupervisorPort)
	return must(n.validate(url, "node", text(n.data("server/agent-token"))))
}

// serve opens the ports at once, while the API behind them is still starting.
// RKE2's supervisor has a port of its own; that of K3s stands in front of the API.
func (s *server) serve() {
	var started atomic.Pointer[http.Handler]
	var api http.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if handler := started.Load(); handler != nil {
			(*handler).ServeHTTP(w, r)
		} else {
			refuse(w, http.StatusServiceUnavailable, "ServiceUnavailable", "starting")
		}
	})
	if s.isRKE2() {
		serve(listen(":9345"), s.serving, s.supervisor(http.NotFoundHandler()))
	} else {
		serve(listen("127.0.0.1:6444"), s.serving, api)
		api = s.supervisor(api)
	}
	hosts := []string{""}
	if hasRealControlPlane() {
		hosts = []string{"127.0.0.1", s.ip} // leaving privateAddress to kube-apiserver
	}
	for _, host := range hosts {
		serve(listen(host+":6443"), s.serving, api)
	}
	started.Store(new(s.plane.start()))
}

func (s *server) versionInfo() object {
	return object{"major": "1", "minor": strings.Split(string(s.version), ".")[1], "gitVersion": s.version}
}

func (s *server) pair(name string) keyPair { return keyPair(s.data("server/tls/" + name)) }

// usesEtcd is false for K3s on SQLite or on an external datastore.
func (s *server) usesEtcd() bool {
	return s.config.get("datastore-endpoint") == "" &&
		(s.cluster.ClusterInit || s.cluster.JoinURL != "" || exists(s.data(etcdLog)))
}

// authorities are the CAs that all servers share. So is service.key.
var authorities = []string{"server-ca", "client-ca", "request-header-ca", "etcd/server-ca", "etcd/peer-ca"}

// bootstrap settles the cluster's passwords and CAs: kept, fetched from another server, or new.
func (s *server) bootstrap() {
	kept := text(s.data("server/token"))
	value := cmp.Or(s.secret("token"), kept)
	if value == "" && s.cluster.JoinURL != "" {
		fatalf("starting kubernetes: preparing server: token is required to join a cluster")
	}
	given, err := parseToken(cmp.Or(value, randomHex(32)))
	if err != nil || bootstrapToken.MatchString(given.password) {
		fatalf("starting kubernetes: preparing server: failed to normalize server token; " +
			"must be in format K10<CA-HASH>::<USERNAME>:<PASSWORD> or <PASSWORD>")
	}
	if kept != "" && must(parseToken(kept)).password != given.password {
		fatalf("starting kubernetes: preparing server: bootstrap data already found and encrypted with different token")
	}
	if s.cluster.JoinURL != "" && !exists(s.data(etcdLog)) {
		if err := s.fetchBootstrap(value); err != nil {
			fatalf("starting kubernetes: preparing server: failed to bootstrap cluster data: %v", err)
		}
	}
	for _, name := range authorities {
		s.pair(name).ensureCA(fmt.Sprintf("%s-%s@%d", s.program, filepath.Base(name), time.Now().Unix()))
	}
	if !exists(s.pair("service").key()) {
		s.pair("service").newKey()
	}
	hash := caHash(s.pair("server-ca").pem())
	if given.caHash != "" && given.caHash != hash {
		fatalf("token CA hash does not match the Cluster CA certificate hash: %s != %s", given.caHash, hash)
	}

	s.password = given.password
	s.agentPassword = cmp.Or(must(parseToken(s.secret("agent-token"))).password, s.password)
	write(s.data("server/token"), fmt.Appendf(nil, "K10%s::server:%s\n", hash, s.password), 0o600)
	link(s.data("server/token"), s.data("server/node-token"))
	if s.agentPassword == s.password {
		link(s.data("server/token"), s.data("server/agent-token"))
	} else {
		write(s.data("server/agent-token"), fmt.Appendf(nil, "K10%s::node:%s\n", hash, s.agentPassword), 0o600)
	}
	check(os.MkdirAll(s.data("server/manifests"), 0o700))
}

func (s *server) fetchBootstrap(token string) (err error) {
	if s.joined, err = s.validate(s.cluster.JoinURL, "server", token); err != nil {
		return fmt.Errorf("failed to check if bootstrap data has been initialized: failed to validate token: %w", err)
	}
	var theirs clusterConfig
	if err := s.joined.get("config", &theirs); hasStatus(err, http.StatusUnauthorized) {
		return errors.New("failed to validate server configuration: not authorized")
	} else if err != nil {
		return fmt.Errorf("failed to validate server configuration: %w", err)
	}
	if flags := s.cluster.mismatches(theirs.criticalConfig); flags != nil {
		for _, flag := range slices.Compact(flags) {
			warnf("critical configuration mismatched: %s", flag)
		}
		return errors.New("failed to validate server configuration: critical configuration value mismatch between servers")
	}
	var files map[string][]byte
	if err := s.joined.get("server-bootstrap", &files); err != nil {
		return err
	}
	for name, content := range files {
		write(s.data("server/tls/"+name), content, 0o600)
	}
	return nil
}

func (s *server) bootstrapFiles() map[string][]byte {
	files := map[string][]byte{"service.key": must(os.ReadFile(s.pair("service").key()))}
	for _, name := range authorities {
		files[name+".crt"], files[name+".key"] = s.pair(name).pem(), must(os.ReadFile(s.pair(name).key()))
	}
	return files
}

func (s *server) issueCertificates() {
	serverCA, clientCA := s.pair("server-ca"), s.pair("client-ca")
	hosts := slices.Concat(s.cluster.SANs, []string{privateAddress, "kubernetes", "kubernetes.default", "kubernetes.default.svc"})
	s.serving = &tls.Config{
		Certificates: []tls.Certificate{
			serverCA.issue(s.pair("serving-kube-apiserver"), withHosts(certificate("kube-apiserver"), hosts...)).load(),
		},
		ClientAuth: tls.VerifyClientCertIfGiven,
		ClientCAs:  clientCA.pool(),
	}
	supervisor := clientCA.issue(s.pair("client-supervisor"), certificate("system:"+s.program+"-supervisor", "system:masters"))
	s.admin = newAPI(s.apiURL(), serverCA, supervisor)

	admin := clientCA.issue(s.pair("client-admin"), certificate("system:admin", "system:masters"))
	mode, err := strconv.ParseUint(cmp.Or(s.config.get("write-kubeconfig-mode"), "600"), 8, 32)
	if err != nil {
		errorf("Failed to set kubeconfig mode: %v", err)
		mode = 0o600
	}
	write(cmp.Or(s.config.get("write-kubeconfig"), s.etc(s.program+".yaml")),
		kubeconfig(s.apiURL(), serverCA, admin, embedded), os.FileMode(mode))
}
