package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/rkeboot/rkeboot/internal/node"
)

func (a *app) statusCommand() *cobra.Command {
	var archive string
	command := &cobra.Command{
		Use:   "status",
		Short: "Show how this node is, and why if it is sick",
		Long:  "Show the version, the unit, the Node and any pending restart. On a sick node, exit 5 with the cause.",
		Example: `  rkeboot status
  rkeboot status --archive report.tar.gz`,
		Args: cobra.NoArgs,
		Run:  act(a, func(ctx context.Context) (*node.Health, error) { return node.Status(ctx, a.out, archive) }),
	}
	command.Flags().StringVar(&archive, "archive", "", "also write the status, settings and logs, redacted, to this tar.gz `file`")
	return command
}
