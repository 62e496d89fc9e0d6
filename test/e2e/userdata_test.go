//go:build e2e

package e2e

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"gopkg.in/yaml.v3"

	"github.com/rkeboot/rkeboot/test/bed"
)

// TestFilesAndDisks only reads, so its parts share a machine.
func TestFilesAndDisks(t *testing.T) {
	t.Parallel()
	network := bed.NewNetwork(t)
	m := network.Boot("reader")
	t.Run("examples", func(t *testing.T) { testExamples(t, m.With(t)) })
	t.Run("disks", func(t *testing.T) { testSeedDisks(t, m.With(t)) })
	t.Run("limits", func(t *testing.T) { testLimitsUnderMemoryCap(t, m.With(t)) })
	t.Run("URL", func(t *testing.T) {
		address, ca := network.ServeTLS(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "role: server") }))
		m := m.With(t)
		m.WriteFile("/tmp/ca.pem", ca, 0o644)
		result := m.Run("env", "SSL_CERT_FILE=/tmp/ca.pem", "rkeboot", "validate", "--config", address+"/node.yaml?signature=secret")
		wantExit(t, result, 0, address+"/node.yaml is valid")
	})
}

var (
	digestBlank = regexp.MustCompile(`<sha256-[\w.-]+>`)
	otherBlank  = regexp.MustCompile(`<([\w-]+)>`)
)

func testExamples(t *testing.T, m *bed.Machine) {
	paths, _ := filepath.Glob("../../cloudinit/examples/*")
	if len(paths) == 0 {
		t.Fatal("found no examples")
	}
	var cloudConfigs []string
	for _, path := range paths {
		name := filepath.Base(path)
		if name == "rancher-cluster.yaml" {
			continue // objects for Rancher, with no user-data
		}
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		filled := otherBlank.ReplaceAllString(digestBlank.ReplaceAllString(string(data), strings.Repeat("ab", 32)), "my-$1")
		wantExit(t, m.Pipe(userDataIn(t, name, string(data)), "rkeboot", "validate", "--config", "-"), 2, "token: holds a template variable")
		text := userDataIn(t, name, filled)
		wantExit(t, m.Pipe(text, "rkeboot", "validate", "--config", "-"), 0, "is valid")
		if filepath.Ext(name) == ".ign" {
			if result := m.Pipe(filled, "ignition-validate", "-"); result.Exit != 0 || result.Output() != "" {
				t.Errorf("%s: %s", name, result)
			}
		} else if !strings.HasPrefix(text, "#!") {
			m.WriteFile("/tmp/"+name, text, 0o600)
			cloudConfigs = append(cloudConfigs, "/tmp/"+name)
		}
	}
	for _, path := range cloudConfigs {
		wantExit(t, m.Run("cloud-init", "schema", "--config-file", path), 0, "Valid")
	}
}

// userDataIn takes out of an example what rkeboot will be given.
func userDataIn(t *testing.T, name, text string) string {
	t.Helper()
	var example struct {
		StringData struct{ UserData string } `yaml:"stringData"`
		Storage    struct {
			Files []struct {
				Path     string
				Contents struct{ Source string }
			}
		}
	}
	if err := yaml.Unmarshal([]byte(text), &example); err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	for _, file := range example.Storage.Files {
		if file.Path == "/etc/rkeboot/config.yaml" {
			text, _ = url.PathUnescape(strings.TrimPrefix(file.Contents.Source, "data:,")) // an error leaves an empty file
		}
	}
	if example.StringData.UserData != "" {
		return example.StringData.UserData
	}
	return text
}

// testSeedDisks makes disks with the commands of Nova, KubeVirt and cloud-localds.
func testSeedDisks(t *testing.T, m *bed.Machine) {
	// The last key lies many sectors into the file.
	file := "role: server\n" + strings.Repeat("# padding\n", 2000) + "distribution: k3s\n"
	m.WriteFile("/tmp/drive/openstack/latest/user_data", file, 0o600)
	m.WriteFile("/tmp/seed/user-data", file, 0o600)
	m.WriteFile("/tmp/bare/openstack/latest/meta_data.json", "{}", 0o600)
	const nova = "genisoimage -quiet -ldots -allow-lowercase -allow-multidot -l -J -r -V config-2 -o config-2 "
	for command, want := range map[string]string{
		nova + "/tmp/drive": "config-2 is valid: K3s server",
		nova + "/tmp/bare":  "has no rkeboot file",

		"genisoimage -quiet -joliet -rock -V cidata -o cidata /tmp/seed":                           "cidata is valid: K3s server",
		"genisoimage -quiet -joliet -V CIDATA -o CIDATA /tmp/seed":                                 "CIDATA is valid: K3s server",
		"mkfs.vfat -C -n CIDATA CIDATA 128 && mcopy -i CIDATA /tmp/seed/* ::":                      "CIDATA is valid: K3s server",
		"mkfs.vfat -C -F 16 -n config-2 config-2 65536 && mcopy -si config-2 /tmp/drive/* ::":      "config-2 is valid: K3s server",
		"mkfs.vfat -C -F 32 -n CONFIG-2 CONFIG-2 65536 && mcopy -si CONFIG-2 /tmp/drive/* ::":      "CONFIG-2 is valid: K3s server",
		"genisoimage -quiet -joliet -rock -V cidata -o cidata /tmp/seed && truncate -s 40K cidata": "cannot read /dev/disk/by-label/cidata",
	} {
		m.Shell("mkdir -p /tmp/disks /dev/disk; ln -sfn /tmp/disks /dev/disk/by-label; cd /tmp/disks; rm -f ./*; " + command)
		if result := m.Run("rkeboot", "validate"); !strings.Contains(result.Output(), want) {
			t.Errorf("%s\nwant %q, got %s", command, want, result)
		}
	}
}

func testLimitsUnderMemoryCap(t *testing.T, m *bed.Machine) {
	var bomb bytes.Buffer
	writer := gzip.NewWriter(&bomb)
	_, _ = writer.Write(make([]byte, 1<<20)) // to memory
	_ = writer.Close()
	for input, want := range map[string]string{
		strings.Repeat(bomb.String(), 2000):                                                     "unpacks to more than",
		"a: [" + strings.Repeat("a,", 2_000_000) + "]":                                          "lines, commas and brackets",
		"a: &a [" + strings.Repeat("x,", 999) + "]\nb: [" + strings.Repeat("*a,", 99_999) + "]": "aliases expanded",
	} {
		wantExit(t, m.Pipe(input, "prlimit", "--data=300000000", "rkeboot", "validate", "--config", "-"), 2, want)
	}
	wantExit(t, m.Run("prlimit", "--data=300000000", "rkeboot", "validate", "--config", "/dev/zero"), 2, "larger than 4 MiB")
}

// TestCloudInitCopies has real cloud-init store and render user-data, and
// rkeboot find its file in what that leaves. The scripts only validate.
func TestCloudInitCopies(t *testing.T) {
	t.Parallel()
	const file = "role: server\nwrite-kubeconfig-mode: 0644\nnode-name: {{ 'rendered' }}\n"
	plain := strings.ReplaceAll(file, "{{ 'rendered' }}", "rendered")
	nested := func(text, margin string) string { return margin + strings.ReplaceAll(text, "\n", "\n"+margin) + "\n" }
	network := bed.NewNetwork(t)
	included := network.Serve(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "#cloud-config\nrkeboot:\n"+nested(plain, "  "))
	}))
	for name, userData := range map[string]string{
		"script": "## template: jinja\n#!/usr/bin/env -S rkeboot validate --config\n" + file,
		"written": "## template: jinja\n#cloud-config\nruncmd: [rkeboot validate --config /root/node.yaml]\n" +
			"write_files:\n- path: /root/node.yaml\n  content: |\n" + nested(file, "    "),
		"included": "#include\n" + included + "/node\n",
	} {
		t.Run(name, func(t *testing.T) {
			m := network.Boot(name, bed.UserData(userData)).With(t)
			wantExit(t, m.WaitCloudInit(), 0)
			result := m.Run("rkeboot", "validate", "--output", "json")
			wantExit(t, result, 0, "/var/lib/cloud/instance/user-data.txt")
			var got struct{ Settings map[string][]string }
			if err := json.Unmarshal([]byte(result.Stdout), &got); err != nil {
				t.Fatal(err)
			}
			if want := "map[node-name:[rendered] write-kubeconfig-mode:[0644]]"; fmt.Sprint(got.Settings) != want {
				t.Errorf("want %s, got %s", want, result)
			}
		})
	}
}
