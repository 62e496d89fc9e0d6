package main

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/rkeboot/rkeboot/internal/rancher"
	"github.com/rkeboot/rkeboot/internal/report"
)

const rancherLoginHelp = `Rancher is reached at RANCHER_URL, with RANCHER_TOKEN_KEY or with RANCHER_USERNAME
(default admin) and RANCHER_PASSWORD. RANCHER_CA_FILE names a private CA.`

func (a *app) rancherCommand() *cobra.Command {
	return group("rancher", "Work with a Rancher server", &cobra.Command{
		Use:   "check",
		Short: "Tell whether machines can register with a Rancher",
		Long:  "Tell whether machines can register with a Rancher. Nothing is changed. Exits 3 if a check fails.\n\n" + rancherLoginHelp,
		Args:  cobra.NoArgs,
		Run: act(a, func(ctx context.Context) (*checkResult, error) {
			findings, err := rancher.Check(ctx, a.out)
			return judged(ctx, findings, err)
		}),
	})
}

// group makes a command that only holds others. Being runnable, it refuses a
// mistyped one, where cobra would print the help and exit 0.
func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	command := &cobra.Command{
		Use:   name,
		Short: short,
		Args:  cobra.NoArgs,
		RunE:  func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(commands...)
	return command
}

type checkResult struct {
	report.Findings `json:"checks"`
}

// judged gives the result and the verdict of a cloud check.
func judged(ctx context.Context, findings report.Findings, err error) (*checkResult, error) {
	if err := cmp.Or(err, ctx.Err()); err != nil {
		return nil, err
	}
	return &checkResult{findings}, findings.Refusal()
}
