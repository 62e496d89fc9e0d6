package rancher

import (
	"crypto/rand"
	"encoding/json"
	"net/http"
	"strconv"
)

// Harvester is an http.Handler. Set URL and CA once it is served.
type Harvester struct {
	server
	// Registration is the value of its setting cluster-registration-url.
	Registration string
	// Complaint, if set, is why it cannot apply a registration.
	Complaint string

	rancher *Rancher
	uid     string
	version int
}

// NewHarvester returns a Harvester that can reach the given Rancher.
func NewHarvester(rancher *Rancher) *Harvester {
	s := &Harvester{rancher: rancher, uid: rand.Text()}
	s.init()
	const setting = "/k8s/clusters/local/apis/harvesterhci.io/v1beta1/settings/cluster-registration-url"
	s.handle("GET "+setting, s.read)
	s.handle("PATCH "+setting, s.patch)
	s.handle("POST /v1/management.cattle.io.clusters/{id}", s.generateKubeconfig)
	return s
}

func (s *Harvester) read(w http.ResponseWriter, _ *http.Request) {
	setting := fields{"metadata": fields{"uid": s.uid, "resourceVersion": strconv.Itoa(s.version)}, "value": s.Registration}
	if !s.Legacy {
		setting["default"] = `{"url":"","insecureSkipTLSVerify":false}`
	}
	if s.Complaint != "" && s.Registration != "" {
		setting["status"] = fields{"conditions": []fields{{"type": "configured", "status": "False", "message": s.Complaint}}}
	} else {
		s.reconcile()
	}
	reply(w, http.StatusOK, setting)
}

func (s *Harvester) patch(w http.ResponseWriter, r *http.Request) {
	var patch struct {
		Metadata struct{ ResourceVersion string }
		Value    string
	}
	switch err := json.NewDecoder(r.Body).Decode(&patch); {
	case err != nil || r.Header.Get("Content-Type") != "application/merge-patch+json":
		fail(w, http.StatusUnsupportedMediaType, "not a merge patch")
	case patch.Metadata.ResourceVersion != strconv.Itoa(s.version):
		fail(w, http.StatusConflict, "the object has been modified")
	default:
		s.wrote(r)
		s.Registration = patch.Value
		s.version++
		s.read(w, r)
	}
}

// reconcile connects the cluster whose manifest the setting names.
func (s *Harvester) reconcile() {
	value := struct{ URL string }{s.Registration}
	if !s.Legacy {
		_ = json.Unmarshal([]byte(s.Registration), &value) // a bare URL stands
	}
	s.rancher.Applied(value.URL)
}
