package artifact

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/ulikunitz/xz"
	"golang.org/x/text/encoding/unicode"

	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/host"
)

// compress packs data as gz, lz4, xz, zst, or long: zstd with a 64 MiB window.
func compress(t testing.TB, how string, data []byte) []byte {
	var packed bytes.Buffer
	var w io.WriteCloser
	switch how {
	case "gz":
		w, _ = gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	case "lz4":
		w = lz4.NewWriter(&packed)
	case "xz":
		w, _ = xz.WriterConfig{DictCap: 1 << 16}.NewWriter(&packed)
	default:
		w, _ = zstd.NewWriter(&packed, zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.SpeedFastest))
		must(t, w.(*zstd.Encoder).Flush())
	}
	_, err := w.Write(data)
	must(t, err)
	if encoder, ok := w.(*zstd.Encoder); ok {
		must(t, encoder.Flush()) // so that the frame states a window, not a size
	}
	must(t, w.Close())
	if how == "long" {
		const windowDescriptor = 5
		packed.Bytes()[windowDescriptor] = (26 - 10) << 3
	}
	return packed.Bytes()
}

func TestInspectReadsAsUpstreamDoes(t *testing.T) {
	plain := imageArchive(t, ".tar", arch, "app:1")
	gzipped := compress(t, "gz", plain)
	for _, c := range []struct {
		name  string
		data  []byte
		cause string
	}{
		{"a.tar", plain, ""},
		{"a.tgz", gzipped, ""},
		{"a.tar.lz4", compress(t, "lz4", plain), ""},
		{"a.tar.zst", compress(t, "zst", plain), ""},
		{"a.tar.xz", compress(t, "xz", plain), "suffix"},
		{"a.zst", compress(t, "zst", plain), "suffix"},
		{"long.tar.zst", compress(t, "long", plain), "32 MiB"},
		{"misnamed.tar.gz", plain, "not a .tar.gz"},
		{"cut.tar.gz", gzipped[:len(gzipped)-4], "EOF"},
	} {
		file := filepath.Join(t.TempDir(), c.name)
		write(t, c.data, file)
		contents, err := Inspect(t.Context(), file)
		if c.cause != "" && (err == nil || !strings.Contains(err.Error(), c.cause)) {
			t.Errorf("%s: error %v, want %q", c.name, err, c.cause)
		} else if c.cause == "" && (err != nil || fmt.Sprint(contents) != "{[app:1] [linux/"+arch+"]}") {
			t.Errorf("%s: got %v, error %v", c.name, contents, err)
		}
	}
}

func TestGlanceReadsTheStartOfALargeArchive(t *testing.T) {
	var plain bytes.Buffer
	archive, manifest := tar.NewWriter(&plain), `[{"RepoTags":["app:1"]}]`
	must(t, archive.WriteHeader(&tar.Header{Name: "manifest.json", Size: int64(len(manifest))}))
	_, err := io.WriteString(archive, manifest)
	must(t, err)
	must(t, archive.WriteHeader(&tar.Header{Name: "layer.tar", Size: 1 << 30}))
	file := filepath.Join(t.TempDir(), "a.tar.zst")
	write(t, compress(t, "long", append(plain.Bytes(), make([]byte, 4<<20)...)), file)
	if got := glance(t.Context(), file, file).Tags; !slices.Equal(got, []string{"app:1"}) {
		t.Errorf("got %q", got)
	}
}

func TestArchivesAreConvertedForUpstream(t *testing.T) {
	stem := "k3s-airgap-images-" + arch
	plain := read(t, packed(t, someK3s, arch), stem+".tar")
	for _, c := range []struct {
		suffix, how string
		summed      bool
		want        string
	}{
		{".tar.xz", "xz", true, ".tar.zst"},
		{".tar.xz", "xz", false, ".tar"},
		{".tar.zst", "long", true, ".tar.zst"},
		{".tar.zst", "gz", true, ".tar.gz"},
	} {
		dir := sourceDir(t, someK3s)
		write(t, compress(t, c.how, plain), dir, stem+c.suffix)
		if c.summed {
			resum(t, dir)
		}
		m := newMachine(t, distro.K3s, dir)
		m.install()
		m.wantImages(stem + c.want)
		if contents, err := Inspect(t.Context(), m.image(stem+c.want)); err != nil || len(contents.Tags) == 0 {
			t.Errorf("%+v: got %v, error %v", c, contents, err)
		}
		write(t, compress(t, c.how, append(plain, 0)), dir, stem+c.suffix)
		must(t, os.Remove(m.image(stem+c.want)))
		m.refuse("has sha256")
	}
}

func TestSumsAsPeopleSaveThem(t *testing.T) {
	a, b := host.Digest([]byte("a")), host.Digest([]byte("b"))
	clean := a + "  k3s\n" + b + "  k3s-arm64\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	must(t, err)
	for _, text := range []string{
		clean, utf16, "\ufeff" + clean, clean + clean, strings.TrimSpace(clean), "# sums\n\n" + clean,
		strings.ReplaceAll(clean, "\n", "\r\n"),
		strings.ReplaceAll(clean, "  ", " *"),
		strings.ReplaceAll(clean, "  ", "  ./"),
		strings.ReplaceAll(clean, "  ", "\t.\\"),
		strings.ReplaceAll(clean, "  ", "  dist/artifacts/"),
		strings.Replace(clean, a, strings.ToUpper(a), 1),
		"SHA256 (k3s) = " + a + "\nSHA2-256(k3s-arm64)= " + b,
	} {
		if got, err := parseSums([]byte(text)); !maps.Equal(got, map[string]string{"k3s": a, "k3s-arm64": b}) {
			t.Errorf("%q: got %v, error %v", text, got, err)
		}
	}
	for text, cause := range map[string]string{
		"":                       "no file",
		clean + a[1:] + "  cut":  "line 3",
		clean + b + "  k3s":      "different digest",
		"<html><body>Sign in":    "web page",
		a + a + "  sha512-of-it": "line 1",
	} {
		if _, err := parseSums([]byte(text)); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q: error %v, want %q", text, err, cause)
		}
	}
}

func TestSearchVersion(t *testing.T) {
	padding := strings.Repeat("x", blockSize-5)
	for text, want := range map[string]string{
		"go1.24\x00" + oldRKE2 + "\x00":                     oldRKE2,
		padding + oldRKE2 + "\x00":                          oldRKE2,
		someK3s + "\t" + oldRKE2 + "\x00" + newRKE2 + "abc": oldRKE2,
		oldRKE2 + "\x00" + newRKE2 + "\x00":                 "",
	} {
		if got, err := searchVersion(strings.NewReader(text), distro.Version{}); got.String() != want || (err == nil) != (want != "") {
			t.Errorf("%.60q: got %s, error %v", strings.TrimPrefix(text, padding), got, err)
		}
	}
}

func FuzzSums(f *testing.F) {
	digest := host.Digest(nil)
	for _, seed := range []string{digest + "  a\n", digest + " *./a\r\n", "SHA256 (a) = " + digest, "\xff\xfea\x00"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		sums, _ := parseSums(data)
		for name, digest := range sums {
			if name == "" || strings.ContainsAny(name, "/\n") || len(digest) != 64 || strings.Trim(digest, "0123456789abcdef") != "" {
				t.Errorf("%q has digest %q", name, digest)
			}
		}
	})
}

func FuzzImageArchive(f *testing.F) {
	plain := imageArchive(f, ".tar", arch, "rancher/rke2-runtime:v1.33.4-rke2r1")
	f.Add(plain)
	for _, how := range []string{"gz", "lz4", "zst", "xz"} {
		f.Add(compress(f, how, plain))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		name, _ := importable("a", data[:min(len(data), headSize)])
		if _, f := splitName(name); f == nil || f.skipped {
			t.Errorf("upstream would skip %s", name)
		}
		if archive, err := decompress(bytes.NewReader(data)); err == nil {
			defer archive.Close()
			contents, _ := readContents(limited(archive, glanceSize))
			contents.releases(distro.RKE2)
		}
	})
}

func FuzzTarball(f *testing.F) {
	f.Add(tarOf(f, tar.Header{Name: "bin/rke2"}, tar.Header{Name: "./share/a", Mode: 0o4777}))
	f.Add(tarOf(f, tar.Header{Name: "a/../../b"}))
	f.Fuzz(func(t *testing.T, data []byte) {
		null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
		must(t, err)
		defer null.Close()
		var u unpacked
		_ = u.extract(t.Context(), bytes.NewReader(data), distro.RKE2, null)
		for _, file := range u.support {
			name, _ := file.place(distro.Layout{Distro: distro.RKE2, Prefix: distro.DefaultPrefix})
			if !strings.HasPrefix(name, distro.DefaultPrefix+"/") || file.mode&^0o755 != 0 {
				t.Errorf("%s would be written with mode %s", name, file.mode)
			}
		}
	})
}

func FuzzManifest(f *testing.F) {
	f.Add([]byte(`{"format":1,"version":"v1.33.4+k3s1","sums":{"name":"s"},"assets":[{"name":"../a"}]}`))
	f.Add([]byte(`{"format":1,"version":"v1.33.4+k3s1","sums":{"name":"s"},"assets":[{"name":"a","size":1}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		m, _ := parseManifest(data)
		if slices.ContainsFunc(m.Assets, func(a Asset) bool { return filepath.Dir(filepath.Join("/bundle", a.Name)) != "/bundle" }) {
			t.Errorf("a name leaves the bundle: %+v", m.Assets)
		}
	})
}
