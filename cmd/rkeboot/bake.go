package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/rkeboot/rkeboot/internal/node"
)

func (a *app) bakeCommand() *cobra.Command {
	options := node.Options{Stdin: a.stdin}
	var root string
	command := &cobra.Command{
		Use:   "bake --config FILE",
		Short: "Install programs and images into a VM image",
		Long: `Install the file's release into a VM image. No setting, secret or identity gets
in, and nothing is enabled or started. The file needs no role.`,
		Example: `  # Inside the machine that becomes the image.
  rkeboot bake --config image.yaml

  # Into a mounted image.
  rkeboot bake --config image.yaml --root /mnt/image`,
		Args: cobra.NoArgs,
		Run: act(a, func(ctx context.Context) (*node.Result, error) {
			return node.Bake(ctx, a.out, options, root)
		}),
	}
	configFlag(command, &options.Config)
	_ = command.MarkFlagRequired("config")
	command.Flags().StringVar(&root, "root", "/", "the `directory` where the image is mounted")
	command.Flags().BoolVar(&options.DryRun, "dry-run", false, "print the plan, and change nothing")
	return command
}
