//go:build linux

package bed

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"

	"k8s.io/client-go/util/cert"
)

// Listen opens a TCP port at HostIP for the rest of the test; 0 picks a free one.
func (n *Network) Listen(port int) (listener net.Listener) {
	n.t.Helper()
	check(n.t, inside(n.ns, func() (err error) {
		listener, err = net.Listen("tcp", net.JoinHostPort(HostIP, fmt.Sprint(port)))
		return err
	}))
	n.t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// Serve offers a handler to the machines over HTTP.
func (n *Network) Serve(handler http.Handler) (url string) {
	n.t.Helper()
	server := n.server(handler)
	server.Start()
	return server.URL
}

// ServeTLS offers a handler to the machines over HTTPS, under a new CA.
func (n *Network) ServeTLS(handler http.Handler) (url, caPEM string) {
	n.t.Helper()
	chain, key, err := cert.GenerateSelfSignedCertKey(HostIP, nil, nil)
	check(n.t, err)
	pair, err := tls.X509KeyPair(chain, key)
	check(n.t, err)
	certificates, err := cert.ParseCertsPEM(chain)
	check(n.t, err)
	ca, err := cert.EncodeCertificates(certificates[1])
	check(n.t, err)

	server := n.server(handler)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	server.StartTLS()
	return server.URL, string(ca)
}

func (n *Network) server(handler http.Handler) *httptest.Server {
	n.t.Helper()
	server := &httptest.Server{Listener: n.Listen(0), Config: &http.Server{Handler: handler, ReadHeaderTimeout: Patience}}
	n.t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server
}

// Daemon runs a program of the host, such as a registry, at HostIP for the rest of the test.
// It returns once the program listens on the port.
func (n *Network) Daemon(cmd *exec.Cmd, port int) {
	n.t.Helper()
	keepRunning(n.t, cmd, func() error { return inside(n.ns, cmd.Start) })
	Eventually(n.t, cmd.Path+" to listen", func() bool {
		return inside(n.ns, func() error {
			conn, err := net.Dial("tcp", net.JoinHostPort(HostIP, fmt.Sprint(port)))
			if err != nil {
				return err
			}
			return conn.Close()
		}) == nil
	})
}
