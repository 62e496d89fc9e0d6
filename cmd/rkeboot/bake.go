package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/rkeboot/rkeboot/internal/node"
)

func (a *app) bakeCommand() *cobra.Command {
	options := node.Options{Stdin: a.stdin}
	var image node.Image
	command := &cobra.Command{
		Use:   "bake --config FILE",
		Short: "Install programs and images into a VM image",
		Long: `Install the file's release, its images, the host's preparation and rkeboot itself
into a VM image. No setting, secret or identity gets in, and no node is enabled or
started. The file needs no role.

A VM from that image needs only server and token in its user-data, and no download.`,
		Example: `  # Inside the machine that becomes the image.
  rkeboot bake --config image.yaml

  # Into a mounted image that has no cloud-init.
  rkeboot bake --config image.yaml --root /mnt/image --first-boot-unit

  # Into an image for another CPU.
  rkeboot bake --config image.yaml --root /mnt/arm --program rkeboot-linux-arm64`,
		Args: cobra.NoArgs,
		Run: act(a, func(ctx context.Context) (*node.Result, error) {
			return node.Bake(ctx, a.out, options, image)
		}),
	}
	configFlag(command, &options.Config)
	_ = command.MarkFlagRequired("config")
	flags := command.Flags()
	flags.StringVar(&image.Root, "root", "/", "the `directory` where the image is mounted")
	flags.BoolVar(&image.FirstBootUnit, "first-boot-unit", false, "add rkeboot.service, which runs rkeboot at boot without cloud-init")
	flags.StringVar(&image.Program, "program", "", "the rkeboot `file` to install, if this one would not run in the image")
	flags.StringVar(&image.Arch, "arch", "", "amd64 or arm64, for an image that has no /bin/sh to tell")
	flags.BoolVar(&options.DryRun, "dry-run", false, "print the plan, and change nothing")
	return command
}
