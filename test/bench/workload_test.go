//go:build bench && linux

package bench

import (
	"archive/tar"
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/sys/unix"

	"github.com/rkeboot/rkeboot/test/bed"
	"github.com/rkeboot/rkeboot/test/standin/release"
)

const (
	sums       = "sha256sum-" + runtime.GOARCH + ".txt"
	rke2Tar    = "rke2.linux-" + runtime.GOARCH + ".tar.gz"
	rke2Images = "rke2-images.linux-" + runtime.GOARCH
)

// workload returns a release's directory under workDir/NAME, made on first use.
// fill adds the image archives to the program, which has about programSize bytes.
func workload(t *testing.T, name, version string, programSize int, fill func(dir string)) string {
	dir := filepath.Join(workDir, name, version)
	if _, err := os.Stat(dir); err == nil {
		return dir
	}
	const standinSize = 10 * mb
	must(t, release.Pack(dir, release.Spec{Version: version, ProgramPadding: max(0, programSize-standinSize)}))
	shell(t, dir, `rm -f *-images* rke2.linux-`+runtime.GOARCH+` `+sums)
	fill(dir)
	shell(t, dir, `openssl dgst -sha256 -r * | tr '*' ' ' >../sums && mv ../sums `+sums+` && sync`)
	return dir
}

// standardWorkload is a 40 MB tarball with a 120 MB program, and 800 MB of images.
func standardWorkload(t *testing.T) string {
	return workload(t, "standard", bed.RKE2, 120*mb, func(dir string) { writeImages(t, filepath.Join(dir, rke2Images+".tar.zst"), 800*mb, noise()) })
}

// hugeWorkload has 8 GB of images, in a sparse file.
func hugeWorkload(t *testing.T) string {
	return workload(t, "huge", bed.RKE2, 120*mb, func(dir string) { writeImages(t, filepath.Join(dir, rke2Images+".tar"), 8000*mb, nil) })
}

func noise() io.Reader { return rand.NewChaCha8([32]byte{}) }

// writeImages writes an archive with RKE2's runtime image, whose one layer is
// read from layer or else is a hole.
func writeImages(t *testing.T, name string, size int64, layer io.Reader) {
	file, err := os.Create(name)
	must(t, err)
	defer file.Close()
	var w io.WriteCloser = file
	if strings.HasSuffix(name, ".zst") {
		w, _ = zstd.NewWriter(file, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(32<<20))
	}
	archive := tar.NewWriter(w)
	for _, entry := range [][2]string{
		{"manifest.json", `[{"Config":"config.json","Layers":["layer.tar"],"RepoTags":["rancher/rke2-runtime:` + strings.Replace(bed.RKE2, "+", "-", 1) + `"]}]`},
		{"config.json", `{"os":"linux","architecture":"` + runtime.GOARCH + `","rootfs":{}}`},
	} {
		must(t, archive.WriteHeader(&tar.Header{Name: entry[0], Size: int64(len(entry[1]))}))
		_, err = io.WriteString(archive, entry[1])
		must(t, err)
	}
	must(t, archive.WriteHeader(&tar.Header{Name: "layer.tar", Size: size}))
	if layer == nil {
		must(t, file.Truncate((size+1<<20)&^511))
		return
	}
	_, err = io.CopyN(archive, layer, size)
	must(t, err)
	must(t, archive.Close())
	must(t, w.Close())
}

func shell(t *testing.T, dir, script string) {
	t.Helper()
	command := exec.Command("sh", "-ec", script)
	command.Dir = dir
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
}

// artifactFile is an rkeboot file that takes the release in dir from source.
// It pins the sums, as plain http demands.
func artifactFile(t *testing.T, dir, source string) string {
	text, err := os.ReadFile(filepath.Join(dir, sums))
	must(t, err)
	return fmt.Sprintf("version: %s\nartifact: {source: %q, sha256: %x}\n", filepath.Base(dir), source, sha256.Sum256(text))
}

// saved returns the path of a new file that holds text.
func saved(t *testing.T, text string) string {
	name := filepath.Join(t.TempDir(), "rkeboot.yaml")
	must(t, os.WriteFile(name, []byte(text), 0o600))
	return name
}

// inEmptyDir gives run a new directory, and leaves the next run none of its writes to wait for.
func inEmptyDir(t *testing.T, name string, run func(dir string) sample) contender {
	return contender{name, func() sample {
		dir, err := os.MkdirTemp(workDir, "out-")
		must(t, err)
		unix.Sync()
		defer unix.Sync()
		defer os.RemoveAll(dir)
		return run(dir)
	}}
}
