package main

import (
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
)

// supervisor serves the join endpoints, and leaves other paths to rest.
func (s *server) supervisor(rest http.Handler) http.Handler {
	mux := http.NewServeMux()
	prefix := "/v1-" + s.program + "/"
	forNodes := func(path string, handler http.HandlerFunc) {
		mux.Handle(prefix+path, s.allow(handler, "node", "server"))
	}

	mux.Handle("/ping", constant([]byte("pong")))
	mux.Handle("/cacerts", constant(s.pair("server-ca").pem()))
	forNodes("server-ca.crt", constant(s.pair("server-ca").pem()))
	forNodes("client-ca.crt", constant(s.pair("client-ca").pem()))
	forNodes("config", func(w http.ResponseWriter, _ *http.Request) { reply(w, http.StatusOK, s.cluster) })
	forNodes("readyz", s.whenReady(constant([]byte("ok"))))
	forNodes("apiservers", s.whenReady(s.apiServers))
	forNodes("serving-kubelet.crt", s.whenReady(s.kubeletCertificate("server-ca")))
	forNodes("client-kubelet.crt", s.whenReady(s.kubeletCertificate("client-ca")))
	for _, user := range []string{"kube-proxy", s.program + "-controller"} {
		forNodes("client-"+user+".crt", func(w http.ResponseWriter, r *http.Request) {
			s.signRequest(w, r, "client-ca", certificate("system:"+user))
		})
	}
	// Upstream's agents learn the CNI from the pods that are scheduled onto them.
	forNodes("standin-cni", func(w http.ResponseWriter, _ *http.Request) { reply(w, http.StatusOK, s.config.list("cni", "canal")) })

	mux.Handle(prefix+"server-bootstrap", s.allow(func(w http.ResponseWriter, _ *http.Request) {
		if !s.usesEtcd() {
			refuse(w, http.StatusBadRequest, "BadRequest", "etcd disabled")
			return
		}
		reply(w, http.StatusOK, s.bootstrapFiles())
	}, "server"))
	if s.usesEtcd() {
		mux.HandleFunc("/db/info", s.databaseInfo)
	}
	mux.Handle("/", rest)
	return mux
}

// allow lets these users pass. A kubelet's certificate counts as "node".
func (s *server) allow(handler http.HandlerFunc, users ...string) http.HandlerFunc {
	passwords := map[string]string{"node": s.agentPassword, "server": s.password}
	return func(w http.ResponseWriter, r *http.Request) {
		user, password, given := r.BasicAuth()
		if _, groups := identify(r); !given && slices.Contains(groups, "system:nodes") {
			user = "node"
		}
		switch {
		case given && (password == "" || password != passwords[user]), !given && r.Header.Get("Authorization") != "":
			refuse(w, http.StatusUnauthorized, "Unauthorized", "not authorized")
		case !slices.Contains(users, user):
			refuse(w, http.StatusForbidden, "Forbidden", "forbidden")
		default:
			handler(w, r)
		}
	}
}

// identify returns whom the client's certificate names.
func identify(r *http.Request) (user string, groups []string) {
	if len(r.TLS.VerifiedChains) == 0 {
		return "", nil
	}
	subject := r.TLS.VerifiedChains[0][0].Subject
	return subject.CommonName, subject.Organization
}

func (s *server) whenReady(handler http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if !s.ready.Load() {
			refuse(w, http.StatusServiceUnavailable, "ServiceUnavailable", "runtime core not ready")
			return
		}
		handler(w, r)
	}
}

func (s *server) databaseInfo(w http.ResponseWriter, r *http.Request) {
	info := func(w http.ResponseWriter, _ *http.Request) {
		members, err := s.plane.members()
		if err != nil {
			refuse(w, http.StatusInternalServerError, "InternalError", "failed to get etcd MemberList: "+err.Error())
			return
		}
		reply(w, http.StatusOK, memberList{members})
	}
	if host, _, _ := net.SplitHostPort(r.RemoteAddr); !net.ParseIP(host).IsLoopback() {
		info = s.allow(info, "server")
	}
	info(w, r)
}

func (s *server) apiServers(w http.ResponseWriter, _ *http.Request) {
	var nodes list[nodeObject]
	if err := s.admin.do(http.MethodGet, nodesPath, nil, &nodes); err != nil {
		refuse(w, http.StatusInternalServerError, "InternalError", err.Error())
		return
	}
	addresses := []string{}
	for _, node := range nodes.Items {
		if node.Metadata.Labels[controlPlaneLabel] != "" {
			addresses = append(addresses, net.JoinHostPort(node.Metadata.Annotations[s.program+".io/internal-ip"], "6443"))
		}
	}
	reply(w, http.StatusOK, addresses)
}

// kubeletCertificate registers the node's password, which is why nothing may probe it.
func (s *server) kubeletCertificate(authority string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		name, password := r.Header.Get(s.program+"-Node-Name"), r.Header.Get(s.program+"-Node-Password")
		if name == "" || password == "" {
			refuse(w, http.StatusBadRequest, "BadRequest", "node name or password not set")
			return
		}
		switch err := s.verifyNodePassword(name, password); {
		case errors.Is(err, errOtherPassword):
			refuse(w, http.StatusForbidden, "Forbidden", fmt.Sprintf("unable to verify password for node %s: %v", name, err))
		case err != nil:
			refuse(w, http.StatusInternalServerError, "InternalError", err.Error())
		default:
			s.signRequest(w, r, authority, withHosts(certificate("system:node:"+name, "system:nodes"), name))
		}
	}
}

var errOtherPassword = errors.New("hash does not match")

// verifyNodePassword keeps a name for its first password, for as long as the Node exists.
func (s *server) verifyNodePassword(name, password string) error {
	const secrets = "/api/v1/namespaces/kube-system/secrets"
	secretName := strings.ToLower(name) + ".node-password." + s.program
	hash := sha256.Sum256([]byte(password))
	var secret struct{ Data struct{ Hash []byte } }
	switch err := s.admin.do(http.MethodGet, secrets+"/"+secretName, nil, &secret); {
	case hasStatus(err, http.StatusNotFound):
	case err != nil, slices.Equal(secret.Data.Hash, hash[:]):
		return err
	case !hasStatus(s.admin.do(http.MethodGet, nodesPath+"/"+name, nil, nil), http.StatusNotFound):
		return errOtherPassword
	default:
		if err := s.admin.do(http.MethodDelete, secrets+"/"+secretName, nil, nil); err != nil {
			return err
		}
	}
	return s.admin.do(http.MethodPost, secrets, object{"metadata": object{"name": secretName}, "data": object{"hash": hash[:]}}, nil)
}

// signRequest takes only the key from the request: the route decides who the client is.
func (s *server) signRequest(w http.ResponseWriter, r *http.Request, authority string, leaf *x509.Certificate) {
	der, _ := io.ReadAll(r.Body)
	request, err := x509.ParseCertificateRequest(der)
	if err != nil {
		refuse(w, http.StatusBadRequest, "BadRequest", err.Error())
		return
	}
	constant(append(s.pair(authority).sign(leaf, request.PublicKey), s.pair(authority).pem()...))(w, r)
}
