package config

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"hash/crc32"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rkeboot/rkeboot/internal/host"
	"github.com/rkeboot/rkeboot/internal/report"
)

const (
	nodeFile = "role: server\nwrite-kubeconfig-mode: 0644\n"
	script   = "#!/usr/local/bin/rkeboot --config\n" + nodeFile
	userData = instanceDir + "/user-data.txt"
)

func zipped(text string) string {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, _ = writer.Write([]byte(text)) // to memory
	_ = writer.Close()
	return packed.String()
}

func encoded(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func indented(text, margin string) string {
	return margin + strings.ReplaceAll(strings.TrimSuffix(text, "\n"), "\n", "\n"+margin) + "\n"
}

func writeFiles(path, text string) string {
	return "#cloud-config\nwrite_files:\n  - path: " + path + "\n    content: |\n" + indented(text, "      ")
}

// multipartOf takes pairs of header and body.
func multipartOf(parts ...string) string {
	boundary := fmt.Sprint(crc32.ChecksumIEEE([]byte(strings.Join(parts, ""))))
	text := "Content-Type: multipart/mixed; boundary=" + boundary + "\r\nMIME-Version: 1.0\r\n\r\n"
	for i := 0; i < len(parts); i += 2 {
		text += "--" + boundary + "\r\nContent-Type: " + parts[i] + "\r\n\r\n" + parts[i+1] + "\r\n"
	}
	return text + "--" + boundary + "--\r\n"
}

// discovered returns the text or the error of each source on a machine with these files.
func discovered(t *testing.T, files map[string]string) []string {
	t.Helper()
	root := host.Root(t.TempDir())
	for name, text := range files {
		if err := os.MkdirAll(filepath.Dir(root.Path(name)), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(root.Path(name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	var found []string
	for document, err := range Discover(root) {
		if err != nil {
			document.Text = err.Error()
		}
		found = append(found, document.Text)
	}
	return found
}

func TestEveryCarrierGivesTheSameText(t *testing.T) {
	const inBase64 = "\r\nContent-Transfer-Encoding: base64"
	for name, data := range map[string]string{
		"plain":             nodeFile,
		"gzip":              zipped(nodeFile),
		"base64 of gzip":    encoded(zipped(nodeFile)) + "\n",
		"write_files":       writeFiles(DefaultPath, nodeFile),
		"write_files, CRLF": strings.ReplaceAll(writeFiles(DefaultPath, nodeFile), "\n", "\r\n"),
		"another path":      writeFiles("/root/node.yaml", nodeFile) + "runcmd:\n  - [rkeboot, apply, --config, /root/node.yaml]\n",
		"gz+b64 content":    "#cloud-config\nwrite_files:\n- {path: " + DefaultPath + ", encoding: gz+b64, content: " + encoded(zipped(nodeFile)) + "}",
		"appended content":  writeFiles(DefaultPath, "role: server") + "  - {path: " + DefaultPath + ", append: true, content: 'write-kubeconfig-mode: 0644'}",
		"key":               "#cloud-config\nrkeboot:\n" + indented(nodeFile, "    "),
		"archive":           "#cloud-config-archive\n- content: |\n" + indented("rkeboot:\n"+indented(nodeFile, "  "), "    "),
		"MIME":              multipartOf("text/x-shellscript", "#!/bin/sh\nrole: agent", "text/cloud-config", writeFiles(DefaultPath, nodeFile)[14:]),
		"MIME, gzip part":   zipped(multipartOf("application/x-gzip"+inBase64, encoded(zipped(nodeFile)))),
		"MIME in MIME":      multipartOf("message/rfc822", multipartOf("text/plain", nodeFile)),
	} {
		t.Run(name, func(t *testing.T) {
			mustEqual(t, discovered(t, map[string]string{userData: data}), []string{nodeFile})
			document, err := Read(t.Context(), nil, "-", strings.NewReader(data))
			mustEqual(t, []any{document.Text, err}, []any{nodeFile, nil})
		})
	}
}

func TestDiscoverPassesOverOthersUserData(t *testing.T) {
	for _, data := range []string{
		"",
		"hello",
		"#!/bin/sh\ncat <<EOF\nrole: server\nEOF\n",
		"#cloud-config\nruncmd: [rkeboot]\n",
		"#cloud-config\n\tbroken: [",
		"#cloud-config\nrole: server\n",
		writeFiles("/etc/rancher/rke2/config.yaml", nodeFile) + "runcmd: [rkeboot]",
		"version: v1alpha1\ndebug: false\nmachine: {token: a}\n",
		"role: webserver\nowner: shop\nenvironment: test\n",
		`{"ignition": {"version": "3.3.0"}}`,
		"#include\nhttps://example.com/role:server\n",
	} {
		if found := discovered(t, map[string]string{userData: data}); found != nil {
			t.Errorf("%q was taken for %q", data, found)
		}
	}
}

func TestDiscover(t *testing.T) {
	const jinja, name = "## template: jinja\n", "node-name: {{ v1.local_hostname }}\n"
	for title, c := range map[string]struct {
		files map[string]string
		want  []string
	}{
		"nothing":        {nil, nil},
		"order":          {map[string]string{DefaultPath: "role: agent", userData: script}, []string{"role: agent\n", script}},
		"faulty":         {map[string]string{userData: "role: server\n\tcni: x\n"}, []string{"role: server\n\tcni: x\n"}},
		"included":       {map[string]string{userData: "#include\nhttps://example.com/a", userData + ".i": multipartOf("text/x-shellscript", script)}, []string{script}},
		"two that agree": {map[string]string{userData: multipartOf("text/plain", script, "text/plain", script)}, []string{script}},
		"two": {
			map[string]string{userData: multipartOf("text/plain", script, "text/plain", "role: agent")},
			[]string{userData + " holds more than one rkeboot file"},
		},
		"rendered script": {
			map[string]string{userData: jinja + script + name, instanceDir + "/scripts/part-001": script + "node-name: one", instanceDir + "/scripts/vendor/part-001": "#!/bin/sh", instanceDir + "/scripts/runcmd": "#!/bin/sh"},
			[]string{script + "node-name: one\n"},
		},
		"rendered write_files": {
			map[string]string{userData: jinja + writeFiles(DefaultPath, nodeFile+name), instanceDir + "/cloud-config.txt": writeFiles(DefaultPath, nodeFile+"node-name: one")},
			[]string{nodeFile + "node-name: one\n"},
		},
		"template with the key": {
			map[string]string{userData: jinja + "#cloud-config\nrkeboot:\n" + indented(nodeFile+name, "  ")},
			[]string{"the rkeboot key cannot be read from a Jinja template: cloud-init's rendered copy respells values, 0644 as 420"},
		},
		"blank disk": {
			map[string]string{"/dev/disk/by-label/cidata": strings.Repeat("\x00", 1<<16)},
			[]string{"cannot read /dev/disk/by-label/cidata: it holds neither ISO 9660 nor FAT"},
		},
	} {
		t.Run(title, func(t *testing.T) { mustEqual(t, discovered(t, c.files), c.want) })
	}
}

func TestDamagedAndOversizedUserData(t *testing.T) {
	onion, nested := nodeFile, nodeFile
	for range maxLayers + 1 {
		onion, nested = zipped(onion), multipartOf("text/plain", nested)
	}
	whole := multipartOf("text/plain", nodeFile)
	for data, want := range map[string]string{
		onion:                 "more than 8 layers",
		nested:                "more than 8 layers",
		zipped(nodeFile)[:30]: "cut short",
		whole[:len(whole)-25]: "cut short",

		strings.Repeat(zipped(strings.Repeat("#", 1<<20)), 1000): "unpacks to more than 16 MiB",
		zipped(strings.Repeat("#", 5<<20)):                       "larger than 4 MiB",
		"#cloud-config\n" + nodeFile:                             "drop the #cloud-config line",
	} {
		_, err := parseText(data)
		mustFail(t, err, want)
	}
}

func TestReadVerifiesTLS(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, nodeFile) }))
	defer server.Close()
	_, err := Read(t.Context(), report.NewOutput(nil, nil), server.URL+"/node.yaml?signature=canary", nil)
	mustFail(t, err, "certificate")
	if strings.Contains(err.Error(), "canary") {
		t.Errorf("the query leaked: %v", err)
	}
}
