package main

import (
	"context"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/node"
	"github.com/rkeboot/rkeboot/internal/report"
	"github.com/rkeboot/rkeboot/internal/upgrade"
)

const upgradeHelp = `Apply the kept file with only the version changed.

Start it on every node at once. The nodes order themselves through the cluster:
servers go singly and first, each after a snapshot; then the agents. Each node is
drained, and one that does not come back is rolled back and stops the others.
After an interruption, run it again.`

const upgradeExamples = `  # On every node, with a bundle that was carried across an air gap.
  rkeboot upgrade --to v1.34.3+rke2r1 --source /srv/rke2-v1.34.3.tar

  # Who holds a turn, who waits, and what would block a drain.
  rkeboot upgrade --status

  # Let the others go on without a node that failed.
  rkeboot upgrade --release worker-7`

func (a *app) upgradeCommand() *cobra.Command {
	var (
		options     node.Options
		target      node.Target
		to, release string
		status      bool
	)
	command := &cobra.Command{
		Use:     "upgrade (--to VERSION | --status | --release NODE)",
		Short:   "Change this node's version, in turn with the rest of the cluster",
		Long:    upgradeHelp,
		Example: upgradeExamples,
		Args:    cobra.NoArgs,
	}
	command.Run = func(command *cobra.Command, args []string) {
		run := act(a, func(ctx context.Context) (_ *node.Result, err error) {
			if target.Version, err = distro.ParseVersion(to); err != nil {
				return nil, report.Failf(report.Invalid, "--to: %w", err).Fixf("give the whole name of a release")
			}
			if target.Source != "" && !strings.Contains(target.Source, "://") { // the kept file outlives this directory
				if target.Source, err = filepath.Abs(target.Source); err != nil {
					return nil, err
				}
			}
			return node.Upgrade(ctx, a.out, options, target)
		})
		if status {
			run = act(a, func(ctx context.Context) (*upgrade.Fleet, error) { return node.Fleet(ctx, a.out, options.Kubeconfig) })
		} else if release != "" {
			run = act(a, func(ctx context.Context) (*upgrade.Released, error) {
				return node.ReleaseTurn(ctx, a.out, options.Kubeconfig, release)
			})
		}
		run(command, args)
	}

	flags := command.Flags()
	flags.StringVar(&to, "to", "", "the `release` to run")
	flags.StringVar(&target.Source, "source", "", "the directory, bundle or `URL` that holds it, in place of artifact.source")
	flags.StringVar(&target.SHA256, "sha256", "", "the `digest` that pins it, in place of artifact.sha256")
	flags.BoolVar(&options.DryRun, "dry-run", false, "print the plan and what would block a drain, and change nothing")
	flags.BoolVar(&status, "status", false, "show the fleet's versions and turns")
	flags.StringVar(&release, "release", "", "free the turn of a `node`")
	flags.StringVar(&options.Kubeconfig, "kubeconfig", "", "a cluster credential `file` for skew checks, drain and turns")
	command.MarkFlagsOneRequired("to", "status", "release")
	for _, flag := range []string{"to", "source", "sha256", "dry-run"} {
		command.MarkFlagsMutuallyExclusive(flag, "status", "release")
	}
	return command
}
