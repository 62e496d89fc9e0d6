package artifact

import (
	"archive/tar"
	"bytes"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rkeboot/rkeboot/internal/config"
	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/host"
	"github.com/rkeboot/rkeboot/internal/report"
)

func TestInstallFromADirectory(t *testing.T) {
	k3sImages := "k3s-airgap-images-" + arch + ".tar.gz"
	for version, images := range map[string][]string{oldRKE2: {archiveName("core"), archiveName("cilium")}, someK3s: {k3sImages}} {
		for _, purpose := range []Purpose{Boot, Bake} {
			dir := sourceDir(t, version, images...)
			m := newMachine(t, parse(t, version).Distro, dir)
			m.Purpose = purpose
			if r := m.install(); r.Version.String() != version || !r.Pinned || !strings.Contains(r.Trust, "corruption only") {
				t.Errorf("installed %s, pinned %t, trusting %s", r.Version, r.Pinned, r.Trust)
			}
			m.wantImages(images...)
			if got, err := ProgramVersion(t.Context(), m.Root.Path(m.Layout.Program())); got.String() != version {
				t.Errorf("the program is %s: %v", got, err)
			}
			must(t, os.RemoveAll(dir))
			if r := m.install(); !r.Work.IsZero() {
				t.Errorf("without the source there is work: %+v", r.Work)
			}
		}
	}
}

func TestAnotherPrefix(t *testing.T) {
	m := newMachine(t, distro.RKE2, sourceDir(t, oldRKE2))
	m.Layout.Prefix = "/opt/rke2"
	m.install()
	unit := string(read(t, string(m.Root), "etc/systemd/system/rke2-server.service"))
	if !strings.Contains(unit, "ExecStart=/opt/rke2/bin/rke2 server") || strings.Contains(unit, "/usr/local") {
		t.Errorf("the unit is:\n%s", unit)
	}
	if !m.Root.Exists("/opt/rke2/lib/systemd/system/rke2-server.env") || m.Root.Exists("/opt/rke2/lib/systemd/system/rke2-server.service") {
		t.Errorf("the root holds %q", m.tree())
	}
}

func TestBakeForAnotherArchitecture(t *testing.T) {
	m := newMachine(t, distro.RKE2, packed(t, oldRKE2, otherArch))
	m.Purpose, m.Arch = Bake, otherArch
	if r := m.install(); r.Version.String() != oldRKE2 {
		t.Errorf("baked %s", r.Version)
	}
}

func tarOf(t testing.TB, headers ...tar.Header) []byte {
	var data bytes.Buffer
	archive := tar.NewWriter(&data)
	for _, header := range headers {
		must(t, archive.WriteHeader(&header))
	}
	return data.Bytes()
}

func TestRefusedDirectories(t *testing.T) {
	core := archiveName("core")
	replaceTarball := func(headers ...tar.Header) func(*machine, string) {
		return func(m *machine, dir string) { write(m.t, tarOf(m.t, headers...), dir, tarball); resum(m.t, dir) }
	}
	newerCore := func(m *machine, dir string) { write(m.t, read(m.t, packed(m.t, newRKE2, arch), core), dir, core) }
	for name, c := range map[string]struct {
		spoil func(m *machine, dir string)
		cause string
	}{
		"flipped program": {func(m *machine, dir string) { flip(m.t, dir, tarball) }, "has sha256"},
		"flipped images":  {func(m *machine, dir string) { flip(m.t, dir, core) }, "has sha256"},
		"no sums":         {func(m *machine, dir string) { must(m.t, os.Remove(filepath.Join(dir, sumsTxt))) }, sumsTxt},
		"no program":      {func(m *machine, dir string) { must(m.t, os.Remove(filepath.Join(dir, tarball))) }, "does not hold " + tarball},
		"sums of a prefix of the name": {func(m *machine, dir string) {
			write(m.t, bytes.ReplaceAll(read(m.t, dir, sumsTxt), []byte(tarball), []byte(tarball+".old")), dir, sumsTxt)
		}, "does not list " + tarball},
		"wrong pin":                {func(m *machine, _ string) { m.File.Artifact.SHA256 = host.Digest(nil) }, "does not match artifact.sha256"},
		"another version":          {func(m *machine, _ string) { m.File.Version = parse(m.t, newRKE2) }, "not the wanted " + newRKE2},
		"mixed versions":           {newerCore, "has sha256"},
		"mixed under its own sums": {func(m *machine, dir string) { newerCore(m, dir); resum(m.t, dir) }, "those of " + newRKE2},
		"unlisted archive":         {func(m *machine, dir string) { write(m.t, nil, dir, archiveName("other")) }, "is not listed"},
		"a named set is missing":   {func(m *machine, _ string) { m.File.Artifact.Images = []string{"cilium"} }, "images for cilium"},
		"images for another CPU": {func(m *machine, dir string) {
			write(m.t, imageArchive(m.t, core, otherArch, "a:1"), dir, core)
			resum(m.t, dir)
		}, "linux/" + otherArch},
		"program for another CPU": {func(m *machine, dir string) {
			write(m.t, read(m.t, packed(m.t, oldRKE2, otherArch), distro.RKE2.ProgramAsset(otherArch)), dir, tarball)
			resum(m.t, dir)
		}, "program for " + otherArch},
		"entry above the prefix": {replaceTarball(tar.Header{Name: "bin/../../x"}), "out of the prefix"},
		"absolute entry":         {replaceTarball(tar.Header{Name: "/x"}), "out of the prefix"},
		"link":                   {replaceTarball(tar.Header{Name: "bin", Typeflag: tar.TypeSymlink, Linkname: "/"}), "is a link"},
		"huge program":           {replaceTarball(tar.Header{Name: "bin/rke2", Size: 1 << 40}), "limit of 1.0 GiB"},
		"endless entries":        {replaceTarball(slices.Repeat([]tar.Header{{Name: "a"}}, maxEntries+1)...), "entries"},
		"empty tarball":          {replaceTarball(), "holds no bin/rke2"},
		"huge sums":              {func(m *machine, dir string) { write(m.t, make([]byte, maxTextSize+1), dir, sumsTxt) }, "limit of 4.0 MiB"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := sourceDir(t, oldRKE2, core)
			m := newMachine(t, distro.RKE2, dir)
			c.spoil(m, dir)
			m.refuse(c.cause)
			r, err := m.resolve()
			if err == nil {
				err = r.Verify(t.Context(), m.out())
			}
			wantFailure(t, err, report.Unverified, c.cause)
		})
	}
}

func TestUnverifiedProgramIsNeverRun(t *testing.T) {
	dir, trace := sourceDir(t, someK3s), filepath.Join(t.TempDir(), "ran")
	write(t, []byte("#!/bin/sh\ntouch "+trace), dir, distro.K3s.ProgramAsset(arch))
	newMachine(t, distro.K3s, dir).refuse("has sha256")
	if host.Live.Exists(trace) {
		t.Error("it ran")
	}
}

func TestSourcesAreTriedInOrder(t *testing.T) {
	gzipped := strings.TrimSuffix(archiveName("core"), "zst") + "gz"
	damaged := sourceDir(t, oldRKE2, gzipped)
	flip(t, damaged, tarball)
	m := newMachine(t, distro.RKE2)
	m.File.Version = parse(t, oldRKE2)
	good := sourceDir(t, oldRKE2, archiveName("core"))
	m.File.Artifact.Source = []string{"/no/such/directory", m.mirror(http.NotFoundHandler()), damaged, good}
	if r := m.install(); r.Source != good {
		t.Errorf("installed from %s", r.Source)
	}
	m.wantImages(archiveName("core"))
}

func TestUpgradeRemovesOnlyTheOldRelease(t *testing.T) {
	for _, hasReceipt := range []bool{true, false} {
		m := newMachine(t, distro.RKE2, sourceDir(t, oldRKE2, archiveName("default"), archiveName("multus")))
		m.install()
		if !hasReceipt {
			must(t, os.Remove(m.Root.Path(Receipts.Path())))
		}
		environment := m.Root.Path("/usr/local/lib/systemd/system/rke2-server.env")
		write(t, []byte("MINE=1\n"), environment)
		write(t, nil, m.image("mine.tar"))
		m.File.Artifact.Source = []string{sourceDir(t, newRKE2, archiveName("core"))}
		r := m.install()
		m.wantImages(archiveName("core"), "mine.tar")
		if r.Version.String() != newRKE2 || string(read(t, environment)) != "MINE=1\n" {
			t.Errorf("installed %s, and the environment file holds %q", r.Version, read(t, environment))
		}
		if got := r.Unvouched(); len(got) != 1 || filepath.Base(got[0]) != "mine.tar" {
			t.Errorf("unvouched: %q", got)
		}
		if got := r.MissingSets(); !slices.Equal(got, []string{"canal"}) {
			t.Errorf("missing: %q", got)
		}
	}
}

func TestAnotherInstallersNodeIsAdopted(t *testing.T) {
	m := newMachine(t, distro.RKE2, sourceDir(t, oldRKE2, archiveName("default")))
	m.install()
	for _, sources := range [][]string{m.File.Artifact.Source, nil} {
		must(t, os.Remove(m.Root.Path(Receipts.Path())))
		m.File.Artifact.Source = sources
		if r := m.install(); !r.Work.IsZero() || !r.Work.Record {
			t.Errorf("with sources %q there is work: %+v", sources, r.Work)
		}
	}
}

func TestCrashAtEachRename(t *testing.T) {
	images := []string{archiveName("core"), archiveName("cilium")}
	older, newer := sourceDir(t, oldRKE2, archiveName("default")), sourceDir(t, newRKE2, images...)
	for _, purpose := range []Purpose{Boot, Bake} {
		for done := 1; ; done += 2 {
			m := newMachine(t, distro.RKE2, older)
			m.Purpose = purpose
			m.install()
			m.File.Version, m.File.Artifact.Source = parse(t, newRKE2), []string{newer}
			r, err := m.resolve()
			must(t, err)
			batch := m.Root.NewBatch()
			_, err = r.Stage(t.Context(), m.out(), batch)
			must(t, err)
			names := batch.Names()
			for _, name := range names[:min(done, len(names))] {
				final := m.Root.Entry(name)
				if os.Rename(filepath.Join(filepath.Dir(final), "."+filepath.Base(name)+".rkeboot-staged"), final) != nil {
					must(t, os.Remove(final))
				}
			}
			m.install()
			m.wantImages(images...)
			if baked := m.Receipt.Fingerprint(BakedDir + "/" + images[0]); purpose == Bake && baked.SHA256 == "" {
				t.Errorf("after %d renames the receipt lacks a baked archive", done)
			}
			if done >= len(names) {
				break
			}
		}
	}
}

func TestPackagedProgramIsKept(t *testing.T) {
	m := newMachine(t, distro.RKE2, sourceDir(t, oldRKE2))
	m.install()
	must(t, os.Remove(m.Root.Path(Receipts.Path())))
	m.KeepProgram, m.Hold = true, parse(t, oldRKE2)
	m.File.Artifact = config.Artifact{Source: []string{sourceDir(t, newRKE2, archiveName("cilium"))}, Images: []string{"cilium"}}
	m.refuse("not the wanted " + oldRKE2)
	m.File.Artifact.Source = []string{sourceDir(t, oldRKE2, archiveName("cilium"))}
	if r := m.install(); r.Work.Program() {
		t.Error("the program was installed again")
	}
	m.wantImages(archiveName("cilium"))

	for _, source := range []string{sourceDir(t, oldRKE2, archiveName("default")), m.mirror(releases(t))} {
		must(t, os.RemoveAll(m.Root.Path("/var")))
		m.File.Artifact.Source, m.File.Artifact.Images = []string{source}, nil
		m.install()
		m.wantImages(archiveName("default"))
	}
}

func TestTouchedFilesStayAndAlteredOnesAreMended(t *testing.T) {
	core := archiveName("core")
	dir := sourceDir(t, oldRKE2, core)
	m := newMachine(t, distro.RKE2, dir)
	m.install()
	for _, name := range []string{m.Root.Path(m.Layout.Program()), m.image(core)} {
		must(t, os.Chtimes(name, time.Now(), time.Now()))
		if r := m.install(); !r.Work.IsZero() {
			t.Errorf("touching %s made work: %+v", name, r.Work)
		}
		good := read(t, name)
		write(t, good[:len(good)/2], name)
		if m.install(); !bytes.Equal(read(t, name), good) {
			t.Errorf("%s was not mended", name)
		}
	}
}

func TestBootFromABakedImage(t *testing.T) {
	core := archiveName("core")
	for name, prepare := range map[string]func(*machine){
		"as baked":               func(*machine) {},
		"disk over the data":     func(m *machine) { must(t, os.RemoveAll(m.Root.Path(m.Layout.DataDir))) },
		"another data directory": func(m *machine) { m.Layout.DataDir = "/mnt/data" },
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, distro.RKE2, sourceDir(t, oldRKE2, core))
			m.Purpose = Bake
			m.install()
			// A change that keeps size and time shows only to one who reads the file.
			baked := m.Root.Path(BakedDir + "/" + core)
			fingerprint := m.Receipt.Fingerprint(BakedDir + "/" + core)
			must(t, os.WriteFile(baked, make([]byte, fingerprint.Size), 0o644))
			must(t, os.Chtimes(baked, fingerprint.ModTime, fingerprint.ModTime))

			m.Purpose, m.File.Artifact.Source = Boot, nil
			prepare(m)
			if r := m.install(); len(r.Work.Install) > 0 {
				t.Errorf("the boot installs %+v", r.Work.Install)
			}
			m.wantImages(core)

			m.File.Artifact.Source = []string{sourceDir(t, newRKE2, archiveName("default"))}
			m.install()
			if m.wantImages(archiveName("default")); host.Live.Exists(baked) {
				t.Error("the baked archive outlived its release")
			}
		})
	}
}

func TestExtraImages(t *testing.T) {
	dir := t.TempDir()
	extra := func(name string, data []byte) []config.ExtraImage {
		write(t, data, dir, name)
		return []config.ExtraImage{{Source: filepath.Join(dir, name), SHA256: host.Digest(data)}}
	}
	m := newMachine(t, distro.RKE2, sourceDir(t, oldRKE2))
	m.install()
	m.File.Artifact.ExtraImages = extra("notes.tar", tarOf(t, tar.Header{Name: "notes"}))
	m.refuse("neither manifest.json nor index.json")
	m.File.Artifact.ExtraImages = extra("app.tar", imageArchive(t, ".tar", otherArch, "app:1"))
	m.refuse("linux/" + otherArch)
	m.File.Artifact.ExtraImages = extra("app.tar", imageArchive(t, ".gz", arch, "app:1"))
	flip(t, dir, "app.tar")
	m.refuse("has sha256")

	m.File.Artifact.ExtraImages = extra("app.tar", imageArchive(t, ".gz", arch, "app:1"))
	m.File.Artifact.ExtraImages[0].Source = m.mirror(http.FileServer(http.Dir(dir))) + "/app.tar?signature=x"
	m.install()
	m.wantImages("app.tar.gz")
	m.File.Artifact.ExtraImages = extra("app.tar", imageArchive(t, ".tar", arch, "app:2"))
	m.install()
	m.wantImages("app.tar")
	m.File.Artifact = config.Artifact{Source: []string{sourceDir(t, newRKE2)}}
	m.install()
	m.wantImages("app.tar")
}

func TestARepackedArchiveDoesNotOutliveItsRelease(t *testing.T) {
	name, data := filepath.Join(t.TempDir(), "rke2-images-cilium.linux-"+arch+".tar"), imageArchive(t, ".tar", arch, "cilium:1")
	write(t, data, name)
	m := newMachine(t, distro.RKE2, sourceDir(t, oldRKE2))
	m.File.Artifact.ExtraImages = []config.ExtraImage{{Source: name, SHA256: host.Digest(data)}}
	m.install()
	m.File.Artifact.Source = []string{sourceDir(t, newRKE2)}
	m.refuse("holds the images of " + oldRKE2)
	m.File.Artifact.ExtraImages = nil
	m.install()
	m.wantImages()
}

func TestAHeldVersionStaysPinned(t *testing.T) {
	dir := sourceDir(t, oldRKE2)
	m := newMachine(t, distro.RKE2, dir)
	m.File.Artifact.SHA256 = host.Digest(read(t, dir, distro.SumsAsset(arch)))
	m.Hold = m.install().Version

	flip(t, m.Root.Path(m.Layout.Program()))
	write(t, nil, dir, "another-file")
	resum(t, dir)
	m.refuse("does not match artifact.sha256")
}
