package upgrade

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/host"
)

var layout = distro.Layout{Distro: distro.RKE2, Role: distro.Agent, Prefix: "/usr/local", DataDir: "/data"}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// live returns the files that a node would see, with their modes and content.
func live(t *testing.T, root host.Root) map[string]string {
	t.Helper()
	files := map[string]string{}
	must(t, filepath.WalkDir(string(root), func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || strings.Contains(name, "previous/") {
			return err
		}
		info, _ := entry.Info()
		data, err := os.ReadFile(name)
		files[strings.TrimPrefix(name, string(root))] = info.Mode().String() + " " + string(data)
		return err
	}))
	return files
}

func oldNode(t *testing.T) (host.Root, *host.Batch) {
	root := host.Root(t.TempDir())
	must(t, root.WriteFile(layout.Program(), []byte("old program"), 0o755))
	must(t, root.WriteFile("/data/agent/images/old.tar", []byte("old images"), 0o644))
	must(t, root.WriteFile("/data/agent/images/mine.tar", []byte("the user's"), 0o644))
	must(t, os.Symlink("mine.tar", root.Entry("/data/agent/images/link.tar")))
	return root, root.NewBatch()
}

func stageUpgrade(t *testing.T, batch *host.Batch) {
	batch.Remove("/data/agent/images/old.tar")
	batch.Remove("/data/agent/images/link.tar")
	must(t, batch.Write("/data/agent/images/new.tar", []byte("new images"), 0o644))
	must(t, batch.Write(layout.Program(), []byte("new program"), 0o755))
}

func TestACommitCutAnywhereIsFinishedAndCanBeUndone(t *testing.T) {
	upgraded := map[string]string{
		layout.Program():              "-rwxr-xr-x new program",
		"/data/agent/images/new.tar":  "-rw-r--r-- new images",
		"/data/agent/images/mine.tar": "-rw-r--r-- the user's",
	}
	for done := range 5 {
		root, batch := oldNode(t)
		before := live(t, root)
		stageUpgrade(t, batch)
		previous, err := keep(root, layout, batch.Names())
		must(t, err)
		redo, err := batch.Prepare()
		must(t, err)

		must(t, redo[:done].Finish())
		must(t, redo.Finish())
		if diff := cmp.Diff(upgraded, live(t, root)); diff != "" {
			t.Errorf("cut after %d moves, then finished:\n%s", done, diff)
		}
		for range 2 {
			must(t, previous.restore(root))
			if diff := cmp.Diff(before, live(t, root)); diff != "" {
				t.Errorf("restored:\n%s", diff)
			}
		}
	}
}

func TestOnlyOnePreviousReleaseIsKept(t *testing.T) {
	root, _ := oldNode(t)
	first, err := keep(root, layout, []string{"/data/agent/images/old.tar"})
	must(t, err)
	if strings.HasPrefix(first[0].Copy, layout.ImagesDir()) || !root.Exists(first[0].Copy) {
		t.Fatalf("kept as %q", first[0].Copy)
	}
	_, err = keep(root, layout, []string{layout.Program()})
	must(t, err)
	if root.Exists(first[0].Copy) {
		t.Errorf("%s outlived the next upgrade", first[0].Copy)
	}
}
