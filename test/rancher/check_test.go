package rancher

import (
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/rkeboot/rkeboot/test/cli"
)

// lab is a Rancher, a Harvester, and an environment with passwords for both.
type lab struct {
	t         *testing.T
	rancher   *Rancher
	harvester *Harvester
	env       []string
}

func newLab(t *testing.T) *lab {
	t.Parallel()
	l := &lab{t: t, rancher: NewRancher()}
	l.rancher.ServedAt(Serve(t, l.rancher))
	l.setenv("RANCHER_URL="+l.rancher.URL, "RANCHER_CA_FILE="+cli.File(t, l.rancher.CA), "RANCHER_PASSWORD="+Password)
	l.addHarvester()
	return l
}

func (l *lab) addHarvester() {
	h := NewHarvester(l.rancher)
	h.URL, h.CA = Serve(l.t, h)
	l.harvester = h
	l.setenv("HARVESTER_URL="+h.URL, "HARVESTER_CA_FILE="+cli.File(l.t, h.CA), "HARVESTER_PASSWORD="+Password)
}

func (l *lab) setenv(entries ...string) { l.env = append(l.env, entries...) }

// run also holds every command to two rules: it prints no secret, and it logs out.
func (l *lab) run(args ...string) cli.Result {
	l.t.Helper()
	result := cli.Run(l.t, l.env, args...).Without(SecretPrefix, Password, "apisecret")
	for _, s := range []*server{&l.rancher.server, &l.harvester.server} {
		s.Lock()
		for name := range s.Tokens {
			if name[:5] == "token" {
				l.t.Errorf("still logged in to %s after %v", s.URL, args)
			}
		}
		s.Unlock()
	}
	return result
}

func TestCheck(t *testing.T) {
	type settings = map[string]string
	_, otherCA := Serve(t, nil)
	for name, c := range map[string]struct {
		settings settings
		public   bool // the system's roots trust the certificate
		exit     int
		want     string
	}{
		"private CA":           {nil, false, 0, "pass cacerts it vouches"},
		"no server-url":        {settings{"server-url": ""}, false, 3, "fail server-url server-url is empty"},
		"http server-url":      {settings{"server-url": "http://127.0.0.1:1"}, false, 3, "is not an https URL"},
		"server-url elsewhere": {settings{"server-url": closedURL(t)}, false, 0, "unknown cacerts"},
		"public":               {settings{"cacerts": "", "agent-tls-mode": "system-store"}, true, 0, "pass cacerts empty, as is right"},
		"public and strict":    {settings{"cacerts": ""}, true, 3, "fail agent-tls-mode agent-tls-mode is strict and cacerts is empty"},
		"private without a CA": {settings{"cacerts": "", "agent-tls-mode": "system-store"}, false, 3, "privateCA=true"},
		"another CA":           {settings{"cacerts": otherCA}, false, 3, "fail cacerts cacerts does not vouch"},
		"stale CA, strict":     {settings{"cacerts": otherCA}, true, 3, "fail cacerts cacerts does not vouch"},
		"stale CA, lenient":    {settings{"cacerts": otherCA, "agent-tls-mode": "system-store"}, true, 0, "warn cacerts"},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t)
			maps.Copy(l.rancher.Settings, c.settings)
			if c.public {
				l.setenv("SSL_CERT_FILE="+cli.File(t, l.rancher.CA), "RANCHER_CA_FILE=")
			}
			l.run("rancher", "check").Want(c.exit, c.want)
		})
	}
}

// closedURL is that of a server that hangs up on everyone.
func closedURL(t *testing.T) string {
	server := httptest.NewUnstartedServer(nil)
	server.Config.ConnState = func(conn net.Conn, _ http.ConnState) { _ = conn.Close() }
	server.Start()
	t.Cleanup(server.Close)
	return "https://" + server.Listener.Addr().String()
}

func TestLogin(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*lab)
		exit   int
		want   string
	}{
		"token": {func(l *lab) { l.setenv("RANCHER_PASSWORD=", "RANCHER_TOKEN_KEY="+APIToken+"\n") }, 0, "pass login admin"},
		"older Rancher": {func(l *lab) {
			l.rancher.Legacy = true
			delete(l.rancher.Settings, "agent-tls-mode")
		}, 0, "pass agent-tls-mode system-store"},
		"pasted API URL":  {func(l *lab) { l.setenv("RANCHER_URL=" + l.rancher.URL + "/v3/") }, 0, "pass login"},
		"passing faults":  {func(l *lab) { l.rancher.Faults["GET /v3/settings/cacerts"] = []int{502, 503} }, 0, "pass cacerts"},
		"lasting fault":   {func(l *lab) { l.rancher.Faults["GET /v3/settings/cacerts"] = []int{500, 500, 500, 500} }, 3, "HTTP 500"},
		"wrong password":  {func(l *lab) { l.setenv("RANCHER_PASSWORD=mistyped") }, 3, "HTTP 401 authentication failed"},
		"expired token":   {func(l *lab) { l.setenv("RANCHER_TOKEN_KEY=token-x:0outdated0") }, 3, "may have expired"},
		"unknown CA":      {func(l *lab) { l.setenv("RANCHER_CA_FILE=") }, 3, "name the server's CA in RANCHER_CA_FILE"},
		"CA file is text": {func(l *lab) { l.setenv("RANCHER_CA_FILE=" + cli.File(l.t, "text")) }, 2, "no PEM certificate"},
		"no URL":          {func(l *lab) { l.setenv("RANCHER_URL=") }, 2, "RANCHER_URL is not set"},
		"no credentials":  {func(l *lab) { l.setenv("RANCHER_PASSWORD=") }, 2, "set RANCHER_TOKEN_KEY"},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t)
			c.change(l)
			l.run("rancher", "check").Want(c.exit, c.want)
		})
	}
}
