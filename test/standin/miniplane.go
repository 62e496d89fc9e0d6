package main

import (
	"fmt"
	"hash/fnv"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
)

// member is an etcd member as /db/info shows it.
type member struct {
	ID         uint64   `json:"ID"`
	Name       string   `json:"name"`
	PeerURLs   []string `json:"peerURLs"`
	ClientURLs []string `json:"clientURLs"`
	IsLearner  bool     `json:"isLearner,omitempty"`
}

type memberList struct {
	Members []member `json:"members"`
}

// miniPlane is the control plane where no real one is at hand. The first server keeps Nodes
// and Secrets in a file, later ones pass requests on to it, and etcd is no more than its ports.
type miniPlane struct{ *server }

func (p *miniPlane) start() http.Handler {
	if p.usesEtcd() {
		if p.joined != nil {
			p.requireEtcdPorts()
		}
		p.etcdName()
		write(p.data(etcdLog+"/0.wal"), nil, 0o600)
		occupy(listen(":2379"))
		occupy(listen(":2380"))
		serve(listen("127.0.0.1:2381"), nil, constant([]byte(`{"health":"true","reason":""}`)))
	} else {
		p.openSQLite()
	}

	var backend http.Handler = newStore(p.data("server/db/standin.json"), p.versionInfo())
	if p.cluster.JoinURL != "" {
		first := &url.URL{Scheme: "https", Host: net.JoinHostPort(must(url.Parse(p.cluster.JoinURL)).Hostname(), "6443")}
		backend = &httputil.ReverseProxy{
			Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(first) }, Transport: p.admin.client.Transport, FlushInterval: -1,
		}
	}
	return p.authorize(backend)
}

func (*miniPlane) startControllers() {}

// authorize gives each user of a node what Kubernetes does: since 1.32 a kubelet sees only its own Node.
func (p *miniPlane) authorize(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		user, groups := identify(r)
		name, isNode := strings.CutPrefix(user, "system:node:")
		switch path := r.URL.Path; {
		case user == "":
			refuse(w, http.StatusUnauthorized, "Unauthorized", "Unauthorized")
		case slices.Contains(groups, "system:masters"),
			!strings.HasPrefix(path, "/api"),
			!isNode && strings.HasPrefix(path, nodesPath) && (r.Method == http.MethodGet || user != "system:kube-proxy"),
			isNode && strings.TrimSuffix(path, "/status") == nodesPath+"/"+name,
			isNode && path == nodesPath && (r.Method == http.MethodPost || selectedName(r) == name):
			next.ServeHTTP(w, r)
		default:
			refuse(w, http.StatusForbidden, "Forbidden", fmt.Sprintf("%s is forbidden: User %q cannot use it", path, user))
		}
	}
}

func (p *miniPlane) members() ([]member, error) {
	var nodes list[nodeObject]
	err := p.admin.do(http.MethodGet, nodesPath, nil, &nodes)
	members := []member{memberAt(p.etcdName(), p.ip)}
	for _, node := range nodes.Items {
		annotations, prefix := node.Metadata.Annotations, "etcd."+p.program+".cattle.io/"
		if name := annotations[prefix+"node-name"]; name != "" && node.Metadata.Name != p.name {
			members = append(members, memberAt(name, annotations[prefix+"node-address"]))
		}
	}
	return members, err
}

func memberAt(name, ip string) member {
	id := fnv.New64()
	must(id.Write([]byte(name)))
	return member{
		ID: id.Sum64(), Name: name,
		PeerURLs: []string{"https://" + net.JoinHostPort(ip, "2380")}, ClientURLs: []string{"https://" + net.JoinHostPort(ip, "2379")},
	}
}
