//go:build linux

package bed

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// APIServer is a real kube-apiserver and etcd on the host's loopback, with the Node and RBAC
// authorizers and NodeRestriction, and without controllers. It needs no root.
type APIServer struct {
	Admin      *rest.Config
	Kubeconfig string // path of a file with Admin's credential

	t     T
	url   string
	ca    *x509.Certificate
	caPEM []byte
	key   crypto.Signer // of the CA and of all that it signs
}

// NewAPIServer returns once the server is ready. It runs as long as the test.
func NewAPIServer(t T) *APIServer {
	t.Helper()
	dir, err := os.MkdirTemp("", "apiserver")
	check(t, err)
	t.Cleanup(func() { check(t, os.RemoveAll(dir)) })
	ports := freePorts(t, 3)
	s := &APIServer{t: t, url: "https://127.0.0.1:" + ports[0], Kubeconfig: filepath.Join(dir, "kubeconfig")}
	s.newCA()
	s.Admin = s.ConfigFor("admin", "system:masters")
	for name, content := range map[string][]byte{"ca": s.caPEM, "crt": s.Admin.CertData, "key": s.Admin.KeyData} {
		check(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}
	check(t, clientcmd.WriteToFile(api.Config{
		Clusters:       map[string]*api.Cluster{"test": {Server: s.url, CertificateAuthority: "ca"}},
		AuthInfos:      map[string]*api.AuthInfo{"test": {ClientCertificate: "crt", ClientKey: "key"}},
		Contexts:       map[string]*api.Context{"test": {Cluster: "test", AuthInfo: "test"}},
		CurrentContext: "test",
	}, s.Kubeconfig))

	run := func(program string, args ...string) {
		cmd := exec.Command(Tool(t, program), args...)
		cmd.Dir = dir
		keepRunning(t, cmd, cmd.Start)
	}
	etcd := "http://127.0.0.1:" + ports[1]
	run("etcd", "--listen-client-urls="+etcd, "--advertise-client-urls="+etcd, "--listen-peer-urls=http://127.0.0.1:"+ports[2])
	run("kube-apiserver", "--etcd-servers="+etcd, "--bind-address=127.0.0.1", "--secure-port="+ports[0],
		"--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.43.0.0/16",
		"--tls-cert-file=crt", "--tls-private-key-file=key", "--client-ca-file=ca", "--anonymous-auth=false",
		"--service-account-issuer=test", "--service-account-key-file=key", "--service-account-signing-key-file=key",
		"--authorization-mode=Node,RBAC", "--enable-admission-plugins=NodeRestriction", "--disable-admission-plugins=ServiceAccount")

	client, err := discovery.NewDiscoveryClientForConfig(s.Admin)
	check(t, err)
	Eventually(t, "kube-apiserver", func() bool {
		return client.RESTClient().Get().AbsPath("/readyz").Do(context.Background()).Error() == nil
	})
	return s
}

// NodeConfig returns the credential of a node's kubelet.
func (s *APIServer) NodeConfig(name string) *rest.Config {
	s.t.Helper()
	return s.ConfigFor("system:node:"+name, "system:nodes")
}

// ConfigFor returns a credential for any user.
func (s *APIServer) ConfigFor(user string, groups ...string) *rest.Config {
	s.t.Helper()
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject: pkix.Name{CommonName: user, Organization: groups}, NotBefore: s.ca.NotBefore, NotAfter: s.ca.NotAfter,
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, // the admin's doubles as the server's
	}, s.ca, s.key.Public(), s.key)
	check(s.t, err)
	certificate, err := cert.EncodeCertificates(&x509.Certificate{Raw: der})
	check(s.t, err)
	key, err := keyutil.MarshalPrivateKeyToPEM(s.key)
	check(s.t, err)
	return &rest.Config{Host: s.url, QPS: -1, TLSClientConfig: rest.TLSClientConfig{CAData: s.caPEM, CertData: certificate, KeyData: key}}
}

func (s *APIServer) newCA() {
	s.t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(s.t, err)
	s.key = key
	s.ca, err = cert.NewSelfSignedCACert(cert.Config{CommonName: "test-ca"}, key)
	check(s.t, err)
	s.caPEM, err = cert.EncodeCertificates(s.ca)
	check(s.t, err)
}

func freePorts(t T, count int) (ports []string) {
	t.Helper()
	for range count {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		check(t, err)
		defer listener.Close()
		_, port, _ := net.SplitHostPort(listener.Addr().String())
		ports = append(ports, port)
	}
	return ports
}

// keepRunning starts a command that ends with the test, or with its process.
func keepRunning(t T, cmd *exec.Cmd, start func() error) {
	t.Helper()
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	check(t, start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
}
