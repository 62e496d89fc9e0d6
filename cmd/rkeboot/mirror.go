package main

import (
	"context"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/rkeboot/rkeboot/internal/registry"
)

func (a *app) mirrorCommand() *cobra.Command {
	var path, source string
	var options registry.Options
	command := &cobra.Command{
		Use:   "mirror --to REGISTRY/PROJECT",
		Short: "Copy a release's images into a private registry",
		Long: `Copy the images that the file needs into a registry, and print the settings
that have nodes pull from there. A bundle, a directory or an embedded payload
needs no other network; with none of these, the images come from their own
registries. Logins are Docker's. A second run sends only what is missing.`,
		Example: `  rkeboot mirror --source rke2.tar --to harbor.example.com/rke2 --ca-file ca.pem
  rkeboot mirror --config server.yaml --to harbor.example.com/rke2`,
		Args: cobra.NoArgs,
		Run: act(a, func(ctx context.Context) (*registry.Mirrored, error) {
			file, err := a.bundleFile(ctx, path)
			if err != nil {
				return nil, err
			}
			if source != "" {
				file.Artifact.Source = []string{source}
			}
			a.out.Learn(file.Secrets()...)
			return registry.MirrorRelease(ctx, a.out, file, options)
		}),
	}
	configFlag(command, &path)
	flags := command.Flags()
	flags.StringVar(&options.To, "to", "", "the `registry` and project path; begin with http:// if it has no TLS")
	flags.StringVar(&source, "source", "", "a bundle or directory at this `path`, in place of artifact.source")
	flags.StringVar(&options.Arch, "arch", runtime.GOARCH, "the nodes' `architecture`: amd64 or arm64")
	flags.StringVar(&options.CAFile, "ca-file", "", "the registry's private CA, as a PEM `file`")
	_ = command.MarkFlagRequired("to")
	return command
}
