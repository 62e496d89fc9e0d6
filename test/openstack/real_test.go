//go:build openstack

package openstack

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"sync"
	"testing"

	"github.com/rkeboot/rkeboot/test/bed"
)

var (
	rootFS = flag.String("rootfs", "", "a Debian root file system with OpenStack's packages")
	record = flag.Bool("record", false, "rewrite testdata/replies.jsonl")
)

// cloud starts the real services on a network with no route out.
func cloud(t *testing.T) http.Handler {
	if *rootFS == "" {
		t.Fatal("use `make test-openstack`")
	}
	network := bed.NewNetwork(t)
	services := exec.Command("unshare", "--mount", "--pid", "--kill-child", "sh", "cloud/enter.sh", *rootFS)
	services.Stdout, services.Stderr = os.Stderr, os.Stderr
	network.Daemon(services, 9999)

	r := &recorder{t: t, tokens: map[string]string{}, seen: map[string]exchange{}}
	r.transport = &http.Transport{DialContext: func(ctx context.Context, kind, address string) (net.Conn, error) {
		_, port, _ := net.SplitHostPort(address)
		return network.DialContext(ctx, kind, net.JoinHostPort(bed.HostIP, port))
	}}
	t.Cleanup(func() {
		if *record && !t.Failed() {
			r.save()
		}
	})
	return r
}

// recorder is a proxy that hands out a name in place of each token.
type recorder struct {
	t         *testing.T
	transport http.RoundTripper

	mu     sync.Mutex // also spares SQLite concurrent calls
	tokens map[string]string
	seen   map[string]exchange
}

var userName = regexp.MustCompile(`"name":"(alice|admin)"`)

func (r *recorder) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	e := exchange{Request: describe(request)}
	if token, ok := r.tokens[request.Header.Get("X-Auth-Token")]; ok {
		request.Header.Set("X-Auth-Token", token)
	}
	request.RequestURI = ""
	request.Header.Del("Accept-Encoding")
	reply, err := r.transport.RoundTrip(request)
	if err != nil {
		r.t.Error(err)
		return
	}
	defer reply.Body.Close()
	e.Status = reply.StatusCode
	if e.Body, _ = io.ReadAll(reply.Body); !json.Valid(e.Body) {
		e.Body, _ = json.Marshal(string(e.Body))
	}
	if token := reply.Header.Get("X-Subject-Token"); token != "" {
		e.Token = "token-of-" + userName.FindStringSubmatch(e.Request)[1]
		r.tokens[e.Token] = token
	}
	r.seen[e.Request] = e
	e.write(w)
}

func (r *recorder) save() {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	for _, request := range slices.Sorted(maps.Keys(r.seen)) {
		if err := encoder.Encode(r.seen[request]); err != nil {
			r.t.Fatal(err)
		}
	}
	if err := os.WriteFile("testdata/replies.jsonl", text.Bytes(), 0o644); err != nil {
		r.t.Fatal(err)
	}
}
