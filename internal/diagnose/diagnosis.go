// Package diagnose reads a starting node's logs and names what keeps it down.
package diagnose

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/report"
)

const (
	// journal is the source of lines that come from no file.
	journal = ""
	// outdatedAfter is how many lines of progress show that a fault has passed.
	outdatedAfter = 20
	// keptLines is how much of a log file is quoted.
	keptLines = 10
	// quoteLength bounds the part of a line that stands in a cause.
	quoteLength = 300
)

// Diagnosis is what one start's logs have said so far. It is safe for concurrent use.
type Diagnosis struct {
	out    *report.Output
	layout distro.Layout
	names  *strings.Replacer

	mu         sync.Mutex
	firstSeen  map[*Rule]time.Time
	fatalSeen  map[string]bool // the shapes of unknown fatal lines
	fault      *clue
	progress   *clue
	sinceFault int  // lines of progress
	excused    bool // the last fatal line was a transient one
	quoted     map[string][]string
}

// clue is a line that may be the cause.
type clue struct {
	rule     *Rule // nil for an unknown fatal line
	source   string
	message  string
	repeated bool
}

// New starts a diagnosis of a node that joins server, which may be "".
func New(out *report.Output, layout distro.Layout, server string) *Diagnosis {
	address := "the server"
	pairs := []string{"PROGRAM", layout.Distro.Name, "DATADIR", layout.DataDir}
	if parsed, err := url.Parse(server); err == nil && parsed.Host != "" {
		address = parsed.Host
		if layout.Role == distro.Agent { // its logs name its own balancer
			pairs = append(pairs, "127.0.0.1:6444", address)
		}
	}
	return &Diagnosis{
		out: out, layout: layout, names: strings.NewReplacer(append(pairs, "SERVER", address)...),
		firstSeen: map[*Rule]time.Time{}, fatalSeen: map[string]bool{}, quoted: map[string][]string{},
	}
}

// observe takes in one line, and returns a failure if waiting longer is of no use.
func (d *Diagnosis) observe(source, text string, now time.Time) *report.Failure {
	l := parse(text, now)
	l.component = l.component || source != journal
	rule := ruleFor(l)
	if rule != nil && rule.Weight <= Notice && l.fatal {
		rule = nil
	}
	if rule == nil && !l.fatal || rule != nil && rule.Weight == Ignored {
		return nil
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	c := &clue{rule: rule, source: source, message: l.message}
	if l.fatal && source == journal {
		d.excused = rule != nil
	}
	if source != journal && (rule == nil || rule.Weight > Progress) {
		d.quoted[source] = append(d.quoted[source][max(0, len(d.quoted[source])-keptLines+1):], text)
	}

	var final bool
	switch {
	case rule == nil:
		c.repeated, d.fatalSeen[l.shape()] = d.fatalSeen[l.shape()], true
		final = c.repeated
	case rule.Weight == Notice:
		d.out.Warnf("%s", d.failure(c).Cause)
		return nil
	case rule.Weight == Progress:
		d.progress = c
		d.sinceFault++
		return nil
	case rule.Weight == Brief:
		d.firstSeen[rule] = cmp.Or(d.firstSeen[rule], now)
		final = now.Sub(d.firstSeen[rule]) >= BriefFor
	default:
		final = rule.Weight == Permanent
	}
	if d.fault, d.sinceFault = c, 0; final {
		return d.failure(c)
	}
	return nil
}

func (d *Diagnosis) failure(c *clue) *report.Failure {
	// Cutting first could leave half a secret, which the redactor would not know.
	quote := []rune(d.out.Redact(c.message))
	if len(quote) > quoteLength {
		quote = append(quote[:quoteLength], '…')
	}
	rule := cmp.Or(c.rule, &Rule{Cause: "PROGRAM keeps exiting", Fix: "the unit keeps trying: mend what the log names"})
	cause := rule.Cause
	if c.rule == nil && c.source != journal {
		cause = c.source + " says"
	} else if c.rule == nil && !c.repeated {
		cause = "its last words were"
	}
	return report.Failf(report.NotUp, "%s", d.names.Replace(fmt.Sprintf("%s: %s", cause, string(quote)))).Fixf("%s", d.names.Replace(rule.Fix))
}

// Excused reports whether the unit's last fatal line was one that may pass, so
// that its exit is no reason to give up.
func (d *Diagnosis) Excused() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.excused
}

// Forget drops the suspects of a phase that has ended well.
func (d *Diagnosis) Forget() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.fault, d.progress = nil, nil
}

// Suspect returns the likeliest cause so far, or nil.
func (d *Diagnosis) Suspect() *report.Failure {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case d.fault != nil && d.sinceFault < outdatedAfter:
		return d.failure(d.fault)
	case d.progress != nil:
		return d.failure(d.progress)
	}
	return nil
}

// Excerpts returns the faults in the kubelet's and containerd's own logs.
func (d *Diagnosis) Excerpts() (excerpts []report.Excerpt) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, name := range d.logFiles() {
		if lines := d.quoted[name]; len(lines) > 0 {
			excerpts = append(excerpts, report.Excerpt{Source: name, Lines: slices.Compact(slices.Clone(lines))})
		}
	}
	return excerpts
}

func (d *Diagnosis) logFiles() []string {
	return []string{d.layout.KubeletLog(), d.layout.ContainerdLog()}
}
