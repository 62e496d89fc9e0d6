// Package cli runs the real rkeboot binary, for tests of commands that need no machine.
package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// binary is the file that RKEBOOT_TEST_BINARY names, else a build of this tree.
var binary = sync.OnceValues(func() (string, error) {
	if prebuilt := os.Getenv("RKEBOOT_TEST_BINARY"); prebuilt != "" {
		return prebuilt, nil
	}
	// `go test` forgets a cached result when what the test read changes, but
	// does not see what `go build` reads.
	for _, dir := range []string{"../../cmd", "../../internal"} {
		_ = filepath.WalkDir(dir, func(string, fs.DirEntry, error) error { return nil })
	}
	// One for each package, since those are tested at once.
	path, err := filepath.Abs("../../bin/" + filepath.Base(os.Args[0]) + ".rkeboot")
	if err != nil {
		return "", err
	}
	if output, err := exec.Command("go", "build", "-ldflags=-s -w", "-o", path, "../../cmd/rkeboot").CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w\n%s", err, output)
	}
	return path, nil
})

// Result is how a run ended.
type Result struct {
	t              testing.TB
	Exit           int
	Stdout, Stderr string
}

func (r Result) String() string { return fmt.Sprintf("exit %d\n%s%s", r.Exit, r.Stdout, r.Stderr) }

// Run runs rkeboot with no environment but env, where a later entry wins.
func Run(t testing.TB, env []string, args ...string) Result {
	t.Helper()
	program, err := binary()
	if err != nil {
		t.Fatal(err)
	}
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir = t.TempDir()
	cmd.Env, cmd.Stdout, cmd.Stderr = append([]string{"HOME=" + cmd.Dir}, env...), &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return Result{t, cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

// Want ends the test unless the run had that exit code and printed each text.
// A run of white space counts as one space.
func (r Result) Want(exit int, texts ...string) Result {
	r.t.Helper()
	if r.Exit != exit {
		r.t.Fatalf("want exit %d, got %s", exit, r)
	}
	output := strings.Join(strings.Fields(r.Stdout+" "+r.Stderr), " ")
	for _, text := range texts {
		if !strings.Contains(output, text) {
			r.t.Fatalf("want %q in %s", text, r)
		}
	}
	return r
}

// Without ends the test if the run printed any of the texts.
func (r Result) Without(texts ...string) Result {
	r.t.Helper()
	for _, text := range texts {
		if strings.Contains(r.Stdout+r.Stderr, text) {
			r.t.Fatalf("want no %q in %s", text, r)
		}
	}
	return r
}

// Decode reads the result of a run with --output json.
func (r Result) Decode(into any) {
	r.t.Helper()
	if err := json.Unmarshal([]byte(r.Stdout), into); err != nil {
		r.t.Fatalf("%v in %s", err, r)
	}
}

// File writes a temporary file and returns its path.
func File(t testing.TB, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}
