package report

import (
	"fmt"
	"io"
	"os"
	"slices"
	"sync"

	"golang.org/x/term"
)

// Output is the only way out of the program: results to stdout, progress to
// stderr, both redacted. It is safe for concurrent use.
type Output struct {
	Redactor
	// JSON makes [Output.Finish] print one JSON object in place of text.
	JSON bool

	stdout, stderr io.Writer

	printing sync.Mutex
	warnings []string
	bars     *bars
}

// NewOutput returns an Output on the given streams.
func NewOutput(stdout, stderr io.Writer) *Output {
	return &Output{stdout: stdout, stderr: stderr}
}

// OnTerminal reports whether a person is watching the progress.
func (o *Output) OnTerminal() bool {
	file, ok := o.stderr.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// Stepf prints one line of progress.
func (o *Output) Stepf(format string, args ...any) {
	o.printing.Lock()
	defer o.printing.Unlock()
	o.progress(fmt.Sprintf(format, args...) + "\n")
}

// Warnf prints a warning, once, and keeps it for the JSON result.
func (o *Output) Warnf(format string, args ...any) {
	o.printing.Lock()
	defer o.printing.Unlock()
	if warning := fmt.Sprintf(format, args...); !slices.Contains(o.warnings, warning) {
		o.warnings = append(o.warnings, warning)
		o.progress("warning: " + warning + "\n")
	}
}

// progress ignores write errors: a dropped ssh connection must not end a run.
func (o *Output) progress(text string) {
	to := o.stderr
	if o.bars != nil {
		to = o.bars.container
	}
	_, _ = io.WriteString(to, o.Redact(text))
}
