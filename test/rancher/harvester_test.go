package rancher

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/rkeboot/rkeboot/test/cli"
)

const (
	importLab     = "import lab"
	credential    = "credential lab-credential --harvester lab"
	cloudProvider = "cloud-provider apps-cloud-provider --harvester lab --guest apps"

	clusterKey    = "provisioning.cattle.io.clusters/fleet-default/lab"
	credentialKey = "secrets/cattle-global-data/lab-credential"
	providerKey   = "secrets/fleet-default/apps-cloud-provider"
)

func (l *lab) harvesterRun(command string, more ...string) cli.Result {
	l.t.Helper()
	return l.run(append(strings.Fields("harvester "+command), more...)...)
}

// unchanged fails the test if do writes to either server.
func (l *lab) unchanged(do func()) {
	l.t.Helper()
	writes := func() []string { return slices.Concat(l.rancher.Writes, l.harvester.Writes) }
	before := writes()
	do()
	if diff := cmp.Diff(before, writes()); diff != "" {
		l.t.Fatalf("want no change:\n%s", diff)
	}
}

type stored struct {
	Metadata struct{ Labels, Annotations map[string]string }
	Data     map[string][]byte
}

func (l *lab) object(key string) (object stored) {
	l.t.Helper()
	if err := json.Unmarshal(l.rancher.Objects[key], &object); err != nil {
		l.t.Fatalf("%s: %v", key, err)
	}
	return object
}

func (l *lab) want(got, want any) {
	l.t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		l.t.Error(diff)
	}
}

func TestEachCommandRunsTwice(t *testing.T) {
	l := newLab(t)
	saved := filepath.Join(t.TempDir(), "lab.yaml")
	for _, c := range []struct{ command, reference string }{
		{importLab + " --save-kubeconfig " + saved, "c-m-00000001"},
		{credential, "cattle-global-data:lab-credential"},
		{cloudProvider, "secret://fleet-default:apps-cloud-provider"},
	} {
		l.unchanged(func() { l.harvesterRun(c.command, "--dry-run").Want(0, "would create") })
		l.want(l.harvesterRun(c.command).Want(0).Stdout, c.reference+"\n")
		l.unchanged(func() {
			l.harvesterRun(c.command, "-o", "json").Want(0, `"changed": false`, `"reference": "`+c.reference+`"`)
			l.harvesterRun(c.command, "--dry-run").Want(0, "nothing to change", c.reference)
		})
	}

	l.want(l.harvester.Registration, `{"url":"`+l.rancher.URL+`/v3/import/`+RegistrationToken+`_c-m-00000001.yaml","insecureSkipTLSVerify":false}`)
	l.want(l.object(clusterKey).Metadata.Labels["provider.cattle.io"], "harvester")
	info, err := os.Stat(saved)
	if err != nil || info.Mode() != 0o600 {
		t.Errorf("the saved kubeconfig: %v, %v", info, err)
	}

	cloud := l.object(credentialKey)
	l.want(len(l.rancher.Tokens), 1)
	for _, token := range l.rancher.Tokens {
		l.want(cloud.Data, map[string][]byte{
			"harvestercredentialConfig-clusterId":         []byte("c-m-00000001"),
			"harvestercredentialConfig-clusterType":       []byte("imported"),
			"harvestercredentialConfig-kubeconfigContent": []byte(l.rancher.Kubeconfig("c-m-00000001", token)),
		})
	}
	l.want(cloud.Metadata.Annotations["field.cattle.io/creatorId"], "user-4dm1n")
	l.want(cloud.Metadata.Annotations["field.cattle.io/name"], "lab-credential")

	provider := l.object(providerKey)
	l.want(provider.Metadata.Annotations["v2prov-secret-authorized-for-cluster"], "apps")
	l.want(string(provider.Data["credential"]), l.rancher.Kubeconfig("local", SecretPrefix+"-of-apps"))

	l.setenv("HARVESTER_URL=")
	l.unchanged(func() { l.harvesterRun(importLab, "--harvester-kubeconfig", saved).Want(0, "nothing to change") })
}

func TestImportByKubeconfigIntoOlderVersions(t *testing.T) {
	l := newLab(t)
	l.rancher.Legacy, l.harvester.Legacy = true, true
	l.setenv("HARVESTER_URL=")
	text := l.harvester.Kubeconfig("local", APIToken)
	careless := strings.Replace(text, "certificate-authority-data", "insecure-skip-tls-verify: true, unused", 1)
	l.unchanged(func() {
		l.harvesterRun(importLab, "--harvester-kubeconfig", cli.File(t, careless)).Want(2, "does not verify its server")
		l.harvesterRun(importLab, "--harvester-kubeconfig", cli.File(t, APIToken)).Want(2, "not a usable kubeconfig")
	})
	l.harvesterRun(importLab, "--harvester-kubeconfig", cli.File(t, text)).Want(0, "without verifying Rancher's certificate")
	l.want(strings.HasPrefix(l.harvester.Registration, "https://"), true)
}

func TestFaultsAndLostReplies(t *testing.T) {
	l := newLab(t)
	l.rancher.Faults["POST /v1/provisioning.cattle.io.clusters"] = []int{503, -504}
	l.rancher.Faults["GET /v3/clusterregistrationtokens"] = []int{500, 500, 500, 500, 502}
	l.rancher.Faults["POST /v1/secrets"] = []int{-502}
	l.harvester.Faults["PATCH /k8s/clusters/local/apis/harvesterhci.io/v1beta1/settings/cluster-registration-url"] = []int{409, -500}
	l.harvesterRun(importLab).Want(0)
	l.harvesterRun(credential).Want(0)
	l.want(len(l.rancher.Clusters), 1)
	l.want(len(l.harvester.Writes), 1)
	l.want(len(l.rancher.Tokens), 1)

	l.rancher.Faults["POST /v1/secrets"] = []int{403}
	l.harvesterRun("credential second --harvester lab").Want(3, "HTTP 403", "administrator")
	l.want(len(l.rancher.Tokens), 1) // the one minted in vain is gone
}

func TestImportTimesOutWithTheCauseAndResumes(t *testing.T) {
	l := newLab(t)
	l.harvester.Complaint = "Get " + l.rancher.manifestURL("c-m-00000001", RegistrationToken) + ": x509: certificate signed by unknown authority"
	l.harvesterRun(importLab, "--timeout", "6s").Want(5, "timed out: Harvester says", "x509", "additional-ca")
	l.unchanged(func() {
		l.harvesterRun(credential, "--timeout", "2s").Want(5, "cluster lab is pending", "finish the import")
		l.harvester.Complaint = ""
		l.harvesterRun(importLab).Want(0)
	})
}

func TestNothingOfOthersIsTouched(t *testing.T) {
	l := newLab(t)
	l.harvesterRun(importLab).Want(0)
	l.harvesterRun(cloudProvider).Want(0)
	theirs := json.RawMessage(`{"metadata": {}}`)
	l.rancher.Objects[credentialKey], l.rancher.Objects[clusterKey+"2"] = theirs, theirs
	notes := cli.File(t, "my notes")
	l.unchanged(func() {
		l.harvesterRun(credential).Want(3, "rkeboot did not create it")
		l.harvesterRun(cloudProvider, "--guest", "other").Want(3, `v2prov-secret-authorized-for-cluster is "apps"`)
		l.harvesterRun("import other").Want(3, "already registered", "as cluster c-m-00000001")
		l.harvesterRun(importLab, "--save-kubeconfig", notes).Want(3, "exists, and is not a working kubeconfig")
	})
	l.addHarvester()
	l.rancher.Clusters = append(l.rancher.Clusters, &Cluster{ID: "c-abcde", Name: "shown", State: "active"})
	l.unchanged(func() {
		l.harvesterRun(importLab).Want(3, "exists for another purpose")
		l.harvesterRun("import shown").Want(3, "already shows cluster c-abcde as shown")
		l.harvesterRun("import lab2").Want(3, "rkeboot did not create it")
	})
	l.harvesterRun("import second").Want(0, "c-m-00000003")
	l.harvesterRun("credential second --harvester second").Want(0)
	l.want(string(l.object("secrets/cattle-global-data/second").Data["harvestercredentialConfig-clusterId"]), "c-m-00000003")
}

func TestImportAcceptsWhatTheUIImported(t *testing.T) {
	l := newLab(t)
	l.rancher.Clusters = []*Cluster{{ID: "c-abcde", Name: "lab", State: "active"}}
	l.harvester.Registration = l.rancher.manifestURL("c-abcde", SecretPrefix+"sincerotated")
	l.unchanged(func() { l.harvesterRun(importLab).Want(0, "nothing to change", "c-abcde") })
}

// The example's comment holds commands, whose references its objects must use.
func TestExampleUsesTheReferences(t *testing.T) {
	l := newLab(t)
	example, err := os.ReadFile("../../cloudinit/examples/rancher-cluster.yaml")
	if err != nil {
		t.Fatal(err)
	}
	var references []string
	for _, command := range regexp.MustCompile(`# +rkeboot harvester (.*)`).FindAllSubmatch(example, -1) {
		references = append(references, l.harvesterRun(string(command[1])).Want(0).Stdout)
	}
	guest := l.object(providerKey).Metadata.Annotations["v2prov-secret-authorized-for-cluster"]
	for _, line := range []string{
		"cloudCredentialSecretName: " + references[1],
		"cloud-provider-config: " + references[2],
		"kind: Cluster\nmetadata:\n  name: " + guest + " ",
	} {
		if !strings.Contains(string(example), line) {
			t.Errorf("the example lacks %q", line)
		}
	}
}

func TestRefusals(t *testing.T) {
	l := newLab(t)
	l.rancher.Settings["server-url"] = ""
	l.rancher.Clusters = []*Cluster{
		{ID: "c-1", Name: "twin"}, {ID: "c-2", Name: "twin"},
		{ID: "c-3", Name: "apps", Provider: "rke2"},
		{ID: "c-4", Name: "by-hand", Provider: "harvester", State: "active"},
	}
	l.unchanged(func() {
		l.harvesterRun(importLab).Want(3, "server-url is empty")
		l.harvesterRun(importLab, "--timeout", "0").Want(2, "leaves no time")
		l.harvesterRun("import local").Want(2, "keeps the name")
		l.harvesterRun("import My_Lab").Want(2, "cannot name a cluster")
		l.harvesterRun("credential ../x --harvester lab").Want(2, "cannot name a credential")
		l.harvesterRun("credential c").Want(2, `"harvester" not set`)
		l.harvesterRun(credential).Want(3, `no cluster named "lab"`)
		l.harvesterRun(credential, "--harvester", "twin").Want(3, `2 clusters are named "twin"`)
		l.harvesterRun(credential, "--harvester", "apps").Want(3, "apps is not a Harvester")
		l.harvesterRun(cloudProvider, "--harvester", "by-hand", "--namespace", "vms").Want(3, `namespaces "vms" not found`)
	})
}
