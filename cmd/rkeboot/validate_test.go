package main

import (
	"strings"
	"testing"

	"github.com/rkeboot/rkeboot/internal/report"
)

// Beginnings of files. Every secret in these tests holds the word canary.
const (
	anAgent    = "server: https://10.0.0.1:9345\ntoken: canary-password\n"
	aServer    = "role: server\n"
	aK3sServer = "role: server\ndistribution: k3s\n"
	aRancher   = "rancher:\n  url: https://rancher.example.com\n  token: canary\n  roles: [worker]\n"
	aDigest    = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
)

// verdicts maps a file to what validate must say about it; "" is a near miss that must pass.
type verdicts map[string]string

func (v verdicts) check(t *testing.T) {
	t.Helper()
	for file, want := range v {
		var stdout, stderr strings.Builder
		code := run(t.Context(), []string{"validate", "--config", "-"}, strings.NewReader(file), &stdout, &stderr)
		said := stdout.String() + stderr.String()
		switch {
		case want == "" && code != report.OK:
			t.Errorf("refused:\n%s\n=> %s", file, said)
		case want != "" && (code != report.Invalid || !strings.Contains(said, want)):
			t.Errorf("want exit 2 and %q:\n%s\n=> exit %d: %s", want, file, code, said)
		case strings.Contains(said, "canary"):
			t.Errorf("a secret leaked:\n%s\n=> %s", file, said)
		}
	}
}

func TestValidateServerURL(t *testing.T) {
	join := func(url string) string { return "token: canary\nserver: " + url }
	verdicts{
		join(""):                              "server: has no value",
		join(`""`):                            "server: has no value",
		join("~"):                             "server: has no value",
		join("10.0.0.1:9345"):                 "must start with https://",
		join("http://10.0.0.1:9345"):          "must start with https://",
		join("https://:9345"):                 "has no host",
		join("https://10.0.0.256:9345"):       "neither a name nor an address",
		join("https://10.0.0.1:93450"):        "port that is not from 1 to 65535",
		join(`"https://10.0.0.1:"`):           "port that is not from 1 to 65535",
		join("https://fd00::1:9345"):          "[brackets]",
		join("https://10.0.0.1:9345/v1"):      "no user, path or query",
		join("https://u:canary@10.0.0.1"):     "no user, path or query",
		join("[https://a:9345, https://b:1]"): "not a list",
		join("https://[fd00::1]:9345"):        "",
		join("https://lb.example.com./"):      "",
		join("https://lb.example.com:6443"):   "", // a balancer may map ports; the join check asks it

		aServer + "server:\n":                    "server: has no value",
		aServer + "extra-config: {server: \"\"}": "belongs at the top level",
		"role: agent\ntoken: canary":             "an agent needs server",
		"token: canary":                          "role: is required",
		"server: https://10.0.0.1:9345":          "needs token or token-file",
		"version: v1.34.3+rke2r1":                "", // for bake and bundle
	}.check(t)
}

func TestValidateToken(t *testing.T) {
	agent := func(token string) string { return "server: https://10.0.0.1:9345\ntoken: " + token }
	verdicts{
		agent(""):              "token: has no value",
		agent("#canary"):       "token: has no value",
		agent("K10" + aDigest): "cut short",
		agent("K10" + aDigest[1:] + "::node:canary"):     "not 64 lower-case hex digits",
		agent("K10" + aDigest + "::node"):                "has no password",
		agent("K10" + aDigest + "::node:canary\n  rest"): "pasted across two lines",
		agent("|\n  canary\n  rest"):                     "line break",
		agent("canary\u200b"):                            "invisible character",
		agent("“canary”"):                                "curly quotes",
		agent("*canary"):                                 "put the value in quotes",
		agent("@canary"):                                 "put the value in quotes",
		agent("!canary"):                                 "put the value in quotes",
		agent("canary: x"):                               "put the value in quotes",
		agent("{canary}"):                                "must be a token",
		agent("canary\ntoken-file: /t"):                  "keep one",
		"{role: server, token:canary}":                   "token: unknown key",
		"token:canary\nrole: server":                     "a colon and a space",

		aServer + agent("abcdef.canary0123456789"):              "only joins agents",
		aServer + "agent-token: abcdef.canary0123456789":        "only joins agents",
		aServer + agent("K10"+aDigest+"::node:canary"):          "is the agents' token",
		aServer + agent("K10"+aDigest+"::server:canary"):        "",
		agent("abcdef.canary0123456789"):                        "",
		agent("K10" + aDigest + "::abcdef.canary0123456789"):    "",
		agent("K10::node:canary"):                               "",
		agent(`"a canary with spaces: and $igns ${ and a {{ "`): "",
	}.check(t)
}

func TestValidateKeys(t *testing.T) {
	manifest := func(values string) string {
		return aServer + "manifests:\n  cilium-config.yaml: |\n    apiVersion: helm.cattle.io/v1\n    kind: HelmChartConfig\n" +
			"    metadata: {name: rke2-cilium}\n    spec:\n      valuesContent:" + values
	}
	verdicts{
		"":                                      "the file is empty",
		"```yaml\nrole: server\n```":            "remove the Markdown fence",
		"---\n#cloud-config\nruncmd: [rkeboot]": "very first line is #cloud-config",
		"- role: server":                        "must hold lines of key: value",
		aServer + "tls-san:\n  - a\n - b\n":     "stdin:4:2: not valid YAML",
		aServer + "wait:\n\tfor: ready\n":       "stdin:3:1: not valid YAML: found character that cannot start any token; indent with spaces",
		aServer + "---\ncni: cilium":            "stdin:3:1: a second YAML document",
		aServer + "cni: canal\ncni: cilium":     "stdin:3:1: cni: is already set on line 2",
		aServer + "tls_san: [a]":                "did you mean tls-san?",
		aServer + "tls-san+: [a]":               "did you mean tls-san?",
		aServer + "Debug: true":                 "did you mean debug?",
		aServer + "mirrors: {}":                 "did you mean registries.mirrors?",
		aServer + "brand-new-thing: 1":          "goes under extra-config",
		aServer + "cluster-init: true":          "is a key of K3s, not of RKE2",
		aK3sServer + "cni: cilium":              "is a key of RKE2, not of K3s",
		aK3sServer + "disable-apiserver-lb: 1":  "is for agents",
		anAgent + "tls-san: [a]":                "is for servers",
		aServer + "cluster-reset: true":         "at every start",
		aServer + "debug: maybe":                "must be true or false",
		aServer + "data-dir: data":              "must be an absolute path",
		aServer + "tls-san: https://a":          "no scheme or port",
		aServer + "cni: [cilium, multus]":       "multus and then one plugin",
		aServer + "cni: multus":                 "multus and then one plugin",
		aServer + "disable: [ingress-nginx]":    "did you mean rke2-ingress-nginx?",
		aServer + "write-kubeconfig-mode: 688":  "octal mode",
		aServer + "preflight: [disk]":           "must hold lines of key: value",

		aServer + "extra-config: {cluster-reset: true}":                 "at every start",
		aServer + "debug: true\nextra-config: {debug: false}":           "also set at the top level",
		aServer + "profile: cis\nprotect-kernel-defaults: false":        "cannot be false",
		aServer + "cloud-provider-name: aws\nnode-external-ip: 1.2.3.4": "keep one",
		aServer + "version: v1.34.3+rke2r1\nprofile: cis-1.23":          "v1.34.3+rke2r1 has no cis-1.23; it takes cis, etcd",
		aServer + "version: v1.28.3+rke2r1\nprofile: cis-1.23":          "",
		aServer + "extra-config: {brand-new-thing: [1, canary]}":        "",
		aServer + "cni: multus,cilium\ntls-san: ['*.a.example', '::1']": "",
		aK3sServer + "cluster-init: yes\ndisable: traefik, servicelb":   "",

		manifest(" |\n        a: 1\n         b: 2\n"):         "stdin:10:10: manifests.cilium-config.yaml: valuesContent: not valid YAML",
		manifest("\n        a: 1\n"):                          "valuesContent must be text",
		manifest(" |\n        a: '{{ .Release.Name }}'\n"):    "",
		anAgent + "manifests: {a.yaml: ''}":                   "only a server applies manifests",
		aServer + "manifests: {a.yaml: 'kind: Pod'}":          "needs apiVersion and kind",
		aServer + "manifests: {a.yaml: {kind: Pod}}":          "begin it with |",
		aServer + "manifests: {a.txt: ''}":                    "ends in .yaml",
		aServer + "manifests: {../a.yaml: ''}":                "no directory",
		aServer + "manifests: {my_app.yaml: ''}":              "AddOn",
		aServer + "manifests: {rke2-cilium.yaml: ''}":         "call yours rke2-cilium-config.yaml",
		aServer + "manifests: {rke2-cilium.yaml.skip: ''}":    "",
		aServer + "files: {etc/a: canary}":                    "absolute path",
		aServer + "files: {/etc/../a: canary}":                "absolute path",
		aServer + "files: {/a: canary, /a/b: canary}":         "which is a file too",
		aServer + "files: {/etc/rancher/rke2/config.yaml: a}": "at the top level",
	}.check(t)
}

func TestValidateOwnKeys(t *testing.T) {
	verdicts{
		"version: 1.34":   "use channel",
		"version: stable": "use channel",
		"version:":        "has no value",
		"channel: 1.30":   "",

		"channel: v1.34.3+rke2r1":                                     "use version",
		"distribution: k3s\nversion: v1.34.3+rke2r1":                  "is a release of RKE2",
		"distribution: rke":                                           "did you mean rke2?",
		"artifact: {source: ''}":                                      "has no value",
		"artifact: {source: 'http://u:canary@mirror/rke2'}":           "plain http needs artifact.sha256",
		"artifact: {source: http://mirror, sha256: " + aDigest + "}":  "",
		"artifact: {source: 'ftp://u:canary@mirror'}":                 "must start with https:// or http://",
		"artifact: {source: 'https://u:canary/x@mirror'}":             "percent-encode",
		"artifact: {sha256: abc}":                                     "64 hex digits",
		"artifact: {images: [none, cilium]}":                          "stand alone",
		"artifact: {extra-images: [{source: /a.tar}]}":                "artifact.extra-images[0].sha256: is required",
		"artifact: {prefix: /opt/my apps}":                            "absolute path",
		"proxy: {https: 'u:canary@proxy:3128', http: ''}":             "",
		"upgrade: {max-unavailable: 0}":                               "at least 1",
		"wait: {timeout: 0s}":                                         "above zero",
		"rancher:":                                                    "rancher.url: is required",
		"rancher: {url: '', token: canary, roles: worker}":            "rancher.url: has no value",
		"rancher: {url: 'http://r', token: canary, roles: worker}":    "must start with https://",
		"rancher: {url: 'https://r', roles: worker}":                  "needs token or token-file",
		"rancher: {url: 'https://r', token: canary, roles: [wroker]}": "did you mean worker?",
		aRancher + "cni: cilium":                                      "has no effect beside rancher",
		aRancher + "wait: {for: ready}":                               "active or none",
		aRancher + "node-name: one\nnode-label: [a=b]":                "",
	}.check(t)
}

func TestValidateKubeletInput(t *testing.T) {
	verdicts{
		anAgent + "node-label: [node-role.kubernetes.io/worker=true]":       "the kubelet exits",
		anAgent + "node-label: [a=b, 'x.k8s.io/y=z']":                       "stdin:3:19: node-label[1]: the kubelet exits",
		anAgent + "node-label: [gpu]":                                       "name=value",
		anAgent + "node-label: {tier: gpu}":                                 "must be written as name=value, not key: value",
		anAgent + "node-label: [tier=a b]":                                  "invalid value",
		anAgent + "node-label: [a/b/c=d]":                                   "invalid name",
		anAgent + "node-taint: [gpu=true]":                                  "needs an effect",
		anAgent + "node-taint: ['gpu:noschedule']":                          "did you mean NoSchedule?",
		anAgent + "node-taint: ['a=1:NoExecute', 'a=2:NoExecute']":          "repeats a name and effect",
		anAgent + "node-name: my_node":                                      "not a valid name",
		anAgent + "node-name: " + strings.Repeat("a", 64):                   "hostname label",
		anAgent + "node-ip: eth0":                                           "must be an IP address",
		anAgent + "kubelet-arg: [max-pods 110]":                             "flag=value",
		anAgent + "kubelet-arg: ['--node-labels=a=b,kubernetes.io/role=x']": "the kubelet exits",
		anAgent + "kubelet-arg: [register-with-taints=a=b]":                 "needs an effect",
		anAgent + "kubelet-arg: [feature-gates=NodeSwap]":                   "needs =true or =false",

		anAgent + "version: v1.34.3+rke2r1\nkubelet-arg: [feature-gates=EphemeralContainers=true]": "Kubernetes 1.27 removed EphemeralContainers",
		anAgent + "version: v1.34.3+rke2r1\nkubelet-arg: [container-runtime=remote]":               "removed container-runtime",
		anAgent + "version: v1.26.3+rke2r1\nkubelet-arg: [container-runtime=remote]":               "",

		anAgent + "node-label: [node.kubernetes.io/pool=a, topology.kubernetes.io/zone=b, notkubernetes.io/c=, kubernetes.io=d]": "",
		anAgent + "node-taint: ['node-role.kubernetes.io/control-plane:NoSchedule', 'a:NoExecute', 'a:NoSchedule']":              "",
		anAgent + "kubelet-arg: ['eviction-hard=memory.available<1Gi,nodefs.available<5%', --fail-swap-on]\nnode-name: GPU-1":    "",
	}.check(t)
}

func TestValidateRegistries(t *testing.T) {
	mirrored := anAgent + "registries:\n  mirrors:\n    docker.io: {endpoint: ['https://harbor:5000']}\n  configs:\n    "
	verdicts{
		anAgent + "registries: {mirror: {}}":                                    "did you mean mirrors?",
		anAgent + "registries: {mirrors: {docker.io: {endpoints: [a]}}}":        "did you mean endpoint?",
		anAgent + "registries: {mirrors: {'https://docker.io': {}}}":            "no scheme or path",
		anAgent + "registries: {mirrors: {a: {rewrite: {'(': b}}}}":             "regular expression",
		anAgent + "registries: {mirrors: {a: {rewrite: {'^(.*)$': 'b/${1}'}}}}": "",
		anAgent + "registries:\n  mirrors:\n    '*':\n":                         "",
		anAgent + "files: {/etc/rancher/rke2/registry.yaml: ''}":                "under the key registries",

		mirrored + "docker.io: {tls: {ca_file: /ca.pem}}":                       "does not apply to the mirror harbor:5000",
		mirrored + "harbor: {tls: {insecure_skip_verify: true}}":                "does not apply to the mirror harbor:5000",
		mirrored + "harbor:5000: {auth: {token: canary}}":                       "unknown key",
		mirrored + "harbor:5000: {auth: {auth: canary}}":                        "user:password in base64",
		mirrored + "harbor:5000: {auth: {password: canary}}":                    "go together",
		mirrored + "harbor:5000: {tls: {cert_file: /ca.pem}}":                   "a CA goes in ca_file",
		mirrored + "harbor:5000: {tls: {ca-file: /ca.pem}}":                     "did you mean ca_file?",
		mirrored + "harbor:5000: {auth: {username: robot$a, password: canary}}": "",
		mirrored + "docker.io: {auth: {username: me, password: canary}}":        "", // for pulls that fall back
		mirrored + "docker.io: {tls: {ca_file: /ca.pem}}\n    harbor:5000: {}":  "",
	}.check(t)
}

func TestValidateAddressRanges(t *testing.T) {
	verdicts{
		aServer + "cluster-cidr: 10.42.0.0":                               "address range",
		aServer + "cluster-cidr: 10.32.0.0/12":                            "overlaps the service range 10.43.0.0/16",
		aServer + "service-cidr: 10.42.128.0/20":                          "service-cidr: the pod range 10.42.0.0/16 overlaps",
		aServer + "cluster-cidr: 10.1.0.0/16,10.2.0.0/16":                 "one IPv4 and one IPv6",
		aServer + "cluster-cidr: 10.1.0.0/25":                             "too small",
		aServer + "cluster-cidr: fd00::/32":                               "too large",
		aServer + "service-cidr: 10.43.0.0/29":                            "too small to hold cluster DNS",
		aServer + "cluster-dns: 10.96.0.10":                               "outside the service range",
		aServer + "cluster-cidr: 10.1.0.0/16\nnode-ip: 10.1.2.3":          "holds 10.1.2.3, the address in node-ip",
		aServer + anAgent + "service-cidr: 10.0.0.0/16":                   "the address in server",
		aServer + "cluster-cidr: fd00::/56\nservice-cidr: 10.43.0.0/16":   "same address family",
		aServer + "version: v1.32.3+rke2r1\nservice-cidr: 172.0.0.0/8":    "at most a /12",
		aServer + "version: v1.34.3+rke2r1\nservice-cidr: 172.0.0.0/8":    "",
		aServer + "cluster-cidr: 10.44.0.0/16\nnode-ip: 10.45.0.1":        "",
		aServer + "cluster-dns: 169.254.20.10\ndisable: [rke2-coredns]\n": "",

		aServer + "cluster-cidr: 10.42.0.0/16,fd00:42::/56\nservice-cidr: [10.43.0.0/16, 'fd00:43::/112']": "",
		aServer + "cluster-cidr: 10.1.0.0/25\nkube-controller-manager-arg: node-cidr-mask-size=27":         "",
	}.check(t)
}

func TestValidateUnrenderedTemplates(t *testing.T) {
	cases := verdicts{
		"{% if first %}\nrole: server\n{% endif %}":           "template left unrendered",
		aServer + "files: {/a: 'CI_MISSING_JINJA_VAR/cloud'}": "not rendered",
		aServer + "files: {/a: 'echo ${HOME} {{ x }}'}":       "",
	}
	for _, variable := range []string{"{{ token }}", `"{{ .Token }}"`, "${token}", "${var.token}", "$RKE2_TOKEN", "<no value>", "<your token>", "CI_MISSING_JINJA_VAR/token"} {
		cases[aServer+"token: "+variable] = "token: holds a template variable that was not rendered"
	}
	cases.check(t)
}

func TestValidateLimits(t *testing.T) {
	laughs := "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := '1'; i <= '9'; i++ {
		laughs += "a" + string(i) + ": &a" + string(i) + " [" + strings.Repeat("*a"+string(i-1)+", ", 9) + "]\n"
	}
	for file, want := range map[string]string{
		strings.Repeat("#", 4<<20+1):                              "larger than 4 MiB",
		"a: " + strings.Repeat("[", 40) + strings.Repeat("]", 40): "nested more than 32 levels",
		"a: " + strings.Repeat("[", 1<<16):                        "exceeded max depth",
		"a: [" + strings.Repeat("a,", 1<<20) + "]":                "more than 500000 lines, commas and brackets",
		"files:\n  ? " + strings.Repeat("/a", 1<<20) + "\n  : x":  "the absolute path of a file",
		"a: &a [*a]": "nested more than 32 levels",
		laughs:       "with its aliases expanded",
		"a: &a " + strings.Repeat("x", 1<<20) + "\nb: [" + strings.Repeat("*a, ", 9) + "]": "with its aliases expanded",
		"node-label: [" + strings.Repeat("x, ", 1000) + "]":                                "further errors are not listed",
	} {
		var stderr strings.Builder
		code := run(t.Context(), []string{"validate", "--config", "-"}, strings.NewReader(file), &stderr, &stderr)
		if code != report.Invalid || !strings.Contains(stderr.String(), want) {
			t.Errorf("%.40q: want exit 2 and %q, got exit %d: %.300s", file, want, code, &stderr)
		}
	}
}
