package main

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"time"
)

const (
	nodesPath         = "/api/v1/nodes"
	etcdLabel         = "node-role.kubernetes.io/etcd"
	controlPlaneLabel = "node-role.kubernetes.io/control-plane"
)

// object is JSON on its way out. What is read has a type.
type object = map[string]any

func encode(value any) []byte { return must(json.Marshal(value)) }

type metadata struct {
	Name, Namespace, UID, ResourceVersion, DeletionTimestamp string
	Labels, Annotations                                      map[string]string
}

type list[Item any] struct {
	Metadata metadata
	Items    []Item
}

type nodeObject struct {
	Metadata metadata
	Spec     struct {
		Unschedulable bool
		Taints        []struct{ Key, Effect string }
	}
	Status struct{ Conditions conditions }
}

// api is a Kubernetes client with one identity.
type api struct {
	url    string
	client *http.Client
}

func newAPI(url string, ca, user keyPair) *api { return &api{url, newClient(clientTLS(ca, user))} }

// do sends body and decodes into answer; either may be nil. A PATCH is a JSON merge patch.
func (a *api) do(method, path string, body, answer any) error {
	var payload []byte
	if body != nil {
		payload = encode(body)
	}
	request := must(http.NewRequest(method, a.url+path, bytes.NewReader(payload)))
	request.Header.Set("Content-Type", "application/json")
	if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}
	received, err := exchange(a.client, request)
	if err != nil || answer == nil {
		return err
	}
	return json.Unmarshal(received, answer)
}

// ensure creates an object unless it exists.
func (a *api) ensure(path string, body object) error {
	if err := a.do(http.MethodPost, path, body, nil); !hasStatus(err, http.StatusConflict) {
		return err
	}
	return nil
}

// follow hands act the list at a path with a query, whenever it changes and every few seconds.
func follow[Item any](a *api, query string, act func([]Item) error) {
	for {
		var current list[Item]
		if a.do(http.MethodGet, query, nil, &current) != nil || act(current.Items) != nil {
			time.Sleep(retryPause)
			continue
		}
		watch := a.url + query + "&watch=true&timeoutSeconds=3&resourceVersion=" + current.Metadata.ResourceVersion
		if events, err := a.client.Do(must(http.NewRequest(http.MethodGet, watch, nil))); err == nil {
			_, _ = events.Body.Read(make([]byte, 1)) // any event, or the end, is a reason to look again
			_ = events.Body.Close()
		}
		time.Sleep(50 * time.Millisecond) // changes come in bursts
	}
}

// byPath and embedded are the two ways in which a kubeconfig names a file.
func byPath(path string) string { return ": " + path }

func embedded(path string) string {
	return "-data: " + base64.StdEncoding.EncodeToString(must(os.ReadFile(path)))
}

func kubeconfig(url string, ca, user keyPair, refer func(path string) string) []byte {
	return fmt.Appendf(nil, `apiVersion: v1
clusters:
- cluster:
    certificate-authority%s
    server: %s
  name: default
contexts:
- context:
    cluster: default
    user: default
  name: default
current-context: default
kind: Config
users:
- name: default
  user:
    client-certificate%s
    client-key%s
`, refer(ca.crt()), url, refer(user.crt()), refer(user.key()))
}
