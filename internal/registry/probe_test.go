package registry

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/rkeboot/rkeboot/internal/config"
)

func TestEndpoints(t *testing.T) {
	const hub = "https://registry-1.docker.io/v2"
	for _, test := range []struct {
		registries, host string
		noDefault        bool
		want             []string
	}{
		{"", "docker.io", false, []string{hub}},
		{"", "docker.io", true, []string{hub}},
		{"", "localhost:5000", false, []string{"http://localhost:5000/v2"}},
		{"mirrors: {docker.io: {endpoint: [a.test, 'http://b.test:80/']}}", "docker.io", false, []string{"https://a.test/v2", "http://b.test:80/v2", hub}},
		{"mirrors: {docker.io: {endpoint: [a.test/v2/proxy]}}", "docker.io", true, []string{"https://a.test/v2/proxy"}},
		{"mirrors: {'*': {endpoint: [a.test]}}", "q.test", false, []string{"https://a.test/v2", "https://q.test/v2"}},
		{"mirrors: {'*': {endpoint: [a.test]}, q.test: {}}", "q.test", false, []string{"https://q.test/v2"}},
		{"{mirrors: {'*': {endpoint: [a.test]}}, configs: {q.test: {auth: {username: u}}}}", "q.test", false, []string{"https://q.test/v2"}},
		{"mirrors: {q.test: {endpoint: [q.test]}}", "q.test", false, []string{"https://q.test/v2"}},
	} {
		var got []string
		for _, e := range endpointsFor(must(config.ParseRegistries([]byte(test.registries))), test.host, test.noDefault) {
			got = append(got, e.base.String())
		}
		if !slices.Equal(got, test.want) {
			t.Errorf("%s under %q: got %q", test.host, test.registries, got)
		}
	}
}

// tokenRegistry holds project/rancher/pause:3.6 behind Harbor's kind of login.
func tokenRegistry(t *testing.T) *httptest.Server {
	const scope = "repository:project/rancher/pause:pull"
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		switch {
		case r.URL.Path == "/token" && user == "robot$pull" && password == "secret":
			fmt.Fprintf(w, `{"token": "%t"}`, slices.Contains(r.URL.Query()["scope"], scope))
		case !strings.HasSuffix(r.URL.Path, "/project/rancher/pause/manifests/3.6") && r.Header.Get("Authorization") != "" && r.URL.Path != "/token":
			w.WriteHeader(http.StatusNotFound)
		case r.Header.Get("Authorization") != "Bearer true":
			w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer realm="https://%s/token",service="harbor",scope=%q`, r.Host, scope))
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	server.Config.ErrorLog = quiet
	server.StartTLS()
	t.Cleanup(server.Close)
	return server
}

func TestMissing(t *testing.T) {
	server, closed := tokenRegistry(t), httptest.NewServer(nil)
	closed.Close()
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	fill := strings.NewReplacer(
		"HOST", server.Listener.Addr().String(), "DOWN", closed.URL,
		"REWRITE", `rewrite: {"^rancher/(.*)": "project/rancher/$1"}`,
		"LOGIN", `auth: {username: robot$pull, password: secret}`, "TRUST", `tls: {ca_file: /ca.pem}`,
	)
	for name, test := range map[string]struct {
		mirror, configs, systemRegistry string
		want                            string // "" if the image is found
		unsure                          bool
	}{
		"rewrite":               {mirror: `endpoint: ["https://HOST"], REWRITE`, configs: `"HOST": {LOGIN, TRUST}`},
		"path":                  {mirror: `endpoint: ["https://HOST/v2/project"]`, configs: `"HOST": {LOGIN, TRUST}`},
		"second endpoint":       {mirror: `endpoint: ["DOWN", "https://HOST"], REWRITE`, configs: `"HOST": {LOGIN, TRUST}`},
		"wildcard settings":     {mirror: `endpoint: ["https://HOST"], REWRITE`, configs: `"*": {LOGIN, TRUST}`, want: "unknown authority"},
		"no verification":       {mirror: `endpoint: ["https://HOST"], REWRITE`, configs: `"HOST": {LOGIN, tls: {insecure_skip_verify: true}}`},
		"login in one":          {mirror: `endpoint: ["https://HOST"], REWRITE`, configs: `"HOST": {auth: {auth: cm9ib3QkcHVsbDpzZWNyZXQ=}, TRUST}`},
		"system registry":       {mirror: `endpoint: ["https://HOST"], REWRITE`, configs: `"HOST": {LOGIN, TRUST}`, systemRegistry: "DOWN"},
		"no rewrite":            {mirror: `endpoint: ["https://HOST"]`, configs: `"HOST": {LOGIN, TRUST}`, want: "has no rancher/pause:3.6"},
		"no login":              {mirror: `endpoint: ["https://HOST"], REWRITE`, configs: `"HOST": {TRUST}`, want: "wants a login"},
		"wrong password":        {mirror: `endpoint: ["https://HOST"], REWRITE`, configs: `"HOST": {auth: {username: robot$pull, password: x}, TRUST}`, want: "refuses the login"},
		"keyed by another name": {mirror: `endpoint: ["https://HOST"], REWRITE`, configs: `other.test: {LOGIN, TRUST}`, want: "unknown authority"},
		"absent CA":             {mirror: `endpoint: ["https://HOST"], REWRITE`, configs: `"HOST": {LOGIN, tls: {ca_file: /absent}}`, want: "/absent is missing"},
		"down":                  {mirror: `endpoint: ["DOWN"]`, want: "does not answer", unsure: true},
		"the other is down":     {mirror: `endpoint: ["https://HOST", "DOWN"]`, configs: `"HOST": {LOGIN, TRUST}`, want: "has no", unsure: true},
	} {
		t.Run(name, func(t *testing.T) {
			text := fill.Replace(fmt.Sprintf(`{mirrors: {"*": {%s}}, configs: {%s}}`, test.mirror, test.configs))
			node := Node{
				Registries: must(config.ParseRegistries([]byte(text))), Private: true,
				SystemRegistry: strings.TrimPrefix(fill.Replace(test.systemRegistry), "http://"),
				ReadFile:       func(name string) []byte { return map[string][]byte{"/ca.pem": ca}[name] },
			}
			misses := node.Missing(t.Context(), []string{node.SystemImage("docker.io/rancher/pause:3.6")})
			if test.want == "" && len(misses) == 0 {
				return
			}
			if test.want == "" || len(misses) != 1 || !strings.Contains(misses[0].Cause, test.want) || misses[0].Certain == test.unsure {
				t.Errorf("want %q, got %+v", test.want, misses)
			}
		})
	}
}

func TestAPrivateNodeAsksOnlyWhatItNames(t *testing.T) {
	if (Node{Private: true}).CanAsk() || !(Node{Private: true, SystemRegistry: "r.test"}).CanAsk() || !(Node{}).CanAsk() {
		t.Error("Docker Hub is for nodes with no artifact.source, and only for them")
	}
}
