package rancher

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"net/url"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rkeboot/rkeboot/internal/fetch"
	"github.com/rkeboot/rkeboot/internal/report"
)

const (
	checkTimeout = time.Minute
	probeTimeout = 10 * time.Second
)

// Check tells whether machines can register with the Rancher that the
// environment names. An error is about the environment itself.
func Check(ctx context.Context, out *report.Output) (report.Findings, error) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	s, err := rancherProduct.open(ctx, out)
	if failure := report.AsFailure(err); failure != nil && failure.Code == report.Refused {
		return report.Findings{{ID: "login", Status: report.Fail, Observed: failure.Cause, Fix: failure.Fix}}, nil
	} else if err != nil {
		return nil, err
	}
	defer s.close(ctx)

	t, err := s.readTrust(ctx)
	if err != nil {
		return report.Findings{{ID: "settings", Status: report.Fail, Observed: err.Error(), Fix: "run again when Rancher has recovered"}}, nil
	}
	named := func(id string, finding report.Finding) report.Finding {
		finding.ID = id
		return finding
	}
	return report.Findings{
		named("login", report.Foundf(report.Pass, "%s at %s", cmp.Or(s.user.Username, s.user.ID), s.base)),
		named("server-url", checkServerURL(t.serverURL, s.base)),
		named("cacerts", t.checkCACerts()),
		named("agent-tls-mode", t.checkMode()),
	}, nil
}

// trust is what an agent is told, and what it would then find.
type trust struct {
	serverURL, caCerts, mode string
	address                  string // the one that was tried
	byCACerts, bySystem      error
}

func (s *session) readTrust(ctx context.Context) (t trust, err error) {
	var reads errgroup.Group
	for name, value := range map[string]*string{"server-url": &t.serverURL, "cacerts": &t.caCerts, "agent-tls-mode": &t.mode} {
		reads.Go(func() (err error) {
			if *value, err = s.setting(ctx, name); statusOf(err) == http.StatusNotFound { // an older Rancher
				return nil
			}
			return err
		})
	}
	if err := reads.Wait(); err != nil {
		return t, err
	}
	t.address = s.base
	if checkServerURL(t.serverURL, s.base).Status != report.Fail {
		t.address = t.serverURL
	}
	reads.Go(func() error { t.bySystem = handshake(ctx, t.address, nil); return nil })
	t.byCACerts = handshake(ctx, t.address, poolOf([]byte(t.caCerts)))
	return t, reads.Wait()
}

// poolOf trusts those certificates alone.
func poolOf(pem []byte) *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM(pem)
	return pool
}

// handshake verifies the served certificate against roots, or the system's if nil.
func handshake(ctx context.Context, address string, roots *x509.CertPool) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	fetcher, err := fetch.New(fetch.Options{})
	if err != nil {
		return err
	}
	fetcher.Transport.TLSClientConfig.RootCAs = roots
	_, err = (&client{base: address, transport: fetcher.Transport}).send(ctx, http.MethodGet, "/healthz", nil)
	if statusOf(err) != 0 {
		return nil
	}
	return cmp.Or(errors.Unwrap(err), err)
}

func checkServerURL(serverURL, base string) report.Finding {
	const fix = "set it under Global Settings to the https URL at which nodes reach Rancher, such as %s"
	if serverURL == "" {
		return report.Foundf(report.Fail, "server-url is empty, so Rancher gives machines no address to register at").Fixf(fix, base)
	}
	address, err := url.Parse(serverURL)
	switch {
	case err != nil || address.Scheme != "https" || address.Host == "":
		return report.Foundf(report.Fail, "server-url %q is not an https URL", serverURL).Fixf(fix, base)
	case address.Path != "":
		return report.Foundf(report.Warn, "server-url %s has a path, to which agents append theirs", serverURL).Fixf(fix, base)
	case address.Hostname() == "localhost" || net.ParseIP(address.Hostname()).IsLoopback():
		return report.Foundf(report.Warn, "%s is reachable from Rancher's own machine only", serverURL).Fixf(fix, "https://HOST")
	}
	return report.Foundf(report.Pass, "%s", serverURL)
}

func (t trust) strict() bool { return t.mode == "strict" }

func (t trust) checkCACerts() report.Finding {
	switch {
	case t.byCACerts == nil:
		return report.Foundf(report.Pass, "it vouches for the certificate of %s", t.address)
	case !untrusted(t.byCACerts):
		return report.Foundf(report.Unknown, "%s does not answer from here: %v", t.address, t.byCACerts).Fixf("run this from the nodes' network")
	case t.caCerts == "" && t.bySystem == nil:
		return report.Foundf(report.Pass, "empty, as is right for the publicly trusted certificate of %s", t.address)
	case t.caCerts == "":
		return report.Foundf(report.Fail, "cacerts is empty, and no public CA vouches for %s: %v", t.address, t.bySystem).
			Fixf("install Rancher with privateCA=true, and the CA in Secret tls-ca under cacerts.pem")
	}
	status := report.Fail
	if t.bySystem == nil && !t.strict() { // agents fall back on the system's roots
		status = report.Warn
	}
	return report.Foundf(status, "cacerts does not vouch for the certificate of %s: %v", t.address, t.byCACerts).
		Fixf("serve a valid certificate from that CA with its whole chain, or put the real CA in Secret tls-ca and restart Rancher")
}

func (t trust) checkMode() report.Finding {
	if t.strict() && t.caCerts == "" {
		return report.Foundf(report.Fail, "agent-tls-mode is strict and cacerts is empty, so agents trust nothing").
			Fixf("set agent-tls-mode to system-store for a public certificate, or give Rancher its CA")
	}
	if t.strict() {
		return report.Foundf(report.Pass, "strict: agents trust cacerts alone")
	}
	return report.Foundf(report.Pass, "system-store: agents also trust their system's roots")
}
