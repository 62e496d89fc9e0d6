package checks

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rkeboot/rkeboot/internal/host"
	"github.com/rkeboot/rkeboot/internal/report"
)

// issue makes a certificate for the loopback address that can also sign others.
func issue(t *testing.T, name string, parent *tls.Certificate) tls.Certificate {
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(1, 0, 0),
		IsCA: true, BasicConstraintsValid: true, IPAddresses: []net.IP{net.ParseIP(loopback)},
	}
	if parent == nil {
		parent = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent.Leaf, key.Public(), parent.PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	leaf, _ := x509.ParseCertificate(der)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}
}

func pemOf(c tls.Certificate) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.Leaf.Raw}))
}

// supervisor is a server's join port. In its replies, SELF is its own address.
type supervisor struct {
	leaf    tls.Certificate
	replies map[string]string
	status  map[string]int
	skew    time.Duration

	sawToken atomic.Bool
}

func (s *supervisor) start(t *testing.T) string {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		reply, known := s.replies[r.URL.Path]
		if !known || r.Method != http.MethodGet {
			t.Errorf("%s %s may have side effects", r.Method, r.URL.Path)
		}
		credential := r.Header.Get("Authorization")
		if user, password, ok := r.BasicAuth(); ok {
			credential = user + ":" + password
		}
		s.sawToken.CompareAndSwap(false, credential != "")
		w.Header().Set("Date", time.Now().Add(s.skew).UTC().Format(http.TimeFormat))
		w.Header().Set("Location", "/v1-rke2/server-bootstrap")
		switch {
		case s.status[r.URL.Path] != 0:
			w.WriteHeader(s.status[r.URL.Path])
		case r.URL.Path != "/cacerts" && !slices.Contains([]string{"node:agents", "server:servers", "Bearer abcdef.0123456789abcdef"}, credential):
			w.WriteHeader(http.StatusUnauthorized)
		case credential == "server:servers" && r.URL.Path != "/db/info":
			w.WriteHeader(http.StatusForbidden)
		}
		fmt.Fprint(w, strings.ReplaceAll(reply, "SELF", r.Host))
	}))
	server.TLS, server.Config.ErrorLog = &tls.Config{Certificates: []tls.Certificate{s.leaf}}, log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	return server.URL
}

func TestJoin(t *testing.T) {
	root := issue(t, "root", nil)
	ca, other := issue(t, "rke2-server-ca@1", &root), issue(t, "k3s-server-ca@1", nil)
	full := func(hashed string) string { return "token: K10" + host.Digest([]byte(hashed)) + "::node:agents\n" }
	agent, peer := full(pemOf(ca)), firstServer+"token: servers\nagent-token: agents\n"
	replying := func(path, text string) func(*supervisor) { return func(s *supervisor) { s.replies[path] = text } }
	failing := func(path string, code int) func(*supervisor) { return func(s *supervisor) { s.status[path] = code } }
	chain := replying("/cacerts", pemOf(ca)+pemOf(root))
	closed := httptest.NewServer(nil)
	closed.Close()
	dead := strings.TrimPrefix(closed.URL, "http://")
	joined := tree{rke2Data + "agent/kubelet.kubeconfig": "", rke2Data + "agent/server-ca.crt": pemOf(other)}

	for _, c := range []struct {
		name   string
		scene  scene
		server func(*supervisor)
		id     string // the only step that does not pass
		status report.Status
		text   string
	}{
		{name: "agent", scene: scene{file: agent}},
		{name: "server", scene: scene{file: peer}},
		{name: "bootstrap token", scene: scene{file: "token: abcdef.0123456789abcdef\n"}},
		{name: "a chain, hashed by its root", scene: scene{file: full(string(root.Leaf.Raw))}, server: chain},
		{"a chain, hashed as a file", scene{file: full(pemOf(ca) + pemOf(root))}, chain, "join-ca", report.Fail, "CA hash"},
		{"the right CA before another's key", scene{file: agent}, func(s *supervisor) { s.leaf = other }, "join-certificate", report.Fail, "terminates TLS"},
		{"a web server", scene{file: agent}, replying("/cacerts", "<html>"), "join-tls", report.Fail, "not a supervisor"},
		{"a redirect", scene{file: agent}, failing("/cacerts", 302), "join-tls", report.Fail, "302"},
		{"a balancer with no member", scene{file: agent}, failing("/cacerts", 503), "join-tls", awaited, "503"},
		{"K3s", scene{file: agent}, replying("/cacerts", pemOf(other)), "join-tls", report.Fail, "distribution: k3s"},
		{"busy", scene{file: agent}, failing("/v1-rke2/config", 429), "join-token", awaited, "429"},
		{"an agent's token for a server", scene{file: firstServer + agent}, nil, "join-token", report.Fail, "as a server's"},
		{"no agent-token on a server", scene{file: firstServer + "token: servers\n"}, nil, "join-token", report.Fail, "same agent-token"},
		{"an agent an hour off", scene{file: agent}, func(s *supervisor) { s.skew = time.Hour }, "join-clock", report.Warn, "behind"},
		{"a server an hour off", scene{file: peer}, func(s *supervisor) { s.skew = -time.Hour }, "join-clock", settling, "ahead of"},
		{"the API's port", scene{file: agent}, replying("/v1-rke2/apiservers", `["`+dead+`"]`), "join-api", awaited, "security group"},
		{name: "one API server of two", scene: scene{file: agent}, server: replying("/v1-rke2/apiservers", `["`+dead+`", "SELF"]`)},
		{"ServiceLB", scene{file: peer + "enable-servicelb: true\n"}, nil, "join-settings", report.Warn, "ServiceLB"},
		{"no cloud controller", scene{file: peer + "disable-cloud-controller: true\n"}, nil, "join-settings", report.Fail, "is true here and false there"},
		{name: "which a provider may imply", scene: scene{file: peer + "cloud-provider-name: external\n"}, server: replying("/v1-rke2/config", `{"DisableCCM":true}`)},
		{"a member of this name", scene{file: peer + "node-name: first\n"}, nil, "join-etcd", report.Fail, "kubectl delete node first"},
		{name: "a member of a longer name", scene: scene{file: peer + "node-name: firs\n"}},
		{"etcd not up yet", scene{file: peer}, replying("/db/info", `{"members":[{"name":"a-1","peerURLs":["https://`+dead+`"]}]}`), "join-etcd", awaited, "2380"},
		{"the cluster's range", scene{file: agent, network: withRoute("10.42.3.0/24", "eth0")}, nil, "join-cidr", report.Fail, "10.42.3.0/24"},
		{"another cluster", scene{file: agent, files: joined}, nil, "join-cluster", report.Fail, "another cluster"},
		{name: "a renewed CA", scene: scene{file: "token: agents\n", files: joined.and(rke2Data+"agent/server-ca.crt", pemOf(root))}, server: chain},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := &supervisor{leaf: issue(t, "rke2", &ca), status: map[string]int{}, replies: map[string]string{
				"/cacerts":            pemOf(ca),
				"/v1-rke2/apiservers": `["SELF"]`,
				"/v1-rke2/config":     `{"ClusterIPRanges":[{"IP":"10.42.0.0","Mask":"//8AAA=="}],"FlannelBackend":"none","DisableServiceLB":true,"EncryptSecrets":true,"DisableCCM":false}`,
				"/db/info":            `{"members":[{"name":"first-1a2b3c4d","peerURLs":["https://SELF"]}]}`,
			}}
			if c.server != nil {
				c.server(s)
			}
			c.scene.file += "server: " + s.start(t) + "\n"
			findings := c.scene.subject(t).judge(t.Context(), func(check Check) bool { return strings.HasPrefix(check.ID, "join-") })
			rest := slices.DeleteFunc(slices.Clone(findings), func(f report.Finding) bool { return f.Status == report.Pass })
			switch {
			case c.id == "" && (len(rest) > 0 || !s.sawToken.Load()), c.id != "" && (len(rest) != 1 || rest[0].ID != c.id):
				t.Fatalf("want all but %q to pass, got\n%s", c.id, findings.Text())
			case c.id != "":
				wantFinding(t, rest[0], c.status, c.text)
			}
			if slices.Contains([]string{"join-tls", "join-ca", "join-certificate"}, c.id) && s.sawToken.Load() {
				t.Error("the token went to a server that was not verified")
			}
		})
	}

	t.Run("skipping a step does not open the chain", func(t *testing.T) {
		s := &supervisor{leaf: issue(t, "rke2", &ca), replies: map[string]string{"/cacerts": pemOf(ca)}}
		skipping := scene{file: full("another CA") + "preflight: {skip: join-ca}\nserver: " + s.start(t)}
		if got := skipping.finding(t, "join-token"); got.Status != "" || s.sawToken.Load() {
			t.Errorf("got %+v", got)
		}
	})
	t.Run("a node that has joined asks nothing", func(t *testing.T) {
		file := "server: https://" + dead + "\ntoken: agents\n"
		files := joined.and("/etc/rancher/rke2/config.yaml", file)
		wantFinding(t, scene{file: file, files: files, mode: Applying}.finding(t, "join-tcp"), "", "")
		wantFinding(t, scene{file: file, files: files}.finding(t, "join-tcp"), report.Warn, "refused")
	})
}
