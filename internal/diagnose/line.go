package diagnose

import (
	"encoding/json"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// longestLine bounds what is kept of one line. A cause stands at its start.
const longestLine = 4096

// shutdown begins the last words of newer releases, which then exit with status 0.
const shutdown = "Shutdown request received: "

// line is one log line without its logger's decoration.
type line struct {
	message string
	fatal   bool
	// component marks a line of Kubernetes, etcd or containerd, which also speak of workloads and of other nodes.
	component bool
	time      time.Time // zero if the line does not say
}

var (
	logrusForm = regexp.MustCompile(`^(?:time="([^"]*)" )?level=(\w+) msg=`)
	klogForm   = regexp.MustCompile(`^([IWEF])(\d{4} \d\d:\d\d:\d\d\.\d+) +\d+ [^ \]]+\] `)
	lastWords  = regexp.MustCompile(`^(?:panic: |fatal error: |Error: |Incorrect Usage|FATA\[|containerd: )`)
)

// parse reads a line of upstream or containerd (logrus), Kubernetes (klog),
// etcd (JSON) or a dying Go program. now supplies the year that klog omits.
func parse(text string, now time.Time) line {
	text = strings.TrimSpace(text[:min(len(text), longestLine)])
	if match := logrusForm.FindStringSubmatch(text); match != nil {
		stamp, _ := time.Parse(time.RFC3339Nano, match[1])
		message := unquote(text[len(match[0]):])
		if cause, dying := strings.CutPrefix(message, shutdown); dying && match[2] == "error" {
			return line{message: unquote(cause), fatal: true, time: stamp}
		}
		// A cancelled context is the echo of a shutdown, not its cause.
		return line{message: message, fatal: isFatal(match[2]) && !strings.HasSuffix(message, "context canceled"), time: stamp}
	}
	if match := klogForm.FindStringSubmatch(text); match != nil {
		l := line{message: text[len(match[0]):], component: true}
		l.fatal = match[1] == "F" || strings.HasPrefix(l.message, `"command failed"`) || strings.HasPrefix(l.message, `"Failed to start ContainerManager"`)
		if stamp, err := time.ParseInLocation("0102 15:04:05", match[2], now.Location()); err == nil {
			if l.time = stamp.AddDate(now.Year(), 0, 0); l.time.After(now.AddDate(0, 0, 1)) {
				l.time = l.time.AddDate(-1, 0, 0)
			}
		}
		return l
	}
	var record struct{ Level, Msg, Error string }
	if strings.HasPrefix(text, `{"level"`) && json.Unmarshal([]byte(text), &record) == nil {
		return line{message: strings.TrimSuffix(record.Msg+": "+record.Error, ": "), fatal: isFatal(record.Level), component: true}
	}
	return line{message: text, fatal: lastWords.MatchString(text)}
}

func isFatal(level string) bool { return level == "fatal" || level == "panic" }

// unquote opens a leading quoted string, and keeps the fields after it.
func unquote(text string) string {
	quoted, err := strconv.QuotedPrefix(text)
	if err != nil {
		return text
	}
	message, _ := strconv.Unquote(quoted) // QuotedPrefix has vouched for it
	return message + text[len(quoted):]
}

// incidental is what differs between two tellings of one fault: ports, addresses, ids and times.
var incidental = regexp.MustCompile(`[0-9a-fx]*[0-9][0-9a-fx]*`)

func (l line) shape() string { return incidental.ReplaceAllString(l.message, "#") }
