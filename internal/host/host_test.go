package host_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rkeboot/rkeboot/internal/host"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func tree(t *testing.T, root host.Root) (names []string) {
	t.Helper()
	must(t, fs.WalkDir(os.DirFS(string(root)), ".", func(name string, _ fs.DirEntry, err error) error {
		names = append(names, name)
		return err
	}))
	return names[1:]
}

func TestBatchIsInvisibleUntilCommit(t *testing.T) {
	root := host.Root(t.TempDir())
	must(t, root.WriteFile("/etc/old", nil, 0o644))
	batch := root.NewBatch()
	must(t, batch.Write("/etc/a/new", []byte("first"), 0o666), batch.Write("/etc/a/new", []byte("second"), 0o666), batch.Symlink("new", "/etc/a/link"))
	batch.Remove("/etc/old")
	if root.Exists("/etc/a/new") || !root.Exists("/etc/old") {
		t.Fatalf("before the commit: %v", tree(t, root))
	}
	must(t, batch.Commit())
	batch.Discard()

	if got, want := tree(t, root), []string{"etc", "etc/a", "etc/a/link", "etc/a/new"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	data, _ := root.ReadFile("/etc/a/link")
	if info, err := root.Stat("/etc/a/new"); err != nil || info.Mode() != 0o666 || string(data) != "second" {
		t.Errorf("got %q with %v, %v", data, info, err)
	}
}

func TestDiscardAndSweepLeaveNothing(t *testing.T) {
	root := host.Root(t.TempDir())
	discarded, killed := root.NewBatch(), root.NewBatch()
	must(t, discarded.Write("/a/b/c", nil, 0o600), killed.Write("/d", nil, 0o600))
	discarded.Discard()
	must(t, root.Sweep("/", "/absent"))
	if got := tree(t, root); len(got) > 0 {
		t.Errorf("left %v", got)
	}
}

func TestLinksResolveInsideTheImage(t *testing.T) {
	outside, root := t.TempDir(), host.Root(t.TempDir())
	must(t, os.Symlink(outside, root.Entry("/opt")), root.WriteFile("/opt/file", nil, 0o644))
	if _, err := os.Stat(filepath.Join(string(root), outside, "file")); err != nil || len(tree(t, host.Root(outside))) > 0 {
		t.Errorf("the file left the image: %v", err)
	}
}

func TestFingerprintReadsOnlyWhatMoved(t *testing.T) {
	root := host.Root(t.TempDir())
	must(t, root.WriteFile("/big", []byte("content"), 0o644))
	sealed, err := host.Seal(root.Path("/big"), "as remembered")
	must(t, err)
	if got, _ := root.Fingerprint("/big", sealed); got.SHA256 != "as remembered" {
		t.Errorf("an untouched file was read: %v", got)
	}
	must(t, os.Chtimes(root.Path("/big"), time.Now(), time.Now()))
	if got, _ := root.Fingerprint("/big", sealed); got.SHA256 != host.Digest([]byte("content")) {
		t.Errorf("a touched file was not read: %v", got)
	}
}

func TestRecordRefusesANewerFormat(t *testing.T) {
	root := host.Root(t.TempDir())
	must(t, host.Record[[]int]{Name: "r.json", Format: 2}.Save(root, []int{1}))
	if _, err := (host.Record[string]{Name: "r.json", Format: 1}).Load(root); err == nil || !strings.Contains(err.Error(), "has format 2") {
		t.Errorf("got %v", err)
	}
}

func TestLockAdmitsOneRun(t *testing.T) {
	root := host.Root(t.TempDir())
	unlock, err := root.Lock()
	must(t, err)
	if _, err := root.Lock(); !errors.Is(err, host.ErrLocked) {
		t.Errorf("a second run got %v", err)
	}
	unlock()
	unlock, err = root.Lock()
	must(t, err)
	unlock()
}
