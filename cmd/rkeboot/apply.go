package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/rkeboot/rkeboot/internal/node"
)

const applyHelp = `Bring this node to what the file says: install, reconfigure, upgrade, or nothing.

Without --config, the file is the first of /etc/rkeboot/config.yaml, cloud-init's
user-data and a config drive if its content is new, and else the one applied last.

Exit codes:
  0  done
  1  unexpected error, or another run holds the lock
  2  usage or file invalid; host untouched
  3  a check refused; host untouched
  4  artifact missing or not verified; installation untouched
  5  the unit or Node did not come up
  6  blocked by the cluster; the old version runs`

const applyExamples = `  # Join a cluster as an agent.
  printf 'server: https://10.0.0.1:9345\ntoken-file: /root/token\n' | rkeboot --config -

  # See what a changed file would do.
  rkeboot --config node.yaml --dry-run`

// applyCommand is built twice: rkeboot with no command applies too.
func (a *app) applyCommand(use, short string) *cobra.Command {
	options := node.Options{Stdin: a.stdin}
	command := &cobra.Command{
		Use:     use,
		Short:   short,
		Long:    applyHelp,
		Example: applyExamples,
		Run: act(a, func(ctx context.Context) (*node.Result, error) {
			return node.Apply(ctx, a.out, options)
		}),
	}
	configFlag(command, &options.Config)
	flags := command.Flags()
	flags.BoolVar(&options.DryRun, "dry-run", false, "print the plan with redacted diffs, and change nothing")
	flags.BoolVar(&options.Overwrite, "overwrite", false, "replace settings that rkeboot did not write, and keep a copy")
	flags.StringVar(&options.Kubeconfig, "kubeconfig", "", "a cluster credential `file` for skew checks, drain and turns")
	return command
}
