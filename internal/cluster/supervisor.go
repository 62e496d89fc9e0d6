package cluster

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/rkeboot/rkeboot/internal/distro"
)

const (
	// A server that has accepted the connection is there, and may be busy.
	supervisorTimeout = 8 * time.Second
	supervisorLimit   = 1 << 20
)

// ErrOtherCA is the cause when a token was made for another cluster's CA.
var ErrOtherCA = errors.New("the token's CA hash does not match the server's CA")

// Reply is a supervisor's answer, when it is not 200.
type Reply int

func (r Reply) Error() string { return fmt.Sprintf("%d %s", int(r), http.StatusText(int(r))) }

// Denied reports whether err is a supervisor's refusal of a credential.
func Denied(err error) bool {
	return errors.Is(err, Reply(http.StatusUnauthorized)) || errors.Is(err, Reply(http.StatusForbidden))
}

// Greeting is what a supervisor tells anyone. Nothing in it is verified.
type Greeting struct {
	CA    CABundle
	Chain []*x509.Certificate // as presented in the handshake
	Skew  time.Duration       // by which the server's clock is ahead; 0 if it does not say

	server *url.URL
	peer   string
}

// Greet asks for the cluster's CA over a connection to server, and closes it.
func Greet(ctx context.Context, conn net.Conn, server *url.URL) (*Greeting, error) {
	defer conn.Close()
	transport := &http.Transport{
		DialContext:     func(context.Context, string, string) (net.Conn, error) { return conn, nil },
		TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, // the token's hash vouches for the reply
	}
	response, body, err := askSupervisor(ctx, transport, server, "/cacerts", nil)
	if err != nil {
		return nil, err
	}
	g := &Greeting{Chain: response.TLS.PeerCertificates, server: server, peer: conn.RemoteAddr().String()}
	if date, err := http.ParseTime(response.Header.Get("Date")); err == nil {
		g.Skew = time.Until(date).Round(time.Second)
	}
	g.CA, err = ParseCABundle(body)
	return g, err
}

// PubliclyTrusted reports whether the host's own roots accept the server, in
// which case upstream looks at neither the token's hash nor the cluster's CA.
func (g *Greeting) PubliclyTrusted() bool {
	_, err := g.Chain[0].Verify(x509.VerifyOptions{DNSName: g.server.Hostname(), Intermediates: certPool(g.Chain[1:])})
	return err == nil
}

// Supervisor is a server that has proved to hold the token's CA, so it may be
// shown the token. It is asked nothing that changes the cluster.
type Supervisor struct {
	server    *url.URL
	prefix    string
	transport *http.Transport
}

// Trust verifies the server as a node of that role would. The caller must close the result.
func (g *Greeting) Trust(ctx context.Context, d *distro.Distro, role distro.Role, token distro.Token) (*Supervisor, error) {
	if !g.CA.Fits(token) {
		return nil, ErrOtherCA
	}
	name := g.server.Hostname()
	if role == distro.Agent && g.Chain[0].VerifyHostname(name) != nil {
		name = "127.0.0.1" // an agent dials through its own balancer
	}
	s := &Supervisor{server: g.server, prefix: "/v1-" + d.Name, transport: &http.Transport{
		DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, g.peer)
		},
		TLSClientConfig: &tls.Config{RootCAs: certPool(g.CA.Certificates), ServerName: name},
	}}
	if _, _, err := askSupervisor(ctx, s.transport, s.server, "/cacerts", nil); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Close ends the supervisor's connections.
func (s *Supervisor) Close() { s.transport.CloseIdleConnections() }

// APIServers returns the host:port of each Kubernetes API server.
func (s *Supervisor) APIServers(ctx context.Context, token distro.Token) (addresses []string, err error) {
	err = s.decode(ctx, s.prefix+"/apiservers", asUser("node", token), &addresses)
	return addresses, err
}

// EtcdPeer is one member of the embedded etcd.
type EtcdPeer struct {
	Name       string   `json:"name"`
	PeerURLs   []string `json:"peerURLs"`
	ClientURLs []string `json:"clientURLs"`
	IsLearner  bool     `json:"isLearner"`
}

// EtcdPeers takes the server token. A cluster without embedded etcd denies it or does not know the path.
func (s *Supervisor) EtcdPeers(ctx context.Context, token distro.Token) ([]EtcdPeer, error) {
	var info struct{ Members []EtcdPeer }
	err := s.decode(ctx, "/db/info", asUser("server", token), &info)
	return info.Members, err
}

// IsServerToken reports whether the token's password is that of the cluster's
// servers. It asks on an agents' path: those for servers hand out the CA's keys.
func (s *Supervisor) IsServerToken(ctx context.Context, token distro.Token) (bool, error) {
	if token.Bootstrap {
		return false, nil
	}
	_, _, err := askSupervisor(ctx, s.transport, s.server, s.prefix+"/config", asUser("server", token))
	if errors.Is(err, Reply(http.StatusUnauthorized)) {
		return false, nil
	} else if errors.Is(err, Reply(http.StatusForbidden)) { // the right password, in the wrong role
		return true, nil
	}
	return err == nil, err
}

func (s *Supervisor) decode(ctx context.Context, path string, sign func(*http.Request), into any) error {
	_, body, err := askSupervisor(ctx, s.transport, s.server, path, sign)
	if err != nil {
		return err
	}
	return json.Unmarshal(body, into)
}

// asUser signs as upstream does, which takes the user from its own role, not from the token.
func asUser(user string, token distro.Token) func(*http.Request) {
	return func(request *http.Request) {
		if token.Bootstrap {
			request.Header.Set("Authorization", "Bearer "+string(token.Password))
		} else {
			request.SetBasicAuth(user, string(token.Password))
		}
	}
}

// askSupervisor goes straight to the transport, so that no redirect is followed.
func askSupervisor(ctx context.Context, transport *http.Transport, server *url.URL, path string, sign func(*http.Request)) (*http.Response, []byte, error) {
	ctx, cancel := context.WithTimeout(ctx, supervisorTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+server.Host+path, nil)
	if err != nil {
		return nil, nil, err
	}
	if sign != nil {
		sign(request)
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, supervisorLimit))
	if response.StatusCode != http.StatusOK {
		err = Reply(response.StatusCode)
	}
	return response, body, err
}
