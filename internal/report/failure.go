// Package report is how rkeboot speaks: failures, check results, progress, and
// the one redactor that all of it passes.
package report

import (
	"context"
	"errors"
	"fmt"
	"strings"
)

// Code is a process exit code. Each one also tells what state the host is in.
type Code int

// The exit codes.
const (
	OK         Code = iota // done
	Unexpected             // safe to run again
	Invalid                // usage or file; host untouched
	Refused                // a check refused; host untouched
	Unverified             // artifact missing or not verified; installation untouched
	NotUp                  // the unit or Node did not come up
	Blocked                // the cluster did not allow it; the old version runs
)

// Failure is an error that a provisioner can act on.
type Failure struct {
	Code        Code      `json:"-"`
	Cause       string    `json:"cause"`
	Details     []string  `json:"details,omitempty"`
	Fix         string    `json:"fix,omitempty"`
	JoinAddress string    `json:"joinAddress,omitempty"`
	Logs        []Excerpt `json:"logs,omitempty"`

	err error
}

// Excerpt is the part of one log that bears on a failure.
type Excerpt struct {
	Source string   `json:"source"`
	Lines  []string `json:"lines"`
}

// Failf makes a failure whose cause is formatted as by [fmt.Errorf].
func Failf(code Code, format string, args ...any) *Failure {
	err := fmt.Errorf(format, args...)
	return &Failure{Code: code, Cause: err.Error(), err: err}
}

// Fixf says what the user should do, and returns f.
func (f *Failure) Fixf(format string, args ...any) *Failure {
	f.Fix = fmt.Sprintf(format, args...)
	return f
}

func (f *Failure) Error() string { return f.Cause }
func (f *Failure) Unwrap() error { return f.err }

// AsFailure returns the failure inside err, with the context that wrapping
// added. Any other error is unexpected, and nil stays nil.
func AsFailure(err error) *Failure {
	if err == nil {
		return nil
	}
	if errors.Is(err, context.Canceled) {
		return Failf(Unexpected, "interrupted").Fixf("run the same command again")
	}
	inner, ok := errors.AsType[*Failure](err)
	if !ok {
		return Failf(Unexpected, "%w", err)
	}
	failure := *inner
	failure.Cause = err.Error()
	return &failure
}

// Text puts the evidence first, so that the last lines on a screen are the verdict.
func (f *Failure) Text() string {
	var b strings.Builder
	for _, log := range f.Logs {
		fmt.Fprintf(&b, "--- %s ---\n%s\n", log.Source, strings.Join(log.Lines, "\n"))
	}
	for _, detail := range f.Details {
		fmt.Fprintln(&b, detail)
	}
	fmt.Fprintf(&b, "error: %s\n", strings.ReplaceAll(f.Cause, "\n", "; "))
	if f.Fix != "" {
		fmt.Fprintf(&b, "fix: %s\n", f.Fix)
	}
	if f.JoinAddress != "" {
		fmt.Fprintf(&b, "join address: %s\n", f.JoinAddress)
	}
	return b.String()
}
