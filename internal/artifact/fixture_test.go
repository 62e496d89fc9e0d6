package artifact

import (
	"bytes"
	"encoding/pem"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/rkeboot/rkeboot/internal/config"
	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/host"
	"github.com/rkeboot/rkeboot/internal/report"
	"github.com/rkeboot/rkeboot/test/standin/release"
)

const (
	oldRKE2 = "v1.33.4+rke2r1"
	newRKE2 = "v1.34.3+rke2r1"
	someK3s = "v1.33.4+k3s1"

	arch    = runtime.GOARCH
	tarball = "rke2.linux-" + arch + ".tar.gz"
	sumsTxt = "sha256sum-" + arch + ".txt"
)

var (
	otherArch = map[string]string{"amd64": "arm64", "arm64": "amd64"}[arch]
	packedDir string
)

func TestMain(m *testing.M) {
	var err error
	if packedDir, err = os.MkdirTemp("", "releases"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(packedDir)
	m.Run()
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t testing.TB, name ...string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(name...))
	must(t, err)
	return data
}

// write replaces a file, which may be a link to one that other tests share.
func write(t testing.TB, data []byte, name ...string) {
	t.Helper()
	must(t, host.Live.WriteFile(filepath.Join(name...), data, 0o755))
}

func flip(t *testing.T, name ...string) {
	data := read(t, name...)
	data[len(data)/2] ^= 1
	write(t, data, name...)
}

func archiveName(set string) string { return distro.RKE2.ImageArchive(set, arch) + ".tar.zst" }

// packed returns a whole release's directory under packedDir, which is thus a mirror's tree.
func packed(t *testing.T, version, forArch string) string {
	dir := filepath.Join(packedDir, version)
	if !host.Live.Exists(filepath.Join(dir, distro.SumsAsset(forArch))) {
		must(t, release.Pack(dir, release.Spec{Version: version, Arch: forArch}))
	}
	return dir
}

// sourceDir returns a directory of the test's own with the release's sums and program, and the named files.
func sourceDir(t *testing.T, version string, names ...string) string {
	from, dir := packed(t, version, arch), t.TempDir()
	for _, name := range append(names, sumsTxt, parse(t, version).Distro.ProgramAsset(arch)) {
		must(t, os.Link(filepath.Join(from, name), filepath.Join(dir, name)))
	}
	return dir
}

// resum writes sums for whatever dir holds, as `sha256sum *` would.
func resum(t *testing.T, dir string) {
	var sums []byte
	for _, name := range host.Live.List(dir, "[^s]*") {
		sums = fmt.Appendf(sums, "%s  %s\n", host.Digest(read(t, name)), filepath.Base(name))
	}
	write(t, sums, dir, sumsTxt)
}

func parse(t *testing.T, version string) distro.Version {
	v, err := distro.ParseVersion(version)
	must(t, err)
	return v
}

func imageArchive(t testing.TB, name, forArch string, tags ...string) []byte {
	var archive bytes.Buffer
	must(t, release.WriteImages(&archive, name, forArch, tags...))
	return archive.Bytes()
}

// machine is a scratch root with the request that its runs start from.
type machine struct {
	Request
	t      *testing.T
	output bytes.Buffer
}

func newMachine(t *testing.T, d *distro.Distro, sources ...string) *machine {
	// Loopback bypasses a proxy, so this one sees just what would leave the machine.
	trap := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("%s was contacted", r.Host)
		w.WriteHeader(http.StatusForbidden)
	}))
	t.Cleanup(trap.Close)
	return &machine{t: t, Request: Request{
		Root:   host.Root(t.TempDir()),
		File:   &config.File{Artifact: config.Artifact{Source: sources}, Proxy: config.Proxy{HTTP: trap.URL, HTTPS: trap.URL}},
		Layout: distro.Layout{Distro: d, Role: distro.Server, Prefix: distro.DefaultPrefix, DataDir: d.DefaultDataDir()},
	}}
}

// mirror serves handler under a CA that the machine trusts.
func (m *machine) mirror(handler http.Handler) string {
	server := httptest.NewTLSServer(handler)
	m.t.Cleanup(server.Close)
	m.File.Artifact.CAFile = "/ca.pem"
	m.File.Files = map[string]string{"/ca.pem": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))}
	return server.URL
}

func (m *machine) out() *report.Output { return report.NewOutput(&m.output, &m.output) }

func (m *machine) resolve() (r *Release, err error) {
	m.Receipt, err = Receipts.Load(m.Root)
	must(m.t, err)
	m.Installed, err = InstalledVersion(m.t.Context(), m.Root, m.Layout.Program(), m.Receipt)
	must(m.t, err)
	if r, err = Resolve(m.t.Context(), m.out(), m.Request); err == nil {
		m.t.Cleanup(r.Close)
	}
	return r, err
}

func (m *machine) try() (*Release, error) {
	r, err := m.resolve()
	if err != nil {
		return nil, err
	}
	batch := m.Root.NewBatch()
	defer batch.Discard()
	receipt, err := r.Stage(m.t.Context(), m.out(), batch)
	if err != nil {
		return nil, err
	}
	must(m.t, Receipts.Stage(batch, receipt))
	return r, batch.Commit()
}

// install also demands that a second run would have nothing to do.
func (m *machine) install() *Release {
	m.t.Helper()
	r, err := m.try()
	must(m.t, err)
	again, err := m.resolve()
	must(m.t, err)
	if !again.Work.IsZero() || again.Work.Record || again.Version != r.Version {
		m.t.Fatalf("after installing %s, a second run wants %s and has work: %+v", r.Version, again.Version, again.Work)
	}
	return r
}

// refuse demands exit 4, the cause, and an unchanged root.
func (m *machine) refuse(cause string) {
	m.t.Helper()
	before := m.tree()
	_, err := m.try()
	wantFailure(m.t, err, report.Unverified, cause)
	if after := m.tree(); !slices.Equal(before, after) {
		m.t.Errorf("the root changed from %q to %q", before, after)
	}
}

func wantFailure(t *testing.T, err error, code report.Code, cause string) {
	t.Helper()
	if failure := report.AsFailure(err); failure == nil || failure.Code != code || !strings.Contains(failure.Cause, cause) || failure.Fix == "" {
		t.Fatalf("got %#v, want exit %d with %q and a fix", failure, code, cause)
	}
}

func (m *machine) tree() (names []string) {
	must(m.t, filepath.WalkDir(string(m.Root), func(name string, _ fs.DirEntry, err error) error {
		names = append(names, name)
		return err
	}))
	return names
}

func (m *machine) wantImages(want ...string) {
	m.t.Helper()
	var got []string
	for _, name := range m.Root.List(m.Layout.ImagesDir(), "*") {
		got = append(got, filepath.Base(name))
	}
	if slices.Sort(want); !slices.Equal(got, want) {
		m.t.Errorf("the images directory holds %q, want %q", got, want)
	}
}

func (m *machine) image(name string) string { return m.Root.Path(m.Layout.ImagesDir() + "/" + name) }
