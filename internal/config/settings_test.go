package config

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/report"
)

func mustEqual[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got)\n%s", diff)
	}
}

func settingsOf(t *testing.T, text string) Settings {
	t.Helper()
	settings, err := ParseSettings([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return settings
}

func TestParseSettingsMisreadsAsUpstreamDoes(t *testing.T) {
	got := settingsOf(t, "write-kubeconfig-mode: 0644\ntoken: no\nnode-name: 1.30\nserver:\ntls-san: [a, b]\ntls-san+: c\n")
	mustEqual(t, got, Settings{
		"write-kubeconfig-mode": {"420"}, "token": {"false"}, "node-name": {"1.3"}, "server": {""},
		"tls-san": {"a", "b"}, "tls-san+": {"c"},
	})
	for _, broken := range []string{"token: *canary", "canary"} {
		if _, err := ParseSettings([]byte(broken)); err == nil || strings.Contains(err.Error(), "canary") {
			t.Errorf("%q: %v", broken, err)
		}
	}
}

func TestEffectiveSettings(t *testing.T) {
	env := SettingsFromEnv(distro.K3s, map[string]string{"K3S_URL": "https://a:6443", "K3S_TOKEN": "from-env", "RKE2_DEBUG": "true", "K3S_CNI": "x"})
	args := SettingsFromArgs(strings.Fields("/usr/local/bin/k3s server --cluster-init -d /data --disable traefik,servicelb --node-label=c=3 --newer --token=from-flag"))
	got := env.
		Overlay(settingsOf(t, "node-label: [a=1]\ntls-san: [old]")).
		Overlay(settingsOf(t, "node-label+: b=2\ntls-san: new")).
		Overlay(args)
	mustEqual(t, got, Settings{
		"server": {"https://a:6443"}, "token": {"from-flag"}, "cluster-init": {"true"}, "data-dir": {"/data"}, "newer": {"true"},
		"disable": {"traefik,servicelb"}, "node-label": {"a=1", "b=2", "c=3"}, "tls-san": {"new"},
	})
	mustEqual(t, got.List("disable"), []string{"traefik", "servicelb"})
}

func TestSame(t *testing.T) {
	for _, c := range []struct {
		key, a, b string
		same      bool
	}{
		{"tls-san", "tls-san: a,b", "tls-san: [a, b]", true},
		{"kubelet-arg", "kubelet-arg: a,b", "kubelet-arg: [a, b]", false},
		{"cni", "cni: [multus, canal]", "", false},
		{"cni", "cni: canal", "", true},
		{"selinux", "selinux: '1'", "selinux: yes", true},
		{"with-node-id", "with-node-id: false", "", true},
		{"secrets-encryption", "secrets-encryption: false", "", false},
		{"data-dir", "data-dir: /var/lib/rancher/rke2/", "", true},
		{"cluster-dns", "cluster-dns: 10.96.0.10", "service-cidr: 10.96.0.0/12", true},
		{"token", "token: a", "token: A", false},
	} {
		a, b := settingsOf(t, c.a).WithDefaults(distro.RKE2), settingsOf(t, c.b).WithDefaults(distro.RKE2)
		if Same(c.key, a, b) != c.same {
			t.Errorf("Same(%q, %q) is not %v", c.a, c.b, c.same)
		}
	}
}

func TestSettingsYAML(t *testing.T) {
	settings := Settings{"token": {"no"}, "write-kubeconfig-mode": {"0644"}, "debug": {"true"}, "node-label": {"a=b"}, "v": {"2"}, "newer": {"1.30"}}
	mustEqual(t, string(settings.YAML()), `debug: true
newer: "1.30"
node-label:
  - "a=b"
token: "no"
v: 2
write-kubeconfig-mode: "0644"
`)
}

func TestShown(t *testing.T) {
	settings := Settings{"token": {"s"}, "etcd-extra-env+": {"A=s"}, "newer": {"s"}, "cni": {"canal"}}
	mustEqual(t, settings.Shown(), Settings{"token": {report.Mask}, "etcd-extra-env+": {"A=" + report.Mask}, "newer": {report.Mask}, "cni": {"canal"}})
	mustEqual(t, settings.String("token"), "s")
}

func TestEverySecretIsKnown(t *testing.T) {
	file := fileOf(t, `
role: server
token: canary-01
agent-token: K10::node:canary-02
datastore-endpoint: mysql://user:canary-03@tcp(db:3306)/k3s
vpn-auth: name=tailscale,joinKey=canary-04
etcd-s3-secret-key: canary-05
etcd-s3-proxy: http://user:canary-06@proxy
etcd-extra-env: [AWS_SECRET_ACCESS_KEY=canary-07, GOGC=public]
extra-config: {newer-password: canary-08, newer: public}
proxy: {http: "user:canary-09@proxy:3128"}
artifact:
  source: ["https://canary-10@mirror/rke2", "https://mirror/bundle?signature=canary-11-0123456789"]
registries:
  mirrors: {docker.io: {endpoint: "https://user:canary-12@mirror"}}
  configs:
    a: {auth: {username: public, password: canary-13}}
    b: {auth: {auth: dXNlcjpjYW5hcnktMTQ=}}
    c: {auth: {identity_token: canary-15}}
`)
	var redactor report.Redactor
	redactor.Learn(file.Secrets()...)
	for _, secret := range strings.Fields("01 02 03 04 05 06 07 08 09 10 11-0123456789 12 13 14 15") {
		mustEqual(t, redactor.Redact("public canary-"+secret), "public "+report.Mask)
	}
}

func TestRegistries(t *testing.T) {
	file := fileOf(t, `
registries:
  mirrors:
    "*":
    docker.io: {endpoint: https://harbor, rewrite: {"^(.*)$": "hub/$1"}}
  configs:
    harbor:
      auth: {username: no, password: 0123}
      tls: {ca_file: /ca.pem, cert_file: /both.pem, key_file: /both.pem}
`)
	read, err := ParseRegistries(append(file.Registries.YAML(), "unknown: key\n"...))
	if err != nil {
		t.Fatal(err)
	}
	mustEqual(t, read, file.Registries)
	mustEqual(t, read.Configs["harbor"].Auth, RegistryAuth{Username: "no", Password: "0123"})
	mustEqual(t, read.Files(), []string{"/both.pem", "/ca.pem"})
}

func TestKeyTable(t *testing.T) {
	names := topLevelNames()
	slices.Sort(names)
	mustEqual(t, slices.Compact(slices.Clone(names)), names)

	var visit func(*shape)
	visit = func(s *shape) {
		for _, name := range []distro.Form{s.form, s.keys} {
			if _, ok := forms[name]; !ok && name != "" {
				t.Errorf("the form %q has no rule", name)
			}
		}
		if err := forms[s.form].judge(s.fallback); s.fallback != "" && err != nil {
			t.Errorf("the default of %s %v", s.name, err)
		}
		for _, inner := range append(slices.Clone(s.fields), s.item) {
			if inner != nil {
				visit(inner)
			}
		}
	}
	visit(fileShape())
	for _, key := range distro.Keys {
		visit(shapeOfKey(key))
	}
}
