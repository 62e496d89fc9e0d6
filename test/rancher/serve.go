package rancher

import (
	"crypto/tls"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"testing"

	"k8s.io/client-go/util/cert"
)

// Serve offers a handler on loopback, under a CA of its own.
func Serve(t testing.TB, handler http.Handler) (url, ca string) {
	t.Helper()
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	chain, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	check(err)
	pair, err := tls.X509KeyPair(chain, key)
	check(err)
	certificates, err := cert.ParseCertsPEM(chain)
	check(err)
	root, err := cert.EncodeCertificates(certificates[1])
	check(err)

	server := httptest.NewUnstartedServer(handler)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	server.Config.ErrorLog = log.New(io.Discard, "", 0) // refused handshakes are expected
	server.StartTLS()
	t.Cleanup(server.Close)
	return server.URL, string(root)
}
