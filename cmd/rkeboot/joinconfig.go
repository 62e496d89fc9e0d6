package main

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/node"
	"github.com/rkeboot/rkeboot/internal/report"
)

const addressHelp = "the `HOST[:PORT]` under which others reach the cluster (default: this server's address)"

func (a *app) joinConfigCommand() *cobra.Command {
	var role, address string
	command := &cobra.Command{
		Use:   "join-config",
		Short: "On a server, print the file that joins another node",
		Long: `Print the file that joins another node: the address, the token, the running version,
this server's sources, registries and proxy, and the settings that must match.
The output holds secrets.`,
		Example: `  ssh server rkeboot join-config | ssh node rkeboot --config -
  rkeboot join-config --role server --address cluster.example.com`,
		Args: cobra.NoArgs,
		Run: act(a, func(ctx context.Context) (node.Credential, error) {
			if !slices.Contains(distro.Roles, distro.Role(role)) {
				return node.Credential{}, report.Failf(report.Invalid, "--role must be agent or server, not %q", role)
			}
			return node.JoinConfig(ctx, a.out, distro.Role(role), address)
		}),
	}
	command.Flags().StringVar(&role, "role", string(distro.Agent), "what the other node will be: agent or server")
	command.Flags().StringVar(&address, "address", "", addressHelp)
	return command
}

func (a *app) kubeconfigCommand() *cobra.Command {
	var address string
	command := &cobra.Command{
		Use:     "kubeconfig",
		Short:   "On a server, print an admin kubeconfig for use elsewhere",
		Example: `  (umask 077; ssh server rkeboot kubeconfig > cluster.yaml)`,
		Args:    cobra.NoArgs,
		Run:     act(a, func(ctx context.Context) (node.Credential, error) { return node.Kubeconfig(ctx, a.out, address) }),
	}
	command.Flags().StringVar(&address, "address", "", addressHelp)
	return command
}
