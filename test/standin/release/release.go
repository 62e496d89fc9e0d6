// Package release packs the stand-in into releases with upstream's names and layout.
package release

import (
	"archive/tar"
	"cmp"
	"crypto/sha256"
	"embed"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"

	"github.com/rkeboot/rkeboot/test/standin/wire"
)

// Spec describes one release for one architecture. Only Version is required.
type Spec struct {
	Version string // such as v1.34.3+rke2r1 or v1.34.3+k3s1
	Arch    string // amd64 or arm64; this machine's if empty

	// Reports is the version that the program prints, if it is to differ from Version.
	Reports string
	// ProgramPadding grows the program by this many bytes, which compress to a third.
	ProgramPadding int
}

// Pack writes the release's assets and its sha256sum-ARCH.txt into dir.
func Pack(dir string, spec Spec) error {
	spec.Arch = cmp.Or(spec.Arch, runtime.GOARCH)
	program, err := stampedProgram(spec)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	p := &packer{dir: dir, version: wire.Version(spec.Version), arch: spec.Arch}
	if p.version.Program() == "k3s" {
		p.k3s(program)
	} else {
		p.rke2(program)
	}
	return errors.Join(p.err, os.WriteFile(filepath.Join(dir, "sha256sum-"+p.arch+".txt"), p.sums, 0o644))
}

// packer gathers the sums of the assets that it writes, and their errors.
type packer struct {
	dir     string
	version wire.Version
	arch    string
	sums    []byte
	err     error
}

func (p *packer) asset(name string, write func(io.Writer) error) {
	file, err := os.Create(filepath.Join(p.dir, name))
	if err != nil {
		p.err = errors.Join(p.err, err)
		return
	}
	digest := sha256.New()
	p.err = errors.Join(p.err, write(io.MultiWriter(file, digest)), file.Close())
	p.sums = fmt.Appendf(p.sums, "%x  %s\n", digest.Sum(nil), name)
}

func content(data []byte) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	}
}

func (p *packer) k3s(program []byte) {
	p.asset(strings.TrimSuffix("k3s-"+p.arch, "-amd64"), content(program))
	images := []string{p.version.RuntimeImage(), "rancher/mirrored-pause:3.6", "rancher/local-path-provisioner:v0.0.31"}
	p.archives("k3s-airgap-images-"+p.arch, images, ".tar", ".tar.gz", ".tar.zst")
	p.asset("k3s-images.txt", content(imageList(images)))
}

func (p *packer) rke2(program []byte) {
	p.asset("rke2.linux-"+p.arch, content(program))
	p.asset("rke2.linux-"+p.arch+".tar.gz", func(w io.Writer) error {
		compressed, _ := gzip.NewWriterLevel(w, gzip.BestSpeed)
		return errors.Join(writeTar(compressed, rke2Tree(program)), compressed.Close())
	})
	for suffix, images := range rke2ImageSets(p.version) {
		name := "rke2-images" + suffix + ".linux-" + p.arch
		p.archives(name, images, ".tar.gz", ".tar.zst")
		p.asset(name+".txt", content(imageList(images)))
	}
}

//go:embed files
var files embed.FS

func rke2Tree(program []byte) []entry {
	file := func(name string) []byte {
		data, _ := files.ReadFile("files/" + name)
		return data
	}
	unit := func(role, other string) []byte {
		return []byte(strings.NewReplacer("@ROLE@", role, "@OTHER@", other).Replace(string(file("rke2.service"))))
	}
	return []entry{
		{"bin/", 0o755, nil},
		{"bin/rke2", 0o755, program},
		{"bin/rke2-killall.sh", 0o755, file("rke2-killall.sh")},
		{"bin/rke2-uninstall.sh", 0o755, file("rke2-uninstall.sh")},
		{"lib/", 0o755, nil},
		{"lib/systemd/", 0o755, nil},
		{"lib/systemd/system/", 0o755, nil},
		{"lib/systemd/system/rke2-agent.env", 0o644, []byte("HOME=/root\n")},
		{"lib/systemd/system/rke2-agent.service", 0o644, unit("agent", "server")},
		{"lib/systemd/system/rke2-server.env", 0o644, []byte("HOME=/root\n")},
		{"lib/systemd/system/rke2-server.service", 0o644, unit("server", "agent")},
		{"share/", 0o755, nil},
		{"share/rke2/", 0o755, nil},
		{"share/rke2/LICENSE.txt", 0o644, []byte("This is rkeboot's stand-in for RKE2, under rkeboot's licence.\n")},
		{"share/rke2/rke2-cis-sysctl.conf", 0o644, file("rke2-cis-sysctl.conf")},
	}
}

// entry is a file in a tar archive, or a directory if its name ends in a slash.
type entry struct {
	name string
	mode int64
	data []byte
}

func writeTar(w io.Writer, entries []entry) error {
	archive := tar.NewWriter(w)
	for _, e := range entries {
		header := &tar.Header{Name: e.name, Mode: e.mode, Size: int64(len(e.data)), ModTime: time.Unix(1_750_000_000, 0)}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		if _, err := archive.Write(e.data); err != nil {
			return err
		}
	}
	return archive.Close()
}
