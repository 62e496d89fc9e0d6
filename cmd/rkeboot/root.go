package main

import (
	"github.com/spf13/cobra"
)

func (a *app) rootCommand() *cobra.Command {
	root := a.applyCommand("rkeboot", "Boot an RKE2 or K3s node from one YAML file")
	root.SilenceUsage, root.SilenceErrors = true, true
	a.outputFlag(root)
	apply := a.applyCommand("apply", "Bring this node to what the file says (the default command)")
	apply.Args = cobra.NoArgs
	root.AddCommand(
		apply,
		a.checkCommand(),
		a.statusCommand(),
		a.joinConfigCommand(),
		a.kubeconfigCommand(),
		a.upgradeCommand(),
		a.bakeCommand(),
		a.bundleCommand(),
		a.mirrorCommand(),
		a.uninstallCommand(),
		a.validateCommand(),
		a.schemaCommand(),
		a.openstackCommand(),
		a.rancherCommand(),
		a.harvesterCommand(),
		a.versionCommand(),
	)
	return root
}
