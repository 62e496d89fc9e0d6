package diagnose

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func stamped(moment time.Time, message string) string {
	return "E" + moment.Format("0102 15:04:05.000000") + " 1 a.go:1] " + message + "\n"
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestEarlierStartsNeverCount(t *testing.T) {
	now := time.Now()
	start := now.Add(-time.Minute)
	old, fresh := stamped(start.Add(-time.Second), "old"), stamped(start.Add(time.Second), "fresh")
	for name, c := range map[string]struct {
		text     string
		modified time.Time
		want     string
	}{
		"not written since":        {old + "Error: old\n", start.Add(-time.Second), ""},
		"old, then fresh":          {old + "Error: old\n" + fresh + "Error: fresh\n", now, fresh + "Error: fresh\n"},
		"no times":                 {"Error: old\nError: fresh\n", now, "Error: fresh\n"},
		"the clock was set back":   {stamped(now.Add(time.Hour), "old") + fresh, now, fresh},
		"set back, and not opened": {stamped(now.Add(time.Hour), "old"), now.Add(time.Hour), ""},
	} {
		file := filepath.Join(t.TempDir(), "log")
		must(t, os.WriteFile(file, []byte(c.text), 0o600))
		must(t, os.Chtimes(file, c.modified, c.modified))
		if got := (&tail{name: file, since: start}).read(); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestTailFollowsTheName(t *testing.T) {
	name := filepath.Join(t.TempDir(), "log")
	follower := &tail{name: name, since: time.Now()}
	write := func(text string) func() error { return func() error { return os.WriteFile(name, []byte(text), 0o600) } }
	for _, step := range []struct {
		what   string
		change func() error
		want   string
	}{
		{"missing", func() error { return nil }, ""},
		{"half a line", write("one\ntw"), "one\n"},
		{"its rest", write("one\ntwo\n"), "two\n"},
		{"truncated", write("3\n"), "3\n"},
		{"moved away", func() error { return os.Rename(name, name+".1") }, ""},
		{"rotated", write("a longer file\n"), "a longer file\n"},
		{"a flood", write(strings.Repeat("x", 4*window) + "\nlast\n"), "last\n"},
	} {
		must(t, step.change())
		if got := follower.read(); got != step.want {
			t.Fatalf("%s: got %.40q, want %q", step.what, got, step.want)
		}
	}
}
