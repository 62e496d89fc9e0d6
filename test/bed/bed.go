//go:build linux

// Package bed runs throwaway machines for tests: containers with real systemd, journald and
// cloud-init, on networks that have no route out. It needs root.
//
//	network := bed.NewNetwork(t)
//	server := network.Boot("server", bed.UserData(text))
//	server.WaitCloudInit()
//	result := server.Run("rkeboot", "status")
//
// Whatever goes wrong with the bed itself ends the test. Nothing outlives the test's process,
// however it ends.
package bed

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"time"
)

// T is the part of testing.TB that the bed uses.
type T interface {
	Helper()
	Cleanup(func())
	Failed() bool
	Fatalf(format string, args ...any)
	Logf(format string, args ...any)
}

// Patience bounds every wait. It is generous because it only matters when a test fails.
const Patience = 5 * time.Minute

const cacheDir = "/var/cache/rkeboot-testbed"

// Eventually polls until the condition holds, and ends the test if it never does.
func Eventually(t T, what string, condition func() bool) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := 10 * time.Millisecond; !condition(); pause = min(pause*5/4, 250*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
		time.Sleep(pause)
	}
}

func check(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("test bed: %v", err)
	}
}

// janitor waits for this process to end, then removes its cgroups and its directory.
// Mounts, links and processes need no janitor: they go with their namespaces.
const janitor = `
read -r _
for attempt in $(seq 50); do
	find /sys/fs/cgroup -depth -type d -path "*/${1##*/}*" -delete && break
	sleep 0.2
done
rm -rf --one-file-system "$1"
`

// scratch is this process's directory.
var scratch = sync.OnceValues(func() (string, error) {
	if os.Geteuid() != 0 {
		return "", errors.New("containers need root: use `make test`")
	}
	if err := os.MkdirAll(cacheDir, 0o755); err != nil {
		return "", err
	}
	dir, err := os.MkdirTemp(cacheDir, "rkeboot-bed-")
	if err != nil {
		return "", err
	}
	// The writing end is a bare descriptor, so that only the end of this process closes it.
	var pipe [2]int
	if err := syscall.Pipe2(pipe[:], syscall.O_CLOEXEC); err != nil {
		return "", err
	}
	cmd := exec.Command("sh", "-c", janitor, "janitor", dir)
	cmd.Stdin = os.NewFile(uintptr(pipe[0]), "lifeline")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return dir, cmd.Start()
})

// tempDir makes a directory that lasts as long as the test.
func tempDir(t T, name string) string {
	t.Helper()
	parent, err := scratch()
	check(t, err)
	dir, err := os.MkdirTemp(parent, name+"-")
	check(t, err)
	t.Cleanup(func() { check(t, os.RemoveAll(dir)) })
	return dir
}

// locked runs build while no other process builds the same path.
func locked(path string, build func() error) error {
	lock, err := os.Create(path + ".lock")
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}
	return build()
}

func runQuietly(cmd *exec.Cmd) error {
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, output)
	}
	return nil
}

func writeFile(path, content string, mode os.FileMode) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(content), mode)
}
