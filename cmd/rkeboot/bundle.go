package main

import (
	"context"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/rkeboot/rkeboot/internal/artifact"
	"github.com/rkeboot/rkeboot/internal/config"
	"github.com/rkeboot/rkeboot/internal/host"
)

func (a *app) bundleCommand() *cobra.Command {
	var path string
	var options artifact.BundleOptions
	command := &cobra.Command{
		Use:   "bundle --to PATH",
		Short: "Gather a verified release for the other side of an air gap",
		Long: `Fetch the program and the image sets that the file needs, verify them, and
write a directory, one .tar file, or with --embed one executable. The bundle
holds nothing of the file itself. With no file at all it is RKE2's stable
release with the default images.`,
		Example: `  rkeboot bundle --config server.yaml --to rke2.tar
  rkeboot bundle --config server.yaml --to rkeboot-rke2 --embed
  rkeboot bundle --config server.yaml --to rkeboot-arm64 --embed --arch arm64 --program ./rkeboot-linux-arm64`,
		Args: cobra.NoArgs,
		Run: act(a, func(ctx context.Context) (*artifact.Bundled, error) {
			file, err := a.bundleFile(ctx, path)
			if err != nil {
				return nil, err
			}
			a.out.Learn(file.Secrets()...)
			return artifact.WriteBundle(ctx, a.out, file, options)
		}),
	}
	configFlag(command, &path)
	flags := command.Flags()
	flags.StringVar(&options.To, "to", "", "the `path` to write: a directory, or one file if it ends in .tar or with --embed")
	flags.StringVar(&options.Arch, "arch", runtime.GOARCH, "the nodes' `architecture`: amd64 or arm64")
	flags.BoolVar(&options.Embed, "embed", false, "write one executable that holds rkeboot and the release")
	flags.StringVar(&options.Program, "program", "", "the rkeboot `file` to embed in, where this one is not for the nodes' system")
	_ = command.MarkFlagRequired("to")
	return command
}

// bundleFile is the given file, else this machine's, else one of defaults.
func (a *app) bundleFile(ctx context.Context, path string) (*config.File, error) {
	if path != "" {
		document, err := config.Read(ctx, a.out, path, a.stdin)
		if err != nil {
			return nil, err
		}
		return config.Parse(document)
	}
	for document, err := range config.Discover(host.Live) {
		if err != nil {
			return nil, err
		}
		return config.Parse(document)
	}
	return new(config.File), nil
}
