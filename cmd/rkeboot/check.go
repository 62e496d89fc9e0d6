package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rkeboot/rkeboot/internal/checks"
	"github.com/rkeboot/rkeboot/internal/node"
	"github.com/rkeboot/rkeboot/internal/report"
)

type listedCheck struct {
	ID      string `json:"id"`
	Summary string `json:"summary"`
	When    string `json:"when"`
}

type checkList struct {
	Checks []listedCheck `json:"checks"`
}

func (l checkList) Text() string {
	var b strings.Builder
	for _, check := range l.Checks {
		fmt.Fprintf(&b, "%-18s%s\n", check.ID, check.Summary)
	}
	return b.String()
}

func listChecks() (list checkList) {
	for _, check := range checks.Table {
		list.Checks = append(list.Checks, listedCheck{check.ID, check.Summary, check.When.Text})
	}
	return list
}

func (a *app) checkCommand() *cobra.Command {
	options, list := node.Options{Stdin: a.stdin}, false
	command := &cobra.Command{
		Use:   "check",
		Short: "Tell whether this host can become what the file says",
		Long: `Make the checks that come before a run, and change nothing. Unlike a run, this
also fails for a server that is not up yet. Without root, some answers are "unknown".`,
		Example: `  rkeboot check --config node.yaml
  rkeboot check --list`,
		Args: cobra.NoArgs,
		Run: act(a, func(ctx context.Context) (report.Result, error) {
			if list {
				return listChecks(), nil
			}
			return node.Check(ctx, a.out, options)
		}),
	}
	configFlag(command, &options.Config)
	command.Flags().BoolVar(&list, "list", false, "print the ids that preflight.skip takes")
	command.Flags().StringVar(&options.Kubeconfig, "kubeconfig", "", "a cluster credential `file` for the skew check")
	return command
}
