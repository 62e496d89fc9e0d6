package openstack

import (
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/rkeboot/rkeboot/internal/report"
	"github.com/rkeboot/rkeboot/test/cli"
	"github.com/rkeboot/rkeboot/test/rancher"
)

// sound names resources with which nothing is wrong. A later flag overrides it.
const sound = "--flavor node --image ubuntu --network nodes --nodes 3 "

func check(t *testing.T, env []string, flags string) cli.Result {
	t.Helper()
	return cli.Run(t, env, strings.Fields("openstack check "+flags)...)
}

func serve(t *testing.T, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// TestCloud runs against the recording, or with the openstack tag against the
// real services. The resources are those of cloud/seed.py.
func TestCloud(t *testing.T) {
	services := cloud(t)
	proxy := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet && r.URL.Path != "/v3/auth/tokens" {
			t.Errorf("a check must only read, and sent %s %s", r.Method, r.URL)
		}
		services.ServeHTTP(w, r)
	}))
	t.Run("findings", func(t *testing.T) { testFindings(t, proxy) })
	t.Run("four classic faults", func(t *testing.T) { testClassicFaults(t, proxy) })
	t.Run("credentials", func(t *testing.T) { testCredentials(t, proxy) })
	t.Run("machine config", func(t *testing.T) { testMachineConfig(t, proxy) })
}

func testFindings(t *testing.T, proxy string) {
	for _, c := range []struct {
		user, flags string
		exit        int
		want        []string
	}{
		{"alice", "--security-group cluster", 0, []string{
			"pass token alice in project k8s", "pass root-disk flavor node gives a root disk of 40 GiB",
			"pass compute-quota instances: need 3, 10 left; cores: need 6, 20 left; ram: need 12288, 51200 left",
			"pass router edge has an external gateway", "pass cluster-ports", "pass cni-ports", "pass zone available: nova",
			"unknown compute-services", "unknown neutron-agents"}},
		{"alice", "", 0, []string{"pass security-groups in this project: default"}},
		{"admin", "", 3, []string{"fail neutron-agents dead: L3 agent on network1", "warn compute-services down: nova-compute on compute2"}},

		{"alice", "--flavor nothing", 3, []string{`fail flavor this project has no flavor "nothing"`, "unknown root-disk", "unknown compute-quota"}},
		{"alice", "--flavor node-id", 0, []string{"pass flavor node has 2 vCPU"}},
		{"alice", "--flavor tiny", 3, []string{"the image demands 1024 MiB", "root disk of 2.0 GiB, and image ubuntu needs 3.5 GiB"}},
		{"alice", "--flavor small", 3, []string{"fail root-disk flavor small gives a root disk of 8.0 GiB; a node needs 10 GiB"}},
		{"alice", "--flavor diskless", 3, []string{"fail root-disk", "Nova lets only administrators boot that"}},
		{"admin", "--flavor diskless --image unsized", 3, []string{"unknown root-disk flavor diskless has disk=0"}},
		{"alice", "--flavor diskless --volume-size 40", 3, []string{"fail root-disk", "pass volume-quota"}},
		{"alice", "--flavor diskless --boot-from-volume --volume-size 15", 0, []string{"warn root-disk the volume gives a root disk of 15 GiB"}},
		{"alice", "--boot-from-volume --volume-size 3", 3, []string{"fail root-disk the volume gives a root disk of 3.0 GiB, and image ubuntu needs 3.5 GiB"}},

		{"alice", "--image unsized", 0, []string{"unknown root-disk"}},
		{"alice", "--image demanding", 3, []string{"image demanding needs 50 GiB", "whose disk has 50 GiB or more"}},
		{"alice", "--image uploading", 3, []string{"fail image uploading is queued"}},
		{"alice", "--image twin", 3, []string{`fail image 3 images are named "twin"`}},
		{"alice", "--image community", 3, []string{"a community or hidden image must be given by ID"}},
		{"alice", "--image c0c0c0c0-0000-4000-8000-000000000001", 0, []string{"pass image community is active"}},
		{"alice", "--image c0c0c0c0-0000-4000-8000-000000000002", 3, []string{"this project has no image"}},

		{"alice", "--nodes 10", 0, []string{"instances: need 10, 10 left"}},
		{"alice", "--nodes 13 --volume-size 80 --floating-ip-pool public", 3, []string{
			"quota set --instances 13 --cores 26 --ram 53248", "quota set --ports 16 --floating-ips 13",
			"quota set --volumes 13 --gigabytes 1040", "pass floating-pool"}},
		{"alice", "--floating-ip-pool inner", 3, []string{"fail floating-pool inner is not an external network"}},
		{"alice", "--availability-zone east", 3, []string{`fail zone zone "east" is not available fix: pick one of: nova`}},
		{"admin", "--availability-zone east", 3, []string{"fail compute-services no nova-compute is up and enabled for east"}},
		{"alice", "--region RegionTwo", 3, []string{"the catalog has no public compute service in RegionTwo"}},

		{"alice", "--network nothing", 3, []string{`this project has no network "nothing"`, "unknown router", "unknown cluster-ports"}},
		{"alice", "--network bare", 3, []string{"fail network network bare has no subnet"}},
		{"alice", "--network public", 3, []string{"to which only administrators can attach"}},
		{"alice", "--network inner", 3, []string{"fail router inner has no external gateway", "router set --external-gateway"}},
		{"alice", "--network island", 3, []string{"fail router no router holds 10.13.0.1", "pass cluster-ports island has port security off"}},
		{"alice", "--network island --security-group cluster", 3, []string{"Nova refuses security groups there"}},
		{"alice", "--network campus", 0, []string{"unknown router campus belongs to another project"}},
		{"admin", "--network campus", 3, []string{"pass router campus is a provider network"}},
		{"alice", "--network static", 3, []string{"fail user-data 10.11.0.0/24 has no DHCP and there is no config drive"}},
		{"alice", "--network static --config-drive", 0, []string{"pass user-data"}},

		{"admin", "--security-group foreign", 3, []string{`this project has no security group "foreign"`, "unknown cluster-ports"}},
		{"alice", "--security-group classic,missing-half", 0, []string{"pass cluster-ports", "pass cni-ports"}},
		{"alice", "--security-group classic,missing-half --cni cilium", 0, []string{"warn cni-ports no ingress rule for TCP 4240"}},
		{"alice", "--security-group classic,missing-half --cni calico", 3, []string{"fail cni-ports", "TCP 5473"}},
		{"alice", "--security-group classic --distribution k3s --cni none", 0, []string{"pass cluster-ports"}},
	} {
		t.Run(c.user+" "+c.flags, func(t *testing.T) {
			check(t, OpenRC(proxy, c.user), sound+c.flags).Want(c.exit, c.want...).Without("not recorded", "-password", "token-of")
		})
	}
}

func testClassicFaults(t *testing.T, proxy string) {
	manager := rancher.NewRancher()
	manager.ServedAt(rancher.Serve(t, manager))
	manager.Settings["server-url"] = ""
	env := append(OpenRC(proxy, "admin"), "RANCHER_URL="+manager.URL, "RANCHER_TOKEN_KEY="+rancher.APIToken, "RANCHER_CA_FILE="+cli.File(t, manager.CA))

	failed := map[string]string{}
	for _, run := range []cli.Result{
		check(t, env, sound+"--flavor diskless --security-group classic -o json"),
		cli.Run(t, env, "rancher", "check", "-o", "json"),
	} {
		var result struct{ Checks report.Findings }
		run.Want(3).Decode(&result)
		for _, finding := range result.Checks.With(report.Fail) {
			failed[finding.ID] = finding.Observed + " => " + finding.Fix
		}
	}
	want := map[string]string{
		"root-disk":      `disk=0.* 3\.5 GiB.* => pick a flavor whose disk has 20 GiB or more, or boot from a volume`,
		"cluster-ports":  `TCP 9345.* => openstack security group rule create --ingress --protocol tcp --dst-port 9345 --remote-ip 10.10.0.0/24`,
		"cni-ports":      `UDP 8472.* only 192.168.0.0/24 => .* --protocol udp --dst-port 8472 --remote-ip 10.10.0.0/24`,
		"neutron-agents": `dead: L3 agent on network1 => restart neutron-l3-agent on network1`,
		"server-url":     `server-url is empty.* => set it under Global Settings`,
	}
	for id, pattern := range want {
		if !regexp.MustCompile(pattern).MatchString(failed[id]) {
			t.Errorf("%s: got %q, want %q", id, failed[id], pattern)
		}
	}
	if len(failed) != len(want) {
		t.Errorf("sound things failed too: %v", failed)
	}
}

func testCredentials(t *testing.T, proxy string) {
	// As Horizon offers it: no password.
	cloudsYAML := "OS_CLIENT_CONFIG_FILE=" + cli.File(t, `
clouds:
  lab:
    auth: {auth_url: "http://openstack.test:5000", username: alice, user_domain_name: Default, project_name: k8s, project_domain_id: default}
    region_name: RegionOne
    identity_api_version: 3
  empty:
    region_name: RegionOne
`)
	env := []string{"HTTP_PROXY=" + proxy, cloudsYAML, "OS_PASSWORD=alice-password"}
	check(t, env, sound+"--cloud lab").Want(0, "pass token alice")
	check(t, append(env, "OS_CLOUD=lab"), sound).Want(0, "pass token alice")
	check(t, env, sound+"--cloud other").Want(2, `cloud "other" not found`)
	check(t, env, sound+"--cloud empty").Want(2, "no auth section")
	check(t, env, sound).Want(2, "no OpenStack credentials")

	alice := OpenRC(proxy, "alice")
	check(t, append(alice, "OS_USER_DOMAIN_ID=default"), sound).Want(0, "pass token alice")
	check(t, append(alice, "OS_PASSWORD=mistyped"), sound).Want(3, "fail token", "HTTP 401", "check the user, password").Without("mistyped")
	check(t, append(alice, "OS_PROJECT_NAME="), sound).Want(3, "the token is for no project")
}

func testMachineConfig(t *testing.T, proxy string) {
	const config = `
kind: OpenstackConfig
apiVersion: rke-machine-config.cattle.io/v1
flavorName: diskless
flavorId: ""
imageName: ubuntu
netName: static
secGroups: cluster,classic
configDrive: true
bootFromVolume: true
volumeSize: "40"
tenantName: k8s
`
	with := func(text string) cli.Result {
		return check(t, OpenRC(proxy, "alice"), "--nodes 3 --machine-config "+cli.File(t, text))
	}
	with("kind: Cluster\n---"+config+"---\n").Want(0, "the volume gives a root disk of 40 GiB", "gigabytes: need 120", "cluster, classic")
	with("kind: List\nitems:\n-"+strings.ReplaceAll(config, "\n", "\n  ")).Want(0, "pass root-disk")
	with(strings.Replace(config, "k8s", "other", 1)).Want(3, "the credentials are for project k8s, and the machine config for other")
	with(strings.Replace(config, `flavorId: ""`, "flavorId: x", 1)).Want(2, "refuses flavorName together with flavorId")
	with(strings.Replace(config, `"40"`, "40G", 1)).Want(2, `volumeSize "40G"`)
	with(config+"---"+config).Want(2, "2 objects of kind OpenstackConfig")
	with("just words").Want(2, "does not start a Kubernetes object")
}

func TestUsage(t *testing.T) {
	for flags, want := range map[string]string{
		"--flavor node":                      "a flavor, an image and a network are needed",
		sound + "--nodes 0":                  "cannot check for 0 nodes",
		sound + "--boot-from-volume":         "a volume cannot have 0 GiB",
		sound + "--cni weave":                `unknown CNI "weave"`,
		sound + "--distribution rke":         `unknown distribution "rke"`,
		"--machine-config absent":            "no such file",
		"--machine-config - --flavor larger": "[flavor machine-config] were all set",
	} {
		check(t, nil, flags).Want(2, want)
	}
	cli.Run(t, nil, "openstack", "chek").Want(2, "unknown command")
}

func TestServerErrors(t *testing.T) {
	var failedOnce sync.Map
	flaky := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, again := failedOnce.LoadOrStore(r.URL.Host, true); !again || r.URL.Port() == "8776" {
			http.Error(w, "<html>no backend</html>", http.StatusServiceUnavailable)
			return
		}
		Replay(w, r)
	}))
	check(t, OpenRC(flaky, "alice"), sound).Want(0)
	check(t, OpenRC(flaky, "alice"), sound+"--volume-size 40").Want(3, "fail volume-quota", "HTTP 503 Service Unavailable")
}

func TestTLSIsAlwaysVerified(t *testing.T) {
	var logins atomic.Int32
	keystone := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		logins.Add(1)
		r.URL.Scheme, r.URL.Host = "http", "openstack.test:5000"
		Replay(w, r)
	}))
	defer keystone.Close()
	env := append(OpenRC(serve(t, http.HandlerFunc(Replay)), "alice"), "OS_AUTH_URL="+keystone.URL)
	check(t, env, sound).Want(3, "fail token", "name the cloud's CA in OS_CACERT")

	careless := cli.File(t, "clouds: {lab: {verify: false, auth: {auth_url: '"+keystone.URL+"', user_id: u}}}")
	check(t, append(env, "OS_CLIENT_CONFIG_FILE="+careless), sound+"--cloud lab").Want(3, "verify: false is not followed", "fail token")
	if logins.Load() > 0 {
		t.Fatal("a password went to a server that was not verified")
	}

	ca := cli.File(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: keystone.Certificate().Raw})))
	check(t, append(env, "OS_CACERT="+ca), sound).Want(0, "pass token")
}
