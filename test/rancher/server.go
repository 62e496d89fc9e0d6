// Package rancher imitates the parts of Rancher and Harvester that rkeboot
// uses, since neither can run in a test. It shares no code with the product,
// and is as awkward as they are: IDs and tokens come late, lists come in pages
// of one, and an unknown path gets the UI's HTML with status 200.
package rancher

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// The credentials that every server accepts. The password breaks JSON that is pasted together.
const (
	APIToken = "token-api:0apisecret0apisecret"
	Password = `pa"ss\word $1`
)

// server is what Rancher and Harvester have in common: Harvester embeds a Rancher.
type server struct {
	// Mutex guards every field while the server is in use.
	sync.Mutex
	URL string // where it is served
	CA  string // of its certificate
	// Legacy makes it a Rancher before 2.13, or a Harvester before 1.7.2.
	Legacy bool
	// Tokens are those that it has issued and not deleted, by name.
	Tokens map[string]string
	// Faults has statuses to give to a "METHOD /path" in turn; 0 is none. A
	// negative one is given after the work was done, as when a reply is lost.
	Faults map[string][]int
	// Writes lists the calls that changed something, but for logging in and out.
	Writes []string

	mux *http.ServeMux
}

// SecretPrefix starts every secret that a server issues.
const SecretPrefix = "issuedsecret"

type fields = map[string]any

func (s *server) init() {
	s.Tokens, s.Faults, s.mux = map[string]string{}, map[string][]int{}, http.NewServeMux()
	s.mux.HandleFunc("/", userInterface)
	s.mux.HandleFunc("POST /v1-public/login", func(w http.ResponseWriter, r *http.Request) { s.logIn(w, r, !s.Legacy) })
	s.mux.HandleFunc("POST /v3-public/localProviders/local", func(w http.ResponseWriter, r *http.Request) { s.logIn(w, r, s.Legacy) })
	s.handle("POST /v3/tokens", func(w http.ResponseWriter, r *http.Request) {
		name, _, _ := strings.Cut(bearer(r), ":")
		if r.FormValue("action") == "logout" {
			delete(s.Tokens, name)
		}
	})
	s.handle("DELETE /v3/tokens/{name}", func(_ http.ResponseWriter, r *http.Request) { delete(s.Tokens, r.PathValue("name")) })
	s.handle("GET /v3/users", func(w http.ResponseWriter, r *http.Request) {
		page(w, r, []fields{{"id": "user-4dm1n", "username": "admin"}})
	})
}

func userInterface(w http.ResponseWriter, _ *http.Request) {
	fmt.Fprint(w, "<!doctype html><html><title>Rancher</title></html>")
}

// Do runs change while the server answers no call.
func (s *server) Do(change func()) {
	s.Lock()
	defer s.Unlock()
	change()
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.Lock()
	defer s.Unlock()
	call := r.Method + " " + r.URL.Path
	var fault int
	if faults := s.Faults[call]; len(faults) > 0 {
		fault, s.Faults[call] = faults[0], faults[1:]
	}
	if fault == 0 {
		s.mux.ServeHTTP(w, r)
		return
	}
	if fault < 0 {
		s.mux.ServeHTTP(discard{}, r)
	}
	http.Error(w, "<html>the gateway's own page</html>", max(fault, -fault))
}

type discard struct{}

func (discard) Header() http.Header         { return http.Header{} }
func (discard) Write(b []byte) (int, error) { return len(b), nil }
func (discard) WriteHeader(int)             {}

func bearer(r *http.Request) string {
	return strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
}

// handle adds a route that needs a token.
func (s *server) handle(pattern string, handler http.HandlerFunc) {
	s.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		name, _, _ := strings.Cut(bearer(r), ":")
		if issued, ok := s.Tokens[name]; bearer(r) != APIToken && (!ok || bearer(r) != issued) {
			fail(w, http.StatusUnauthorized, "must authenticate")
			return
		}
		handler(w, r)
	})
}

func (s *server) logIn(w http.ResponseWriter, r *http.Request, offered bool) {
	var login struct{ Username, Password string }
	switch err := json.NewDecoder(r.Body).Decode(&login); {
	case !offered:
		fail(w, http.StatusNotFound, "not found")
	case err != nil || login.Username != "admin" || login.Password != Password:
		fail(w, http.StatusUnauthorized, "authentication failed")
	default:
		reply(w, http.StatusCreated, fields{"token": s.issue("token")})
	}
}

func (s *server) issue(kind string) string {
	name := kind + "-" + strings.ToLower(rand.Text()[:5])
	s.Tokens[name] = name + ":" + SecretPrefix + rand.Text()
	return s.Tokens[name]
}

func (s *server) wrote(r *http.Request) { s.Writes = append(s.Writes, r.Method+" "+r.URL.Path) }

// Kubeconfig reaches a cluster through the server.
func (s *server) Kubeconfig(cluster, token string) string {
	ca, _ := json.Marshal([]byte(s.CA))
	return fmt.Sprintf(`apiVersion: v1
kind: Config
clusters: [{name: c, cluster: {server: "%s/k8s/clusters/%s", certificate-authority-data: %s}}]
users: [{name: u, user: {token: %q}}]
contexts: [{name: c, context: {cluster: c, user: u}}]
current-context: c
`, s.URL, cluster, ca, token)
}

func (s *server) generateKubeconfig(w http.ResponseWriter, r *http.Request) {
	if r.FormValue("action") != "generateKubeconfig" {
		fail(w, http.StatusUnprocessableEntity, "unknown action")
		return
	}
	s.wrote(r)
	reply(w, http.StatusOK, fields{"config": s.Kubeconfig(r.PathValue("id"), s.issue("kubeconfig"))})
}

func reply(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}

func fail(w http.ResponseWriter, status int, message string) {
	reply(w, status, fields{"type": "error", "status": strconv.Itoa(status), "message": message})
}

// page links to the next by a name that only Rancher's own cluster resolves.
func page(w http.ResponseWriter, r *http.Request, all []fields) {
	query := r.URL.Query()
	from, _ := strconv.Atoi(query.Get("marker"))
	body := fields{"data": slices.Clone(all[min(from, len(all)):min(from+1, len(all))])}
	if from+1 < len(all) {
		query.Set("marker", strconv.Itoa(from+1))
		body["pagination"] = fields{"next": "https://rancher.invalid" + r.URL.Path + "?" + query.Encode()}
	}
	reply(w, http.StatusOK, body)
}
