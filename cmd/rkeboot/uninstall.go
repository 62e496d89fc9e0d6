package main

import (
	"bufio"
	"context"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/rkeboot/rkeboot/internal/node"
	"github.com/rkeboot/rkeboot/internal/report"
	"github.com/rkeboot/rkeboot/internal/uninstall"
)

func (a *app) uninstallCommand() *cobra.Command {
	var options uninstall.Options
	var yes bool
	command := &cobra.Command{
		Use:   "uninstall",
		Short: "Remove the node, and what Cilium left in the kernel",
		Long: `Take this node out of its cluster, stop it and delete it, with no reboot.

A server first leaves etcd, and exits 6 with nothing deleted if it cannot. An
agent is drained and its Node deleted if there is a kubeconfig. Snapshots, the
token that opens them and whatever is behind a mount are kept.`,
		Example: `  rkeboot uninstall --dry-run
  rkeboot uninstall --yes --kubeconfig admin.yaml`,
		Args: cobra.NoArgs,
		Run: act(a, func(ctx context.Context) (*uninstall.Result, error) {
			if options.Timeout < 0 {
				return nil, report.Failf(report.Invalid, "--timeout must not be negative").Fixf("give one such as 10m")
			}
			if !yes && !options.StopOnly && !options.DryRun {
				if stdin, ok := a.stdin.(*os.File); !ok || !term.IsTerminal(int(stdin.Fd())) || !a.out.OnTerminal() {
					return nil, report.Failf(report.Invalid, "uninstall deletes this node's data, and there is no terminal to ask on").
						Fixf("add --yes; --dry-run shows what would go")
				}
				options.Confirm = a.confirm
			}
			return node.Uninstall(ctx, a.out, options)
		}),
	}
	flags := command.Flags()
	flags.BoolVarP(&yes, "yes", "y", false, "do not ask")
	flags.BoolVar(&options.DryRun, "dry-run", false, "print the steps, and change nothing")
	flags.BoolVar(&options.LocalOnly, "local-only", false, "leave the Node and the etcd member in the cluster")
	flags.BoolVar(&options.Purge, "purge", false, "also delete snapshots, the token, local-path volumes and the node's password")
	flags.BoolVar(&options.StopOnly, "stop-only", false, "stop the unit and the pods, clear their mounts, devices and rules, and delete no data")
	flags.StringVar(&options.Kubeconfig, "kubeconfig", "", "a cluster credential `file` to drain and delete the Node with")
	flags.BoolVar(&options.DeleteEmptyDirData, "delete-emptydir-data", false, "drain pods that hold emptyDir data")
	flags.BoolVar(&options.DeleteUnownedPods, "delete-unowned-pods", false, "drain pods that no controller would replace")
	flags.DurationVar(&options.Timeout, "timeout", 0, "longest wait without progress for a turn or a drain (default upgrade.timeout)")
	command.MarkFlagsMutuallyExclusive("stop-only", "purge")
	command.MarkFlagsMutuallyExclusive("local-only", "kubeconfig")
	return command
}

func (a *app) confirm(ctx context.Context, plan string) error {
	a.out.Stepf("%sGo ahead? [y/N]", plan)
	answers := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(a.stdin).ReadString('\n') // no answer is no
		answers <- strings.ToLower(strings.TrimSpace(answer))
	}()
	select {
	case answer := <-answers:
		if slices.Contains([]string{"y", "yes"}, answer) {
			return nil
		}
		return report.Failf(report.Invalid, "not confirmed; nothing was changed")
	case <-ctx.Done():
		return ctx.Err()
	}
}
