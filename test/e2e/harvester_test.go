//go:build e2e

package e2e

import (
	"encoding/json"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"gopkg.in/yaml.v3"
	"k8s.io/client-go/discovery"

	"github.com/rkeboot/rkeboot/test/bed"
	"github.com/rkeboot/rkeboot/test/cli"
	"github.com/rkeboot/rkeboot/test/rancher"
)

// A real kube-apiserver holds Harvester's setting, and then judges the objects
// that the example's commands sent to Rancher, and the example's own.
func TestHarvesterObjectsAreValid(t *testing.T) {
	t.Parallel()
	server := bed.NewAPIServer(t)
	api := discovery.NewDiscoveryClientForConfigOrDie(server.Admin).RESTClient()
	create := func(documents string) {
		for document := range strings.SplitSeq(documents, "\n---\n") {
			var err error
			bed.Eventually(t, "the object's kind", func() bool {
				var status int
				err = api.Post().AbsPath(collectionOf(t, document)).Param("fieldValidation", "Strict").
					SetHeader("Content-Type", "application/yaml").Body([]byte(document)).Do(t.Context()).StatusCode(&status).Error()
				return status != http.StatusNotFound
			})
			if err != nil {
				t.Fatalf("%v\n%s", err, document)
			}
		}
	}
	read := func(path string) string {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	create(read("../rancher/testdata/crds.yaml"))
	create("{apiVersion: v1, kind: Namespace, metadata: {name: fleet-default}}")
	create("{apiVersion: v1, kind: Namespace, metadata: {name: cattle-global-data}}")
	create(`{apiVersion: harvesterhci.io/v1beta1, kind: Setting, metadata: {name: cluster-registration-url}, default: '{"url": ""}'}`)

	manager := rancher.NewRancher()
	manager.ServedAt(rancher.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var setting struct{ Value string }
		var value struct{ URL string }
		body, _ := api.Get().AbsPath("/apis/harvesterhci.io/v1beta1/settings/cluster-registration-url").DoRaw(r.Context())
		if json.Unmarshal(body, &setting) == nil && json.Unmarshal([]byte(setting.Value), &value) == nil {
			manager.Applied(value.URL)
		}
		manager.ServeHTTP(w, r)
	})))
	env := []string{"RANCHER_URL=" + manager.URL, "RANCHER_TOKEN_KEY=" + rancher.APIToken, "RANCHER_CA_FILE=" + cli.File(t, manager.CA)}

	example := read("../../cloudinit/examples/rancher-cluster.yaml")
	for _, command := range regexp.MustCompile(`# +rkeboot (harvester .*)`).FindAllStringSubmatch(example, -1) {
		args := append(strings.Fields(command[1]), "--timeout", "2m")
		if args[1] == "import" {
			args = append(args, "--harvester-kubeconfig", server.Kubeconfig)
		}
		cli.Run(t, env, args...).Want(0, "create")
		cli.Run(t, env, args...).Want(0, "nothing to change")
	}
	if len(manager.Objects) != 3 {
		t.Fatalf("want a Cluster and two Secrets, got %d objects", len(manager.Objects))
	}
	for _, object := range manager.Objects {
		create(string(object))
	}
	create(example)
}

func collectionOf(t *testing.T, document string) string {
	var object struct {
		APIVersion string `yaml:"apiVersion"`
		Kind       string
		Metadata   struct{ Namespace string }
	}
	if err := yaml.Unmarshal([]byte(document), &object); err != nil {
		t.Fatal(err)
	}
	path := "/apis/" + object.APIVersion
	if object.APIVersion == "v1" {
		path = "/api/v1"
	}
	if object.Metadata.Namespace != "" {
		path += "/namespaces/" + object.Metadata.Namespace
	}
	return path + "/" + strings.ToLower(object.Kind) + "s"
}
