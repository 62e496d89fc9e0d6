package main

import (
	"bytes"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
)

// privateAddress is where components listen that upstream would not show on this port.
const privateAddress = "127.0.0.2"

// realPlane is etcd, kube-apiserver and kube-controller-manager as this server's children.
// The stand-in holds port 6443 and passes requests on, so that /version can name its own release.
type realPlane struct{ *server }

const auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
- {level: None, users: ["system:apiserver", "system:kube-controller-manager"]}
- {level: Metadata, resources: [{resources: [secrets]}]}
- {level: RequestResponse, verbs: [create, update, patch, delete]}
- {level: Metadata}
`

func (p *realPlane) start() http.Handler {
	if !p.usesEtcd() {
		p.openSQLite()
	}
	p.startEtcd()

	serving, serviceKey, etcdClient := p.pair("serving-kube-apiserver"), p.pair("service").key(), p.pair("etcd/client")
	write(p.data("server/audit-policy.yaml"), []byte(auditPolicy), 0o600)
	p.children.keep(p.data("server/logs"), "kube-apiserver",
		"--bind-address="+privateAddress, "--secure-port=6443", "--advertise-address="+p.ip,
		"--tls-cert-file="+serving.crt(), "--tls-private-key-file="+serving.key(),
		"--etcd-servers="+p.etcdClientURL(), "--etcd-cafile="+p.pair("etcd/server-ca").crt(),
		"--etcd-certfile="+etcdClient.crt(), "--etcd-keyfile="+etcdClient.key(),
		"--anonymous-auth=false", "--enable-bootstrap-token-auth", "--client-ca-file="+p.pair("client-ca").crt(),
		"--requestheader-client-ca-file="+p.pair("request-header-ca").crt(),
		"--requestheader-username-headers=X-Remote-User", "--requestheader-group-headers=X-Remote-Group",
		"--authorization-mode=Node,RBAC", "--enable-admission-plugins=NodeRestriction", "--disable-admission-plugins=ServiceAccount",
		"--service-account-issuer=https://kubernetes.default.svc", "--service-account-key-file="+serviceKey,
		"--service-account-signing-key-file="+serviceKey, "--service-cluster-ip-range="+p.cluster.ServiceIPRange.String(),
		"--audit-policy-file="+p.data("server/audit-policy.yaml"), "--audit-log-path="+p.data("server/logs/audit.log"),
		"--enable-priority-and-fairness=false", "--profiling=false")
	return p.frontProxy()
}

func (p *realPlane) frontProxy() http.Handler {
	proxyClient := p.pair("request-header-ca").issue(p.pair("client-auth-proxy"), certificate("system:auth-proxy"))
	transport := newTransport(clientTLS(p.pair("server-ca"), proxyClient))
	transport.ForceAttemptHTTP2 = true
	return &httputil.ReverseProxy{
		Transport: transport, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(&url.URL{Scheme: "https", Host: privateAddress + ":6443"})
			user, groups := identify(r.In)
			r.Out.Header.Set("X-Remote-User", user)
			r.Out.Header["X-Remote-Group"] = groups
		},
		ModifyResponse: func(r *http.Response) error {
			if r.StatusCode != http.StatusOK || strings.Trim(r.Request.URL.Path, "/") != "version" {
				return nil
			}
			defer r.Body.Close()
			r.Body = io.NopCloser(bytes.NewReader(encode(p.versionInfo())))
			r.Header.Del("Content-Length")
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) {
			refuse(w, http.StatusServiceUnavailable, "ServiceUnavailable", "apiserver not ready")
		},
	}
}

func (p *realPlane) startControllers() {
	retry("info", "Waiting to apply role bindings: %v", p.bindControllerRole)

	manager := p.pair("client-ca").issue(p.pair("client-controller"), certificate("system:kube-controller-manager", "system:masters"))
	path := p.data("server/cred/controller.kubeconfig")
	write(path, kubeconfig("https://"+privateAddress+":6443", p.pair("server-ca"), manager, byPath), 0o600)
	p.children.keep(p.data("server/logs"), "kube-controller-manager", "--kubeconfig="+path, "--secure-port=0",
		"--controllers=deployment,replicaset,daemonset,statefulset,disruption,nodelifecycle,podgc,namespace",
		"--leader-elect-lease-duration=8s", "--leader-elect-renew-deadline=6s", "--leader-elect-retry-period=1s")
	go p.schedule()
	if p.usesEtcd() {
		go p.removeDepartedMembers()
	}
}

// bindControllerRole lets the controller credential that every node holds read and label Nodes.
func (p *realPlane) bindControllerRole() error {
	const rbac = "/apis/rbac.authorization.k8s.io/v1/"
	name := "system:" + p.program + "-controller"
	rule := object{"apiGroups": []string{""}, "resources": []string{"nodes"}, "verbs": strings.Fields("get list watch patch update")}
	if err := p.admin.ensure(rbac+"clusterroles", object{"metadata": object{"name": name}, "rules": []object{rule}}); err != nil {
		return err
	}
	return p.admin.ensure(rbac+"clusterrolebindings", object{
		"metadata": object{"name": name},
		"roleRef":  object{"kind": "ClusterRole", "name": name},
		"subjects": []object{{"kind": "User", "name": name}},
	})
}
