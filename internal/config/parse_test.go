package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/text/encoding/unicode"

	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/report"
)

var digest = strings.Repeat("ab", 32)

// meaning compares files without their spelling.
var meaning = cmp.Options{
	cmpopts.IgnoreFields(File{}, "Document", "entries"),
	cmp.Comparer(func(a, b *distro.Distro) bool { return a == b }),
}

func parseText(text string) (*File, error) {
	document, err := named("test", []byte(text), nil)
	if err != nil {
		return nil, err
	}
	return Parse(document)
}

func fileOf(t testing.TB, text string) *File {
	t.Helper()
	file, err := parseText(text)
	if err != nil {
		t.Fatalf("%.300s\n=> %s", text, report.AsFailure(err).Text())
	}
	return file
}

func mustFail(t *testing.T, err error, want string) {
	t.Helper()
	if failure := report.AsFailure(err); failure == nil || failure.Code != report.Invalid || !strings.Contains(failure.Text(), want) {
		t.Errorf("want exit 2 and %q, got %v", want, err)
	}
}

func TestDefaults(t *testing.T) {
	want := &File{
		Role: distro.Server, PrepareHost: true, Settings: Settings{},
		Wait:    Wait{For: WaitActive, Timeout: 10 * time.Minute},
		Upgrade: Upgrade{Snapshot: true, MaxUnavailable: 1, Timeout: 30 * time.Minute},
	}
	if diff := cmp.Diff(want, fileOf(t, "role: server\nwait:\nregistries:\nnode-label: []"), meaning); diff != "" {
		t.Error(diff)
	}
	for text, want := range map[string][]string{"auto": nil, "": nil, "none": {}, "[]": {}, "core,cilium": {"core", "cilium"}} {
		mustEqual(t, fileOf(t, "artifact:\n  images: "+text).Artifact.Images, want)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const clean = `role: server
token: "0123456789"
node-label:
  - tier=gpu
selinux: true
write-kubeconfig-mode: "0644"
proxy:
  http: http://proxy:3128
  https: http://proxy:3128
files:
  /etc/motd: |
    Grüße
`
	utf16 := func(order unicode.Endianness) string {
		text, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(clean, "\n", "\r\n"))
		return text
	}
	edit := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	want := fileOf(t, clean)
	for name, text := range map[string]string{
		"CRLF":                 edit("\n", "\r\n"),
		"byte-order mark":      "\ufeff" + clean,
		"UTF-16 LE":            utf16(unicode.LittleEndian),
		"UTF-16 BE":            utf16(unicode.BigEndian),
		"document markers":     "---\n" + clean + "---\n",
		"no final newline":     strings.TrimSpace(clean),
		"indented":             "  " + edit("\n", "\n  "),
		"tab after a colon":    edit("role: ", "role:\t"),
		"numeric token":        edit(`"0123456789"`, "0123456789"),
		"token with a newline": edit(`"0123456789"`, "|\n  0123456789"),
		"token with spaces":    edit(`"0123456789"`, `" 0123456789\r\n"`),
		"one label, no list":   edit("\n  - tier=gpu", " tier=gpu"),
		"bare octal":           edit(`"0644"`, "0644"),
		"YAML 1.2 octal":       edit(`"0644"`, "0o644"),
		"yes for true":         edit("true", "Yes"),
		"quoted true":          edit("true", `"true"`),
		"capitals":             edit("server", "Server"),
		"proxy without scheme": edit("http://", ""),
		"anchor":               edit("  http: ", "  http: &proxy ", "  https: http://proxy:3128", "  https: *proxy"),
		"merge key":            edit("role: server", "<<: [{role: server, selinux: false}, {role: agent}]"),
	} {
		if diff := cmp.Diff(want, fileOf(t, text), meaning); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestCheck(t *testing.T) {
	file := fileOf(t, "token: abc\n\ncluster-init: true\n")
	if err := file.Check(distro.K3s, "", distro.Version{}); err != nil {
		t.Error(err)
	}
	mustFail(t, file.Check(distro.RKE2, "", distro.Version{}), "test:3:1: cluster-init: is a key of K3s")
	mustFail(t, file.Check(distro.K3s, distro.Agent, distro.Version{}), "test:3:1: cluster-init: is for servers")
}

func TestSkippedChecksMustExist(t *testing.T) {
	document := Document{Origin: "test", Text: "preflight: {skip: [disk, cgruop]}"}
	_, err := Parse(document, "disk", "cgroup")
	mustFail(t, err, "test:1:26: preflight.skip[1]: is not an id that `rkeboot check --list` prints; did you mean cgroup?")
}

func TestWithVersion(t *testing.T) {
	const rest = "role: server\ntoken: &t 0123\nagent-token: *t\nfiles:\n  /a: >\n    folded\n      indented\n  /b: |2\n      leading space\n"
	file := fileOf(t, rest+"channel: stable\nartifact: {source: /old, sha256: "+digest+"}")
	to, _ := distro.ParseVersion("v1.34.3+rke2r1")
	for _, c := range []struct{ source, sha256, artifact string }{
		{"", "", "{source: /old, sha256: " + digest + "}"},
		{"http://new", strings.Repeat("1", 64), "{source: http://new, sha256: '" + strings.Repeat("1", 64) + "'}"},
	} {
		want := fileOf(t, rest+"version: v1.34.3+rke2r1\nartifact: "+c.artifact)
		if diff := cmp.Diff(want, fileOf(t, file.WithVersion(to, c.source, c.sha256).Text), meaning); diff != "" {
			t.Errorf("%+v: %s", c, diff)
		}
	}
}

// largeFile has that many registry mirrors, and a manifest of that many objects.
func largeFile(n int) string {
	var mirrors, configs, objects strings.Builder
	for i := range n {
		fmt.Fprintf(&mirrors, "    r%d.example.com: {endpoint: [https://m%[1]d.example.com], rewrite: {'^(.*)$': 'r%[1]d/$1'}}\n", i)
		fmt.Fprintf(&configs, "    m%d.example.com: {auth: {username: u, password: password-%[1]d}, tls: {ca_file: /ca%[1]d.pem}}\n", i)
		fmt.Fprintf(&objects, "    ---\n    apiVersion: v1\n    kind: ConfigMap\n    metadata: {name: c%d}\n", i)
	}
	return fmt.Sprintf("role: server\nregistries:\n  mirrors:\n%s  configs:\n%smanifests:\n  many.yaml: |\n%s", &mirrors, &configs, &objects)
}

func TestWorkGrowsWithTheFile(t *testing.T) {
	allocations := func(n int) float64 {
		text := largeFile(n)
		return testing.AllocsPerRun(1, func() {
			file := fileOf(t, text)
			mustEqual(t, len(slices.Collect(maps.Keys(file.Registries.Mirrors))), n)
			file.Registries.YAML()
			file.Secrets()
		})
	}
	if small, large := allocations(50), allocations(500); large > 11*small {
		t.Errorf("ten times the file takes %.0f times the allocations", large/small)
	}
}
