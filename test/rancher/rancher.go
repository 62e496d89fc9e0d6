package rancher

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
)

// RegistrationToken registers machines, and Harvesters.
const RegistrationToken = SecretPrefix + "registration"

const (
	machineToken = SecretPrefix + "-of-a-machine"
	// PlanPath is what a registered agent reads.
	PlanPath = "/k8s/clusters/local/api/v1/namespaces/fleet-default/secrets/custom-1-machine-plan"
)

// Rancher is an http.Handler. Set URL and CA once it is served.
type Rancher struct {
	server
	Settings map[string]string
	// Objects holds each as it was sent, by "collection/namespace/name".
	Objects  map[string]json.RawMessage
	Clusters []*Cluster
	// Agent is the system agent's program; without one, its URL gives the UI.
	Agent []byte
	// Unprepared is how often a good token is called unknown, as for a new cluster.
	Unprepared int
	// Machines has the headers of every registration.
	Machines []http.Header
}

// Cluster is a management cluster.
type Cluster struct {
	ID, Name, Provider, State string

	idReads, tokenReads int
}

// late is how often an ID, or a token, is asked for before it is there.
const late = 2

// NewRancher returns a freshly installed Rancher: no server-url yet.
func NewRancher() *Rancher {
	s := &Rancher{Settings: map[string]string{"server-url": "", "cacerts": "", "agent-tls-mode": "strict"}, Objects: map[string]json.RawMessage{}}
	s.init()
	s.handle("GET /v3/settings/{name}", func(w http.ResponseWriter, r *http.Request) {
		if value, ok := s.Settings[r.PathValue("name")]; ok {
			reply(w, http.StatusOK, fields{"value": value})
		} else {
			fail(w, http.StatusNotFound, "not found")
		}
	})
	s.handle("POST /v1/{collection}", s.create)
	s.handle("GET /v1/{collection}/{namespace}/{name}", s.read)
	s.handle("GET /v3/clusters", s.listClusters)
	s.handle("GET /v3/clusters/{id}", func(w http.ResponseWriter, r *http.Request) {
		reply(w, http.StatusOK, s.cluster(r.PathValue("id")).view())
	})
	s.handle("POST /v3/clusters/{id}", s.generateKubeconfig)
	s.handle("GET /v3/clusterregistrationtokens", s.listTokens)
	s.handle("POST /k8s/clusters/{id}/v1/harvester/kubeconfig", s.serviceAccount)

	s.mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "ok") })
	s.mux.HandleFunc("GET /cacerts", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, s.Settings["cacerts"]) })
	s.mux.HandleFunc("GET /assets/{name}", s.asset)
	s.mux.HandleFunc("GET /v3/connect/agent", s.connect)
	s.mux.HandleFunc("GET "+PlanPath, func(w http.ResponseWriter, r *http.Request) {
		if bearer(r) != machineToken {
			fail(w, http.StatusUnauthorized, "must authenticate")
		}
	})
	return s
}

// ServedAt completes the installation as an administrator would.
func (s *Rancher) ServedAt(url, ca string) {
	s.URL, s.CA, s.Settings["server-url"], s.Settings["cacerts"] = url, ca, url, ca
}

func (s *Rancher) create(w http.ResponseWriter, r *http.Request) {
	var object struct {
		Kind     string
		Metadata struct{ Name, Namespace string }
	}
	body, _ := io.ReadAll(r.Body)
	if err := json.Unmarshal(body, &object); err != nil {
		fail(w, http.StatusUnprocessableEntity, err.Error())
		return
	}
	key := r.PathValue("collection") + "/" + object.Metadata.Namespace + "/" + object.Metadata.Name
	if s.Objects[key] != nil {
		fail(w, http.StatusConflict, "already exists")
		return
	}
	s.wrote(r)
	s.Objects[key] = body
	if object.Kind == "Cluster" {
		s.Clusters = append(s.Clusters, &Cluster{ID: fmt.Sprintf("c-m-%08d", len(s.Clusters)+1), Name: object.Metadata.Name, State: "pending"})
	}
	reply(w, http.StatusCreated, json.RawMessage(body))
}

func (s *Rancher) read(w http.ResponseWriter, r *http.Request) {
	var object fields
	if json.Unmarshal(s.Objects[strings.TrimPrefix(r.URL.Path, "/v1/")], &object) != nil {
		fail(w, http.StatusNotFound, "not found")
		return
	}
	for _, c := range s.Clusters {
		if object["kind"] == "Cluster" && c.Name == r.PathValue("name") {
			if c.idReads++; c.idReads > late {
				object["status"] = fields{"clusterName": c.ID}
			}
		}
	}
	reply(w, http.StatusOK, object)
}

func (s *Rancher) cluster(id string) *Cluster {
	for _, c := range s.Clusters {
		if c.ID == id {
			return c
		}
	}
	return &Cluster{}
}

// view moves a cluster whose agent has connected on to active.
func (c *Cluster) view() fields {
	view := fields{"id": c.ID, "name": c.Name, "provider": c.Provider, "state": c.State}
	if c.State == "waiting" {
		view["transitioningMessage"] = "Waiting for API to be available"
		c.State, c.Provider = "active", "harvester"
	}
	return view
}

func (s *Rancher) listClusters(w http.ResponseWriter, r *http.Request) {
	var all []fields
	for _, c := range s.Clusters {
		if c.Name == r.FormValue("name") {
			all = append(all, c.view())
		}
	}
	page(w, r, all)
}

func (s *Rancher) manifestURL(id, token string) string {
	return s.Settings["server-url"] + "/v3/import/" + token + "_" + id + ".yaml"
}

// Applied connects the cluster of a manifest, as applying that manifest would.
func (s *Rancher) Applied(manifestURL string) {
	s.Lock()
	defer s.Unlock()
	for _, c := range s.Clusters {
		if c.State == "pending" && manifestURL == s.manifestURL(c.ID, RegistrationToken) {
			c.State = "waiting"
		}
	}
}

func (s *Rancher) listTokens(w http.ResponseWriter, r *http.Request) {
	c := s.cluster(r.FormValue("clusterId"))
	token := RegistrationToken
	if c.tokenReads++; c.tokenReads <= late*2 { // two pages a read
		token = ""
	}
	page(w, r, []fields{
		{"name": "crt-expired", "token": "old", "manifestUrl": s.manifestURL(c.ID, "old")},
		{"name": "default-token", "token": token, "manifestUrl": s.manifestURL(c.ID, token)},
	})
}

func (s *Rancher) serviceAccount(w http.ResponseWriter, r *http.Request) {
	var request struct{ Namespace, ServiceAccountName, ClusterRoleName string }
	_ = json.NewDecoder(r.Body).Decode(&request)
	switch {
	case s.cluster(r.PathValue("id")).State != "active":
		http.Error(w, "cluster agent disconnected", http.StatusServiceUnavailable)
	case request.ClusterRoleName != "harvesterhci.io:cloudprovider" || request.ServiceAccountName == "":
		http.Error(w, "invalid request", http.StatusUnprocessableEntity)
	case request.Namespace != "default":
		reply(w, http.StatusBadRequest, fields{"errors": []string{fmt.Sprintf("namespaces %q not found", request.Namespace)}})
	default:
		s.wrote(r)
		reply(w, http.StatusOK, s.Kubeconfig("local", SecretPrefix+"-of-"+request.ServiceAccountName))
	}
}

func (s *Rancher) asset(w http.ResponseWriter, r *http.Request) {
	if s.Agent == nil || !strings.HasPrefix(r.PathValue("name"), "rancher-system-agent-") {
		userInterface(w, r)
		return
	}
	_, _ = w.Write(s.Agent)
}

func (s *Rancher) connect(w http.ResponseWriter, r *http.Request) {
	switch {
	case r.Header.Get("X-Cattle-Id") == "":
		http.Error(w, "unauthorized", http.StatusUnauthorized)
	case bearer(r) != RegistrationToken || s.Unprepared > 0:
		s.Unprepared--
		http.Error(w, "machine not found by request", http.StatusInternalServerError)
	default:
		s.Machines = append(s.Machines, r.Header)
		reply(w, http.StatusOK, fields{
			"kubeConfig": s.Kubeconfig("local", machineToken),
			"namespace":  "fleet-default",
			"secretName": "custom-1-machine-plan",
		})
	}
}
