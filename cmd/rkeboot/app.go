package main

import (
	"context"
	"errors"
	"io"
	"reflect"

	"github.com/spf13/cobra"

	"github.com/rkeboot/rkeboot/internal/report"
)

// app is what the commands share: the streams, and the outcome of the one that ran.
type app struct {
	out   *report.Output
	stdin io.Reader

	acted  bool
	result report.Result
	err    error
}

// act adapts a command's work to cobra. The work may return a result together
// with an error, as a failed check does; both are printed.
func act[R report.Result](a *app, work func(context.Context) (R, error)) func(*cobra.Command, []string) {
	return func(command *cobra.Command, _ []string) {
		result, err := work(command.Context())
		a.acted, a.err = true, err
		if err == nil || !reflect.ValueOf(&result).Elem().IsZero() {
			a.result = result
		}
	}
}

func (a *app) outputFlag(root *cobra.Command) {
	root.PersistentFlags().VarP((*outputFormat)(&a.out.JSON), "output", "o", "format of the result")
	_ = root.RegisterFlagCompletionFunc("output", cobra.FixedCompletions([]string{"text", "json"}, cobra.ShellCompDirectiveNoFileComp))
}

// outputFormat is true for JSON.
type outputFormat bool

func (outputFormat) Type() string { return "text|json" }

func (f outputFormat) String() string {
	if f {
		return "json"
	}
	return "text"
}

func (f *outputFormat) Set(value string) error {
	if value != "text" && value != "json" {
		return errors.New("must be text or json")
	}
	*f = value == "json"
	return nil
}

func configFlag(command *cobra.Command, path *string) {
	command.Flags().StringVarP(path, "config", "c", "", "the `file`: a path, - for standard input, or an https URL")
}
