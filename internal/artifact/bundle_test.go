package artifact

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rkeboot/rkeboot/internal/config"
	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/host"
	"github.com/rkeboot/rkeboot/internal/report"
)

// bundling returns a machine whose file asks for Cilium and one extra archive.
func bundling(t *testing.T, source string) *machine {
	m := newMachine(t, distro.RKE2, source)
	app := filepath.Join(t.TempDir(), "app.tar")
	write(t, imageArchive(t, app, arch, "app:1"), app)
	m.File.Settings = config.Settings{"cni": {"cilium"}, "token": {"canary"}}
	m.File.Artifact.ExtraImages = []config.ExtraImage{{Source: app, SHA256: host.Digest(read(t, app))}}
	return m
}

func (m *machine) bundle(options BundleOptions) (*Bundled, error) {
	options.To = m.Root.Path(options.To)
	return WriteBundle(m.t.Context(), m.out(), m.File, options)
}

func TestBundleCrossesTheGap(t *testing.T) {
	outside := bundling(t, packed(t, oldRKE2, arch))
	dir, err := outside.bundle(BundleOptions{To: "/" + oldRKE2})
	must(t, err)
	file, err := outside.bundle(BundleOptions{To: "/b.tar"})
	must(t, err)
	outside.File.Version, outside.File.Artifact.Source = dir.Version, []string{outside.mirror(releases(t))}
	downloaded, err := outside.bundle(BundleOptions{To: "/downloaded.tar"})
	must(t, err)
	data := read(t, file.Path)
	if dir.SHA256 != file.SHA256 || !bytes.Equal(data, read(t, downloaded.Path)) || bytes.Contains(data, []byte("canary")) {
		t.Fatalf("the bundles differ, or hold the token: %s%s%s", dir.Text(), file.Text(), downloaded.Text())
	}

	sources := []string{dir.Path, file.Path, outside.mirror(http.FileServer(http.Dir(outside.Root)))}
	for _, how := range []string{"gz", "xz", "long"} {
		write(t, compress(t, how, data), file.Path+"."+how)
		sources = append(sources, file.Path+"."+how)
	}
	must(t, os.Remove(outside.File.Artifact.ExtraImages[0].Source))
	for _, source := range sources {
		m := newMachine(t, distro.RKE2)
		m.File, m.Settings = outside.File, outside.File.Settings // the same file serves on both sides
		m.File.Artifact.Source, m.File.Artifact.SHA256 = []string{source}, file.SHA256
		if r := m.install(); !strings.Contains(r.Trust, "manifest") {
			t.Errorf("%s is trusted by %s", source, r.Trust)
		}
		m.wantImages("app.tar", archiveName("core"), archiveName("cilium"))
	}
}

func TestBundleWithoutImagesListsThem(t *testing.T) {
	outside := bundling(t, packed(t, oldRKE2, arch))
	outside.File.Artifact.Images = []string{}
	bundle, err := outside.bundle(BundleOptions{To: "/b.tar"})
	must(t, err)
	m := newMachine(t, distro.RKE2, bundle.Path)
	list, err := m.install().ImageList(t.Context(), m.out(), "cilium")
	if must(t, err); len(list) == 0 || !strings.Contains(list[0], "cilium") {
		t.Errorf("the list is %q", list)
	}
	m.wantImages("app.tar")
}

func TestDamagedBundles(t *testing.T) {
	bundle, err := bundling(t, packed(t, oldRKE2, arch)).bundle(BundleOptions{To: "/b.tar"})
	must(t, err)
	whole := read(t, bundle.Path)
	replace := func(old, with string) []byte { return bytes.Replace(whole, []byte(old), []byte(with), 1) }
	gzipped := compress(t, "gz", whole)
	for cause, data := range map[string][]byte{
		"not a whole bundle":       whole[:len(whole)/2],
		"unexpected EOF":           gzipped[:len(gzipped)/2],
		"has sha256":               replace("app:1", "app:2"),
		"has format 2":             replace(`"format": 1`, `"format": 2`),
		"holds " + someK3s:         replace(`"`+oldRKE2+`"`, `"`+someK3s+`"  `),
		"is not the one that":      replace("  "+tarball, " *"+tarball),
		manifestName + " in /":     read(t, packed(t, oldRKE2, arch), tarball),
		"not the wanted v1.33.5+r": replace(oldRKE2, "v1.33.5+rke2r1"),
	} {
		write(t, data, bundle.Path)
		newMachine(t, distro.RKE2, bundle.Path).refuse(cause)
	}
}

func TestPinnedSumsDoNotVouchForExtras(t *testing.T) {
	bundle, err := bundling(t, packed(t, oldRKE2, arch)).bundle(BundleOptions{To: "/b"})
	must(t, err)
	m := newMachine(t, distro.RKE2, bundle.Path)
	m.File.Artifact.SHA256 = bundle.Files[0].SHA256
	m.install()
	m.wantImages(archiveName("core"), archiveName("cilium"))
}

func TestBundleForAnotherArchitectureReplacesAnEarlierOne(t *testing.T) {
	m := newMachine(t, distro.K3s, packed(t, someK3s, arch))
	packed(t, someK3s, otherArch)
	m.File.Distro = distro.K3s
	for _, forArch := range []string{arch, otherArch} {
		bundle, err := m.bundle(BundleOptions{To: "/b", Arch: forArch})
		if must(t, err); bundle.Version.String() != someK3s {
			t.Error(bundle.Text())
		}
	}
	want := []string{"/b/" + distro.K3s.ProgramAsset(otherArch), "/b/k3s-airgap-images-" + otherArch + ".tar.zst"}
	if got := m.Root.List("/b", "k3s*"); len(got) != 2 || !m.Root.Exists(want[0]) || !m.Root.Exists(want[1]) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestFailedBundleLeavesNothing(t *testing.T) {
	m := bundling(t, sourceDir(t, oldRKE2, archiveName("core"), archiveName("cilium")))
	flip(t, m.File.Artifact.Source[0], archiveName("cilium"))
	notRkeboot := filepath.Join(packed(t, someK3s, arch), distro.K3s.ProgramAsset(arch))
	for _, c := range []struct {
		options BundleOptions
		code    report.Code
		cause   string
	}{
		{BundleOptions{To: "/a/b"}, report.Unverified, "has sha256"},
		{BundleOptions{To: "/a/b.tar"}, report.Unverified, "has sha256"},
		{BundleOptions{To: "/b.tar.xz"}, report.Invalid, "compressed already"},
		{BundleOptions{To: "/b", Arch: "s390x"}, report.Invalid, "s390x"},
		{BundleOptions{To: "/b", Embed: true, Arch: otherArch}, report.Invalid, fmt.Sprintf("for %s, not %s", arch, otherArch)},
		{BundleOptions{To: "/b", Embed: true, Program: notRkeboot}, report.Invalid, "not an rkeboot"},
	} {
		_, err := m.bundle(c.options)
		if wantFailure(t, err, c.code, c.cause); len(m.tree()) > 1 {
			t.Fatalf("%+v left %q", c.options, m.tree())
		}
	}
}

// Users hold bundles with a manifest like this one, so never edit it.
func TestManifestOfFormat1OpensWhole(t *testing.T) {
	stored := read(t, "testdata/format1", manifestName)
	m, err := parseManifest(stored)
	must(t, err)
	if again, err := m.encode(); err != nil || !bytes.Equal(again, stored) {
		t.Errorf("it became %s, %v", again, err)
	}
}

func TestK3sBundleWithoutImagesListsThem(t *testing.T) {
	outside := newMachine(t, distro.K3s, packed(t, someK3s, arch))
	outside.File.Distro, outside.File.Artifact.Images = distro.K3s, []string{}
	bundle, err := outside.bundle(BundleOptions{To: "/b.tar"})
	must(t, err)
	m := newMachine(t, distro.K3s, bundle.Path)
	if list, err := m.install().ImageList(t.Context(), m.out()); err != nil || len(list) == 0 {
		t.Errorf("the list is %q, %v", list, err)
	}
}
