package plan_test

import (
	"strings"
	"testing"
)

const server = "distribution: k3s\nrole: server\n"

func TestAChartThatUpstreamRewroteIsStillOurs(t *testing.T) {
	const (
		name = "/var/lib/rancher/k3s/server/manifests/vip.yaml"
		file = server + `manifests:
  vip.yaml: |
    # the balancer
    ---
    {apiVersion: v1, kind: Namespace, metadata: {name: vip, labels: {a: b}}, spec: {}}
    ---
    apiVersion: helm.cattle.io/v1
    kind: HelmChart
    metadata: {name: vip, annotations: {helm.cattle.io/note: x}}
    spec: {chart: vip, version: v1, bootstrap: yes}
`
		rewritten = `apiVersion: v1
kind: Namespace
metadata:
  labels:
    a: b
  name: vip

---
apiVersion: helm.cattle.io/v1
kind: HelmChart
metadata:
  name: vip
spec:
  bootstrap: true
  chart: vip
  set:
    global.cattle.systemDefaultRegistry: hub.example
    global.clusterCIDRv4: 10.42.0.0/16
  version: v1
`
	)
	for title, test := range map[string]struct {
		onDisk, file     string
		changed, refused bool
	}{
		"the same file":   {rewritten, file, false, false},
		"a new version":   {rewritten, strings.Replace(file, "version: v1", "version: v2", 1), true, false},
		"a new label":     {rewritten, strings.Replace(file, "a: b", "a: c", 1), true, false},
		"no manifest":     {rewritten, server, true, false},
		"an edit by hand": {strings.Replace(rewritten, "  set:\n", "  set:\n    replicas: 3\n", 1), file, true, true},
	} {
		t.Run(title, func(t *testing.T) {
			m := newMachine(t)
			m.apply(file, false)
			m.write(name, test.onDisk)
			if p := m.plan(test.file, false); len(p.Changes) > 0 != test.changed || len(p.Refusals) > 0 != test.refused {
				t.Error(p.Steps(), p.Refusals)
			}
		})
	}
}
