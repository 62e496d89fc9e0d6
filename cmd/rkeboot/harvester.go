package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/rkeboot/rkeboot/internal/rancher"
)

func (a *app) harvesterCommand() *cobra.Command {
	return group("harvester", "Connect Harvester to Rancher under names that you choose",
		a.importCommand(), a.credentialCommand(), a.cloudProviderCommand())
}

func (a *app) importCommand() *cobra.Command {
	var access rancher.Access
	command := a.harvesterJob(&cobra.Command{
		Use:   "import NAME",
		Short: "Import a Harvester into Rancher, and print its cluster ID",
		Long: `Harvester is reached by --harvester-kubeconfig, or by the same variables with
HARVESTER_ in place of RANCHER_.`,
		Example: "  HARVESTER_URL=https://10.0.0.10 rkeboot harvester import lab --save-kubeconfig lab.yaml",
	}, func(ctx context.Context, options rancher.Options) (*rancher.Outcome, error) {
		return rancher.Import(ctx, options, access, a.out)
	})
	command.Flags().StringVar(&access.Kubeconfig, "harvester-kubeconfig", "", "a `file` with which to reach Harvester")
	command.Flags().StringVar(&access.SaveKubeconfig, "save-kubeconfig", "", "a new `file` for Harvester's kubeconfig, mode 0600")
	command.MarkFlagsMutuallyExclusive("harvester-kubeconfig", "save-kubeconfig")
	return command
}

func (a *app) credentialCommand() *cobra.Command {
	var harvester string
	command := a.harvesterJob(&cobra.Command{
		Use:     "credential NAME --harvester NAME",
		Short:   "Create a cloud credential for a Harvester, and print its reference",
		Long:    "The reference is the value of cloudCredentialSecretName in a Cluster.",
		Example: "  rkeboot harvester credential lab-credential --harvester lab",
	}, func(ctx context.Context, options rancher.Options) (*rancher.Outcome, error) {
		return rancher.Credential(ctx, options, harvester, a.out)
	})
	harvesterFlag(command, &harvester)
	return command
}

func (a *app) cloudProviderCommand() *cobra.Command {
	var guest rancher.Guest
	command := a.harvesterJob(&cobra.Command{
		Use:     "cloud-provider NAME --harvester NAME --guest NAME",
		Short:   "Create the cloud provider's Secret for a guest cluster, and print its reference",
		Long:    "The reference is the value of cloud-provider-config in the guest's Cluster.",
		Example: "  rkeboot harvester cloud-provider apps-cloud-provider --harvester lab --guest apps",
	}, func(ctx context.Context, options rancher.Options) (*rancher.Outcome, error) {
		return rancher.CloudProvider(ctx, options, guest, a.out)
	})
	harvesterFlag(command, &guest.Harvester)
	command.Flags().StringVar(&guest.Name, "guest", "", "the `name` of the one cluster that may use the Secret")
	command.Flags().StringVar(&guest.Namespace, "namespace", "default", "the `namespace` of the guest's machines in Harvester")
	_ = command.MarkFlagRequired("guest")
	return command
}

// harvesterJob gives a command the argument, flags and help that all three share.
func (a *app) harvesterJob(command *cobra.Command, work func(context.Context, rancher.Options) (*rancher.Outcome, error)) *cobra.Command {
	var options rancher.Options
	command.Long = command.Short + ".\n\n" + rancherLoginHelp + "\n\n" + command.Long
	command.Args = cobra.ExactArgs(1)
	command.Flags().BoolVar(&options.DryRun, "dry-run", false, "say what would change, and change nothing")
	command.Flags().DurationVar(&options.Timeout, "timeout", 10*time.Minute, "how long to wait for Rancher and Harvester")
	command.Run = act(a, func(ctx context.Context) (*rancher.Outcome, error) {
		options.Name = command.Flags().Arg(0)
		return work(ctx, options)
	})
	return command
}

func harvesterFlag(command *cobra.Command, name *string) {
	command.Flags().StringVar(name, "harvester", "", "the `name` under which Harvester was imported")
	_ = command.MarkFlagRequired("harvester")
}
