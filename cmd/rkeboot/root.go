package main

import (
	"github.com/spf13/cobra"
)

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "rkeboot",
		Short:         "Boot an RKE2 or K3s node from one YAML file",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	a.outputFlag(root)
	root.AddCommand(
		a.validateCommand(),
		a.schemaCommand(),
		a.versionCommand(),
	)
	return root
}
