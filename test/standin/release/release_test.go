//go:build linux

package release_test

import (
	"bytes"
	"io"
	"os/exec"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/validate"

	"github.com/rkeboot/rkeboot/test/standin/release"
)

func TestPackedProgramReportsItsVersion(t *testing.T) {
	dir := t.TempDir()
	if err := release.Pack(dir, release.Spec{Version: "v1.34.3+rke2r1", ProgramPadding: 1 << 20}); err != nil {
		t.Fatal(err)
	}
	unpack := exec.Command("sh", "-ec", "sha256sum --check --quiet sha256sum-*.txt; tar -xzf rke2.linux-*.tar.gz; bin/rke2 --version")
	unpack.Dir = dir
	if output, err := unpack.CombinedOutput(); err != nil || !strings.HasPrefix(string(output), "rke2 version v1.34.3+rke2r1 (") {
		t.Errorf("%v: %s", err, output)
	}
}

func TestImagesAreValid(t *testing.T) {
	const tag = "rancher/rke2-runtime:v1.34.3-rke2r1"
	var archive bytes.Buffer
	if err := release.WriteImages(&archive, "images.tar", "arm64", "rancher/mirrored-pause:3.6", tag); err != nil {
		t.Fatal(err)
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive.Bytes())), nil }
	image, err := tarball.Image(open, new(name.MustParseReference(tag).(name.Tag)))
	if err != nil {
		t.Fatal(err)
	}
	if err := validate.Image(image); err != nil {
		t.Error(err)
	}
}
