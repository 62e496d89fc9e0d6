// Package openstack replays replies that were recorded from the real OpenStack
// services in cloud/. `make record-openstack` records them again.
//
// The cloud's host name resolves nowhere. rkeboot reaches it through
// HTTP_PROXY, so a replay needs no change to the catalog or to paging links.
package openstack

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"sync"
)

// AuthURL is Keystone's address.
const AuthURL = "http://openstack.test:5000/v3"

//go:embed testdata/replies.jsonl
var recorded []byte

// An exchange is one call. A login is told apart by its body, and any other
// call by its token, which is recorded as the user's name.
type exchange struct {
	Request string          `json:"request"`
	Status  int             `json:"status"`
	Token   string          `json:"token,omitempty"`
	Body    json.RawMessage `json:"body"`
}

func describe(r *http.Request) string {
	body, _ := io.ReadAll(r.Body) // a short body matches nothing
	r.Body = io.NopCloser(bytes.NewReader(body))
	return fmt.Sprintf("%s %s %s%s", r.Method, r.URL, r.Header.Get("X-Auth-Token"), body)
}

func (e exchange) write(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Subject-Token", e.Token)
	w.WriteHeader(e.Status)
	_, _ = w.Write(e.Body)
}

var exchanges = sync.OnceValue(func() map[string]exchange {
	all := map[string]exchange{}
	for line := range bytes.Lines(recorded) {
		var e exchange
		if err := json.Unmarshal(line, &e); err != nil {
			panic(err)
		}
		all[e.Request] = e
	}
	return all
})

// Replay answers as a proxy in front of the recorded cloud.
func Replay(w http.ResponseWriter, r *http.Request) {
	e, ok := exchanges()[describe(r)]
	if !ok {
		e = exchange{Status: http.StatusTeapot, Body: []byte(`{"error": {"message": "not recorded: run make record-openstack"}}`)}
	}
	e.write(w)
}

// OpenRC is the environment of the member "alice" or of "admin", in project k8s.
func OpenRC(proxy, user string) []string {
	return []string{
		"HTTP_PROXY=" + proxy,
		"OS_AUTH_URL=" + AuthURL,
		"OS_USERNAME=" + user,
		"OS_PASSWORD=" + user + "-password",
		"OS_USER_DOMAIN_NAME=Default",
		"OS_PROJECT_NAME=k8s",
		"OS_PROJECT_DOMAIN_ID=default",
		"OS_REGION_NAME=RegionOne",
		"OS_INTERFACE=public",
		"OS_IDENTITY_API_VERSION=3",
	}
}
