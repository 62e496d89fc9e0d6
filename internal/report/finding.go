package report

import (
	"fmt"
	"slices"
	"strings"
)

// Status is the outcome of one check.
type Status string

// Unknown keeps "could not tell" apart from both fit and unfit.
const (
	Pass    Status = "pass"
	Warn    Status = "warn"
	Fail    Status = "fail"
	Unknown Status = "unknown"
)

// Finding is what one check saw.
type Finding struct {
	ID       string `json:"id"`
	Status   Status `json:"status"`
	Observed string `json:"observed"`
	Fix      string `json:"fix,omitempty"`
}

// Foundf makes a finding. The table that holds the check fills in its ID.
func Foundf(status Status, format string, args ...any) Finding {
	return Finding{Status: status, Observed: fmt.Sprintf(format, args...)}
}

// Fixf returns the finding with what the user should do about it.
func (f Finding) Fixf(format string, args ...any) Finding {
	f.Fix = fmt.Sprintf(format, args...)
	return f
}

// Findings are the results of a table of checks, in the table's order.
type Findings []Finding

// With returns the findings that have the given status.
func (fs Findings) With(status Status) Findings {
	return slices.DeleteFunc(slices.Clone(fs), func(f Finding) bool { return f.Status != status })
}

// Refusal names the first failed check and counts the others; nil if none failed.
func (fs Findings) Refusal() error {
	failed := fs.With(Fail)
	if len(failed) == 0 {
		return nil
	}
	cause := failed[0].ID + ": " + failed[0].Observed
	if more := len(failed) - 1; more > 0 {
		cause += fmt.Sprintf(" (and %d more)", more)
	}
	return Failf(Refused, "%s", cause).Fixf("%s", failed[0].Fix)
}

// Text lays the findings out as a table, each fix under its finding.
func (fs Findings) Text() string {
	width := 0
	for _, f := range fs {
		width = max(width, len(f.ID))
	}
	var b strings.Builder
	for _, f := range fs {
		fmt.Fprintf(&b, "%-7s  %-*s  %s\n", f.Status, width, f.ID, f.Observed)
		if f.Fix != "" {
			fmt.Fprintf(&b, "%-7s  %-*s  fix: %s\n", "", width, "", f.Fix)
		}
	}
	return b.String()
}

// Warning is the finding on one line.
func (f Finding) Warning() string {
	text := f.ID + ": " + f.Observed
	if f.Fix != "" {
		text += " (fix: " + f.Fix + ")"
	}
	return text
}
