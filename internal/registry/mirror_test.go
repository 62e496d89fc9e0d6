package registry

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	memory "github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/validate"

	"github.com/rkeboot/rkeboot/internal/report"
	"github.com/rkeboot/rkeboot/test/standin/release"
)

var quiet = log.New(io.Discard, "", 0)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// fixture is a registry in memory. A request for which fault returns a status gets that.
type fixture struct {
	*testing.T
	host    string
	uploads atomic.Int32
	fault   func(*http.Request) int
}

func newFixture(t *testing.T) *fixture {
	for _, variable := range []string{"HOME", "DOCKER_CONFIG", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME", "REGISTRY_AUTH_FILE", "TMPDIR"} {
		t.Setenv(variable, t.TempDir())
	}
	f := &fixture{T: t, fault: func(*http.Request) int { return 0 }}
	registry := memory.New(memory.Logger(quiet))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if status := f.fault(r); status != 0 {
			w.WriteHeader(status)
			return
		}
		if r.Method == http.MethodPatch {
			f.uploads.Add(1)
		}
		registry.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	f.host = server.Listener.Addr().String()
	return f
}

func (f *fixture) mirror(arch string) *Mirror {
	return must(NewMirror(report.NewOutput(io.Discard, io.Discard), &http.Transport{}, must(ParseTarget("http://"+f.host+"/project")), arch))
}

func (f *fixture) copy(arch string, archive []byte) error {
	return f.mirror(arch).CopyArchive(f.Context(), Archive{"images.tar", func(_ context.Context, consume func(io.Reader) error) error {
		return consume(bytes.NewReader(archive))
	}})
}

// pull checks every digest of an image, down to its unpacked layers.
func (f *fixture) pull(image, arch string) (*v1.ConfigFile, error) {
	pulled, err := remote.Image(must(name.NewTag(f.host+"/project/"+image)), remote.WithPlatform(v1.Platform{OS: "linux", Architecture: arch}))
	if err != nil {
		return nil, err
	}
	return must(pulled.ConfigFile()), validate.Image(pulled)
}

func (f *fixture) wantImage(image, arch string) {
	f.Helper()
	if config, err := f.pull(image, arch); err != nil || config.Architecture != arch {
		f.Errorf("%s for %s: %v, %+v", image, arch, err, config)
	}
}

func saved(arch string, tags ...string) []byte {
	var archive bytes.Buffer
	must(0, release.WriteImages(&archive, ".tar", arch, tags...))
	return archive.Bytes()
}

func randomImage(arch string) v1.Image {
	image := must(random.Image(2000, 2))
	config := must(image.ConfigFile())
	config.OS, config.Architecture = "linux", arch
	return must(mutate.ConfigFile(image, config))
}

// rewritten passes each entry of an archive through edit, which may add entries before it.
func rewritten(archive []byte, edit func(*tar.Writer, *tar.Header, []byte) []byte) []byte {
	var out bytes.Buffer
	r, w := tar.NewReader(bytes.NewReader(archive)), tar.NewWriter(&out)
	for header, err := r.Next(); err == nil; header, err = r.Next() {
		if body := edit(w, header, must(io.ReadAll(r))); body != nil {
			header.Size = int64(len(body))
			must(0, w.WriteHeader(header))
			must(w.Write(body))
		}
	}
	must(0, w.Close())
	return out.Bytes()
}

func TestArchiveFormats(t *testing.T) {
	const image = "rancher/pause:3.6"
	var compressed, oci bytes.Buffer
	must(0, tarball.Write(must(name.NewTag(image)), randomImage("amd64"), &compressed))

	dir := t.TempDir()
	platforms := mutate.AppendManifests(empty.Index, mutate.IndexAddendum{Add: randomImage("arm64")}, mutate.IndexAddendum{Add: randomImage("amd64")})
	must(0, must(layout.Write(dir, empty.Index)).AppendIndex(platforms, layout.WithAnnotations(map[string]string{"io.containerd.image.name": "docker.io/" + image})))
	w := tar.NewWriter(&oci)
	must(0, errors.Join(w.AddFS(os.DirFS(dir)), w.Close()))

	linked := rewritten(saved("amd64", image), func(w *tar.Writer, header *tar.Header, body []byte) []byte {
		if strings.HasSuffix(header.Name, "/layer.tar") {
			must(0, w.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: header.Name, Linkname: "../shared/layer.tar"}))
			header.Name = "./shared/layer.tar"
		}
		return body
	})

	for format, archive := range map[string][]byte{
		"docker save": saved("amd64", image), "linked layer": linked, "compressed layers": compressed.Bytes(), "OCI layout": oci.Bytes(),
	} {
		t.Run(format, func(t *testing.T) {
			f := newFixture(t)
			must(0, f.copy("amd64", archive))
			f.wantImage(image, "amd64")
			if left := must(os.ReadDir(os.Getenv("TMPDIR"))); len(left) > 0 {
				t.Errorf("left behind: %v", left)
			}
		})
	}
}

func TestUnusableArchives(t *testing.T) {
	without := func(suffix string) []byte {
		return rewritten(saved("amd64", "a/b:1"), func(_ *tar.Writer, header *tar.Header, body []byte) []byte {
			if strings.HasSuffix(header.Name, suffix) {
				return nil
			}
			return body
		})
	}
	for cause, archive := range map[string][]byte{
		"no named image for linux/amd64": saved("arm64", "a/b:1"),
		"a layer of a/b:1":               without("layer.tar"),
		"it lacks index.json":            without("manifest.json"),
		"unexpected EOF":                 saved("amd64", "a/b:1")[:700],
		"would both become":              saved("amd64", "quay.io/a/b:1", "a/b:1"),
	} {
		f := newFixture(t)
		if err := f.copy("amd64", archive); err == nil || !strings.Contains(err.Error(), cause) || f.uploads.Load() > 0 {
			t.Errorf("want %q and no upload, got %v and %d", cause, err, f.uploads.Load())
		}
	}
}

func TestNoTagMovesIfTheSecondReadingIsNotGenuine(t *testing.T) {
	f := newFixture(t)
	verdicts := []error{nil, errors.New("wrong digest")}
	err := f.mirror("amd64").CopyArchive(t.Context(), Archive{"images.tar", func(_ context.Context, consume func(io.Reader) error) error {
		defer func() { verdicts = verdicts[1:] }()
		return errors.Join(consume(bytes.NewReader(saved("amd64", "a/b:1"))), verdicts[0])
	}})
	if _, pullErr := f.pull("a/b:1", "amd64"); err == nil || faultOf(pullErr) != absent {
		t.Errorf("copy: %v; pull: %v", err, pullErr)
	}
}

func TestASecondRunSendsOnlyWhatIsMissing(t *testing.T) {
	f := newFixture(t)
	archive := saved("amd64", "a/first:1", "a/second:1")
	f.fault = func(r *http.Request) int {
		if r.Method == http.MethodPut && strings.Contains(r.URL.Path, "/manifests/") {
			return http.StatusForbidden
		}
		return 0
	}
	if failure := report.AsFailure(f.copy("amd64", archive)); failure == nil || !strings.Contains(failure.Fix, "docker login") {
		t.Fatalf("got %+v", failure)
	}
	f.fault = func(*http.Request) int { return 0 }
	must(0, f.copy("amd64", archive))
	must(0, f.copy("amd64", archive))
	f.wantImage("a/first:1", "amd64")
	f.wantImage("a/second:1", "amd64")
	if uploads := f.uploads.Load(); uploads != 4 {
		t.Errorf("%d uploads for two layers and two configurations", uploads)
	}
}

func TestABrokenUploadIsSentAgain(t *testing.T) {
	f := newFixture(t)
	var broken atomic.Bool
	f.fault = func(r *http.Request) int {
		if r.Method == http.MethodPatch && !broken.Swap(true) {
			return http.StatusBadGateway
		}
		return 0
	}
	must(0, f.copy("amd64", saved("amd64", "a/b:1")))
	f.wantImage("a/b:1", "amd64")
}

func TestArchitecturesShareATag(t *testing.T) {
	f := newFixture(t)
	for _, arch := range []string{"amd64", "arm64", "amd64"} {
		must(0, f.copy(arch, saved(arch, "a/b:1")))
	}
	f.wantImage("a/b:1", "amd64")
	f.wantImage("a/b:1", "arm64")
}

func TestCopyListKeepsTheDigest(t *testing.T) {
	f := newFixture(t)
	wanted, source := randomImage("arm64"), must(name.NewTag(f.host+"/a/b:1"))
	on := func(arch string) v1.Descriptor {
		return v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: arch}}
	}
	must(0, remote.WriteIndex(source, mutate.AppendManifests(empty.Index,
		mutate.IndexAddendum{Add: randomImage("amd64"), Descriptor: on("amd64")}, mutate.IndexAddendum{Add: wanted, Descriptor: on("arm64")})))

	must(0, f.mirror("arm64").CopyList(t.Context(), []string{source.Name()}))
	if got := must(remote.Head(must(name.NewTag(f.host + "/project/a/b:1")))).Digest; got != must(wanted.Digest()) {
		t.Errorf("digest %s", got)
	}
	if failure := report.AsFailure(f.mirror("arm64").CopyList(t.Context(), []string{f.host + "/a/absent:1"})); failure == nil || failure.Code != report.Unverified {
		t.Errorf("a missing image gave %+v", failure)
	}
}

func TestNoFallBackToPlainHTTP(t *testing.T) {
	f := newFixture(t)
	m := must(NewMirror(report.NewOutput(io.Discard, io.Discard), &http.Transport{}, must(ParseTarget(f.host)), "amd64"))
	_, err := m.slotFor(t.Context(), must(name.NewTag("a/b:1")), v1.Hash{})
	if failure := report.AsFailure(err); failure == nil || !strings.Contains(failure.Fix, "http://") {
		t.Errorf("got %+v", failure)
	}
}

func TestParseTarget(t *testing.T) {
	for text, want := range map[string]string{
		"harbor.example.com/rke2":          "harbor.example.com/rke2",
		"https://harbor.example.com/a/b/":  "harbor.example.com/a/b",
		"http://registry:5000":             "registry:5000",
		"[fd00::1]:5000/x":                 "[fd00::1]:5000/x",
		"harbor/rke2":                      "",
		"harbor.example.com/RKE2":          "",
		"harbor.example.com/rke2:v1":       "",
		"oci://harbor.example.com":         "",
		"robot:hunter2@harbor.example.com": "",
		"":                                 "",
	} {
		target, err := ParseTarget(text)
		if (err != nil) != (want == "") || err == nil && target.String() != want || err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %q, %v", text, target, err)
		}
	}
}
