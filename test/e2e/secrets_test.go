//go:build e2e

package e2e

import (
	"encoding/base64"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/rkeboot/rkeboot/test/bed"
	"github.com/rkeboot/rkeboot/test/standin/wire"
)

// loggedSecrets are in each place that takes a secret which the node could repeat in its logs.
const loggedSecrets = `role: server
token: canary01
agent-token-file: /root/agent-token
etcd-s3-access-key: canary02
etcd-s3-secret-key: canary03/+
etcd-s3-session-token: canary04
etcd-s3-proxy: http://user:canary05@s3-proxy.example
etcd-extra-env: [DB_PASSWORD=canary06]
kube-apiserver-arg: [oidc-client-secret=canary07]
proxy: {https: "http://user:canary08@proxy.example:3128"}
registries:
  mirrors: {quay.io: {endpoint: ["https://user:canary09@mirror.example"]}}
  configs:
    one.example: {auth: {username: user, password: canary10}}
    two.example: {auth: {identity_token: canary11}}
    three.example: {auth: {auth: dXNlcjpjYW5hcnkxMg==}} # user:canary12
extra-config: {newer-token: canary13}
`

// writtenSecrets are in texts that rkeboot only writes.
const writtenSecrets = `
files: {/etc/cloud.conf: "password=canary20"}
manifests: {secret.yaml: "{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {a: canary21}}"}
`

// anyCanary also finds one in base64, at any offset.
var anyCanary = regexp.MustCompile(`canary\d|Y2FuYXJ5|NhbmFye|jYW5hcn`)

func TestNoSecretIsInAnyOutput(t *testing.T) {
	t.Parallel()
	const onHost = "canary14 canary15 canary16 canary18"
	m := bed.NewNetwork(t).Boot("server",
		bed.File("/root/agent-token", "canary14\n", 0o600),
		bed.File(rke2.etc("config.yaml.d/s3.yaml"), "other-secret: canary15\n", 0o600),
		bed.File("/etc/sysconfig/rke2-server", "AWS_SECRET_ACCESS_KEY=canary16\nCONTAINERD_HTTP_PROXY=user:canary18@proxy.example:3128\n", 0o600))
	m.Shell(quickRestarts(rke2.serverUnit))
	file := loggedSecrets + writtenSecrets + "version: " + rke2.version +
		"\nartifact: {source: [" + bed.Release(t, rke2.version) + ", 'https://user:canary17@" + bed.HostIP + "/releases']}\n"

	var journal []string
	for _, secret := range regexp.MustCompile(`canary\d+(/\+)?`).FindAllString(loggedSecrets+onHost, -1) {
		journal = append(journal, wire.Line("info", "using "+secret+" "+url.QueryEscape(secret)+" "+base64.StdEncoding.EncodeToString([]byte("user:"+secret))))
	}
	m.Script(wire.Script{Journal: journal, Then: wire.Crash})

	var shown strings.Builder
	try := func(exit int, file string, command string) {
		t.Helper()
		for _, format := range []string{"text", "json"} {
			result := m.Pipe(file, strings.Fields("rkeboot "+command+" --output "+format)...)
			wantExit(t, result, exit)
			shown.WriteString(result.Output() + m.Run("cat", "/run/rkeboot/result.json").Stdout)
		}
	}
	try(0, file, "validate --config -")
	try(2, strings.ReplaceAll(file, ": canary", ":canary"), "validate --config -")
	try(2, strings.ReplaceAll(file, "canary", "*canary"), "validate --config -")
	try(0, file, "check --config -")
	try(0, file, "apply --config - --dry-run")
	try(5, file, "apply --config -")
	try(0, strings.ReplaceAll(file, "canary0", "canary9"), "apply --config - --dry-run")
	try(5, "", "status --archive /root/report.tar.gz")
	try(0, "", "uninstall --dry-run")

	all := shown.String() + m.Console() + m.Shell(`tar -xzOf /root/report.tar.gz; ps -eo args
		find /etc /run/rkeboot /var/lib/rancher /var/lib/rkeboot -path /etc/standin -prune -o -type f -perm -004 -size -1000k -exec grep -IH 'canar[y]' {} + || true`)
	if !strings.Contains(all, "using [redacted]") {
		t.Errorf("no output quotes the journal:\n%s", all)
	}
	for line := range strings.Lines(all) {
		if anyCanary.MatchString(line) {
			t.Errorf("a secret shows: %s", line)
		}
	}
}
