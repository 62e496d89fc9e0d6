package diagnose

import (
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"
)

// window bounds one read of a log file, whatever its size.
const window = 256 << 10

// tail follows a log file that earlier starts have written too, and that may
// be missing, truncated or rotated.
type tail struct {
	name  string
	since time.Time

	opened bool
	file   fs.FileInfo
	offset int64
}

// LastLines returns the end of a log file, in whole lines.
func LastLines(name string) string { return (&tail{name: name, opened: true}).read() }

// read returns the whole lines that are new.
func (t *tail) read() string {
	first := !t.opened
	t.opened = true
	file, err := os.Open(t.name)
	if err != nil {
		return ""
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return ""
	}
	if t.file != nil && !os.SameFile(t.file, info) || info.Size() < t.offset {
		t.offset = 0
	}
	from := max(t.offset, info.Size()-window)
	data := make([]byte, info.Size()-from)
	n, _ := file.ReadAt(data, from) // short if it was truncated just now
	text := string(data[:n])
	text = text[:strings.LastIndex(text, "\n")+1]
	skipped := from > t.offset
	if t.file, t.offset = info, from+int64(len(text)); skipped {
		_, text, _ = strings.Cut(text, "\n")
	}
	if first {
		return t.recent(text, info.ModTime())
	}
	return text
}

// recent cuts off what earlier starts wrote. A time in the future is an earlier
// start's too: the clock has been set back since.
func (t *tail) recent(text string, modified time.Time) string {
	now := time.Now()
	within := func(moment time.Time) bool { return !moment.Before(t.since) && !moment.After(now) }
	if text == "" || !within(modified) {
		return ""
	}
	lines := slices.Collect(strings.Lines(text))
	start := len(lines) - 1 // the file's time vouches for its last line, dated or not
	for i, line := range slices.Backward(lines) {
		if stamp := parse(line, now).time; within(stamp) {
			start = i
		} else if !stamp.IsZero() {
			break
		}
	}
	return strings.Join(lines[start:], "")
}
