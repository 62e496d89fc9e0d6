package checks

import (
	"cmp"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rkeboot/rkeboot/internal/artifact"
	"github.com/rkeboot/rkeboot/internal/config"
	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/facts"
	"github.com/rkeboot/rkeboot/internal/host"
	"github.com/rkeboot/rkeboot/internal/plan"
	"github.com/rkeboot/rkeboot/internal/report"
	"github.com/rkeboot/rkeboot/internal/svc"
)

const (
	firstServer = "role: server\n"
	someAgent   = "server: https://192.0.2.1:9345\ntoken: secret\n"
	rke2Data    = "/var/lib/rancher/rke2/"
)

// tree is a host's files. A name that ends in a slash is a directory.
type tree map[string]string

// scene is a host and a file. What it leaves out is that of a plain, fit machine.
type scene struct {
	file     string
	files    tree
	hostname string
	network  func(*facts.Network)
	active   []string
	version  string
	up       bool // the node runs
	mode     Mode
}

func (c scene) subject(t *testing.T) *Subject {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	root := t.TempDir()
	files := tree{"/proc/sys/kernel/osrelease": "6.1"}
	maps.Copy(files, c.files)
	for name, text := range files {
		must(os.MkdirAll(filepath.Join(root, filepath.Dir(name)), 0o755))
		if !strings.HasSuffix(name, "/") {
			must(os.WriteFile(filepath.Join(root, name), []byte(text), 0o755))
		}
	}
	h, err := facts.ReadHost(t.Context(), host.Root(root), nil)
	must(err)
	h.Hostname = cmp.Or(c.hostname, "node-1")
	file, err := config.Parse(config.Document{Text: cmp.Or(c.file, firstServer)})
	must(err)
	layout := plan.Identify(file, h, nil)
	if c.up {
		h.Install(layout.Distro).Units[layout.Role] = svc.Unit{Active: "active"}
	}
	p := plan.Configure(file, h, layout, true)
	version, err := distro.ParseVersion(cmp.Or(c.version, "v1.34.3+rke2r1"))
	must(err)
	p.Release = &artifact.Release{Version: version}

	network := facts.Network{
		Links:  []facts.Link{{Name: "eth0", MTU: 1500, Addresses: []netip.Prefix{netip.MustParsePrefix("192.0.2.10/24")}}},
		Routes: []facts.Route{{Link: "eth0"}, {To: netip.MustParsePrefix("192.0.2.0/24"), Link: "eth0"}},
	}
	if c.network != nil {
		c.network(&network)
	}
	return &Subject{
		Plan: p, mode: c.mode,
		network: func() (facts.Network, error) { return network, nil },
		active:  func() ([]string, error) { return c.active, nil },
	}
}

// finding is that of one check; the zero Finding if it is not made.
func (c scene) finding(t *testing.T, id string) report.Finding {
	t.Helper()
	return cmp.Or(c.subject(t).judge(t.Context(), func(check Check) bool { return check.ID == id })...)
}

func wantFinding(t *testing.T, got report.Finding, status report.Status, text string) {
	t.Helper()
	if got.Status != status || !strings.Contains(got.Observed+" "+got.Fix, text) {
		t.Errorf("got %+v, want %q with %q", got, status, text)
	}
	if needsFix := status != "" && status != report.Pass && status != report.Unknown; needsFix && got.Fix == "" {
		t.Errorf("%+v has no fix", got)
	}
}
