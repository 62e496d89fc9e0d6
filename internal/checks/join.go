package checks

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/rkeboot/rkeboot/internal/cluster"
	"github.com/rkeboot/rkeboot/internal/config"
	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/report"
)

const (
	// Leeway in a service account token is a minute, and in much else five.
	tolerableSkew = 10 * time.Second
	breakingSkew  = 5 * time.Minute
)

// join is what each step of the join leaves for the next.
type join struct {
	server     *url.URL
	conn       net.Conn
	greeting   *cluster.Greeting
	token      distro.Token
	agentToken distro.Token // the same, except on a server with agent-token
	supervisor *cluster.Supervisor
	settings   config.Settings
}

func (j *join) close() {
	if j.conn != nil {
		_ = j.conn.Close()
	}
	if j.supervisor != nil {
		j.supervisor.Close()
	}
}

// patience bounds a look-up or a dial. `apply` tries again while it waits, so
// it need only allow for one lost packet.
func (s *Subject) patience(ctx context.Context) (context.Context, context.CancelFunc) {
	if s.mode == Checking {
		return context.WithTimeout(ctx, 4*time.Second)
	}
	return context.WithTimeout(ctx, 1500*time.Millisecond)
}

func (s *Subject) dial(ctx context.Context, address string) (net.Conn, error) {
	ctx, cancel := s.patience(ctx)
	defer cancel()
	return new(net.Dialer).DialContext(ctx, "tcp", address)
}

// reason is a network error without the addresses that its sentence repeats.
func reason(err error) string {
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		return "no answer"
	}
	text := err.Error()
	return strings.TrimSpace(text[strings.LastIndex(text, ": ")+1:])
}

func joinDNS(ctx context.Context, s *Subject) report.Finding {
	server, err := url.Parse(s.setting("server"))
	if err != nil || server.Scheme != "https" || server.Hostname() == "" {
		return failf("server %q is not an https URL", s.setting("server")).Fixf("write it as https://HOST:%d", s.Layout().Distro.SupervisorPort)
	}
	s.join.server = server
	ctx, cancel := s.patience(ctx)
	defer cancel()
	addresses, err := net.DefaultResolver.LookupHost(ctx, server.Hostname())
	if err != nil {
		return report.Foundf(awaited, "%s does not resolve: %s", server.Hostname(), reason(err)).
			Fixf("check the name, its DNS record and /etc/resolv.conf")
	}
	return passf("%s", strings.Join(addresses, ", "))
}

func joinTCP(ctx context.Context, s *Subject) report.Finding {
	port, usual := portOr(s.join.server.Port(), 443), s.Layout().Distro.SupervisorPort
	address := hostPort(s.join.server.Hostname(), port)
	var err error
	if s.join.conn, err = s.dial(ctx, address); err != nil {
		finding := report.Foundf(awaited, "cannot connect to %s: %s", address, reason(err)).
			Fixf("see that the server is up, and that its firewall or security group admits TCP %d", port)
		if port != usual {
			finding = finding.Fixf("%s; %s nodes usually join on %d", finding.Fix, s.Layout().Distro, usual)
		}
		return finding
	}
	from, _, _ := net.SplitHostPort(s.join.conn.LocalAddr().String())
	network, _ := s.network()
	via, _ := network.Holding(from)
	if own, link := s.nodeAddress(); s.setting("node-ip") == "" && own != "" && via.Address() != "" && via.Name != link.Name {
		return warnf("the server is reached on %s, but the node would take %s from %s", via.Name, own, link.Name).Fixf("set `node-ip: %s`", from)
	}
	return passf("%s from %s", address, from)
}

func joinTLS(ctx context.Context, s *Subject) report.Finding {
	var err error
	s.join.greeting, err = cluster.Greet(ctx, s.join.conn, s.join.server)
	address, d := s.join.server.Host, s.Layout().Distro
	proper := "https://" + hostPort(s.join.server.Hostname(), d.SupervisorPort)
	_, plain := errors.AsType[tls.RecordHeaderError](err)
	switch {
	case cluster.Denied(err):
		return failf("%s is the Kubernetes API, not the %s supervisor", address, d).Fixf("set `server: %s`", proper)
	case plain:
		return failf("%s does not speak TLS", address).Fixf("check the port: %s", proper)
	case errors.Is(err, cluster.ErrNoCA), answeredForGood(err):
		return failf("%s is not a supervisor: /cacerts: %v", address, err).Fixf("check the address and port: %s; a balancer must pass TCP through", proper)
	case err != nil:
		return notReady(address, "TLS", err)
	}
	for _, other := range distro.All {
		if other != d && strings.HasPrefix(s.join.greeting.CA.Certificates[0].Subject.CommonName, other.Name+"-server-ca") {
			return failf("%s is a server of %s, and this node would run %s", address, other, d).Fixf("set `distribution: %s`", other.Name)
		}
	}
	return passf("it offers its CA")
}

func answeredForGood(err error) bool {
	reply, answered := errors.AsType[cluster.Reply](err)
	return answered && reply < http.StatusInternalServerError && reply != http.StatusTooManyRequests
}

func notReady(address, step string, err error) report.Finding {
	return report.Foundf(awaited, "%s accepts connections but is not ready (%s: %s)", address, step, reason(err)).
		Fixf("run `rkeboot status` on the server; behind a balancer, check its members")
}

func joinCA(_ context.Context, s *Subject) report.Finding {
	var err error
	s.join.token, err = distro.ParseToken(s.After.Token())
	switch ca := s.join.greeting.CA; {
	case err != nil:
		return report.Foundf(report.Unknown, "there is no token to compare it with")
	case s.join.token.CAHash == "":
		return passf("the token is a short one, which names no CA")
	case ca.Fits(s.join.token):
		return passf("%.12s", ca.Hash)
	case s.join.greeting.PubliclyTrusted():
		return publiclyTrusted
	default:
		return failf("the token's CA hash (%.12s) does not match the CA of %s (%.12s): it is another cluster's", s.join.token.CAHash, s.join.server.Host, ca.Hash).
			Fixf("check `server`, or %s", tokenFix)
	}
}

var publiclyTrusted = report.Foundf(report.Unknown, "the host's own CAs vouch for the server, as upstream allows; rkeboot shows the token only to the cluster's CA")

func joinCluster(_ context.Context, s *Subject) report.Finding {
	for _, name := range []string{"agent/server-ca.crt", "server/tls/server-ca.crt"} {
		own, err := cluster.ParseCABundle([]byte(s.Host.Text(s.Layout().Data(name))))
		if err != nil {
			continue
		}
		theirs := s.join.greeting.CA.Certificates
		if slices.ContainsFunc(own.Certificates, func(c *x509.Certificate) bool { return slices.ContainsFunc(theirs, c.Equal) }) {
			return passf("the CA is the one that this node holds")
		}
		return failf("%s belongs to another cluster than %s does", s.Layout().DataDir, s.join.server.Host).
			Fixf("check `server`; to move this host and lose its data, run `rkeboot uninstall` first")
	}
	return report.Foundf(report.Unknown, "this node's copy of the CA cannot be read")
}

func joinClock(_ context.Context, s *Subject) report.Finding {
	g := s.join.greeting
	lag := g.Skew.String() + " behind"
	if g.Skew < 0 {
		lag = g.Skew.Abs().String() + " ahead of"
	}
	for _, certificate := range []*x509.Certificate{g.Chain[0], g.CA.Certificates[0]} {
		if time.Now().Add(g.Skew).After(certificate.NotAfter) {
			return failf("the server's certificate expired on %s, by its own clock", certificate.NotAfter.Format(time.DateOnly)).
				Fixf("check the server's clock; a restart there renews its certificates")
		} else if now := time.Now(); now.Before(certificate.NotBefore) || now.After(certificate.NotAfter) {
			return report.Foundf(settling, "this host's clock is %s the server's, and the server's certificate is not valid by it", lag).Fixf(ntpFix)
		}
	}
	finding := passf("this host's clock is %s the server's", lag)
	if g.Skew.Abs() > breakingSkew && s.isServer() {
		finding.Status, finding.Fix = settling, ntpFix
	} else if g.Skew.Abs() > tolerableSkew {
		finding.Status, finding.Fix = report.Warn, ntpFix
	}
	return finding
}

func joinCertificate(ctx context.Context, s *Subject) report.Finding {
	var err error
	s.join.supervisor, err = s.join.greeting.Trust(ctx, s.Layout().Distro, s.Layout().Role, s.join.token)
	name := s.join.server.Hostname()
	_, misnamed := errors.AsType[x509.HostnameError](err)
	unverified, _ := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case err == nil:
		return passf("it verifies")
	case unverified == nil:
		return notReady(s.join.server.Host, "TLS", err)
	case s.join.greeting.PubliclyTrusted():
		return publiclyTrusted
	case misnamed && slices.ContainsFunc(s.join.greeting.CA.Certificates, func(ca *x509.Certificate) bool {
		return unverified.UnverifiedCertificates[0].CheckSignatureFrom(ca) == nil
	}):
		return failf("the server's certificate does not cover %s", name).Fixf("add %s to tls-san on the running servers", name)
	}
	return failf("the certificate at %s is not from the cluster's CA: something in between terminates TLS", s.join.server.Host).
		Fixf("have the balancer pass TCP through")
}

func joinToken(ctx context.Context, s *Subject) report.Finding {
	address, token, supervisor := s.join.server.Host, s.join.token, s.join.supervisor
	rejected := failf("%s rejects the token", address).Fixf(tokenFix)
	if s.isServer() {
		if is, err := supervisor.IsServerToken(ctx, token); err != nil {
			return notReady(address, "token", err)
		} else if !is {
			return failf("%s rejects the token as a server's", address).Fixf("take it from `rkeboot join-config --role server` on a server")
		}
		// A joining server reads the settings as an agent would.
		agents := cmp.Or(strings.TrimSpace(string(s.After.Files.Read(s.setting("agent-token-file")).Data)), s.setting("agent-token"))
		if own, err := distro.ParseToken(report.Secret(agents)); err == nil {
			token = own
		}
		rejected = failf("%s accepts the token, but its agent-token is not this file's", address).Fixf("give every server the same agent-token")
	}
	var err error
	switch s.join.settings, err = supervisor.Settings(ctx, token); {
	case err == nil:
		s.join.agentToken = token
		return passf("accepted")
	case cluster.Denied(err) && token.Bootstrap:
		return rejected.Fixf("it may have expired: make another with `%s token create`", s.Layout().Distro.Name)
	case cluster.Denied(err):
		return rejected
	case answeredForGood(err):
		return failf("%s does not serve %s nodes: %v", address, s.Layout().Distro, err).Fixf("check `server` and `distribution`")
	}
	return notReady(address, "token", err)
}
