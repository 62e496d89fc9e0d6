package main

import (
	"context"
	"io"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/openstack"
	"github.com/rkeboot/rkeboot/internal/report"
)

func (a *app) openstackCommand() *cobra.Command {
	var (
		machineConfig string
		spec          openstack.Spec
	)
	check := &cobra.Command{
		Use:   "check",
		Short: "Tell whether an OpenStack project can produce nodes",
		Long: `Tell whether an OpenStack project can produce nodes. Nothing is changed.

Credentials come from clouds.yaml (--cloud or OS_CLOUD) or from a sourced openrc.
What only an administrator may see is reported as unknown. Exits 3 if a check fails.`,
		Example: `  rkeboot openstack check --flavor m1.large --image ubuntu-24.04 --network k8s --security-group k8s --nodes 3
  kubectl -n fleet-default get openstackconfig pool1 -o yaml | rkeboot openstack check --machine-config - --nodes 3`,
		Args: cobra.NoArgs,
	}
	flags := check.Flags()
	flags.StringVar(&machineConfig, "machine-config", "", "a `file` with Rancher's OpenstackConfig, or - for standard input")
	flags.StringVar(&spec.Cloud, "cloud", "", "the `name` of an entry in clouds.yaml")
	flags.IntVar(&spec.Nodes, "nodes", 1, "how many machines will be created")
	flags.StringVar(&spec.Distribution, "distribution", distro.RKE2.Name, "rke2 or k3s")
	flags.StringVar(&spec.CNI, "cni", "", "canal, cilium, calico, flannel or none (default: the distribution's)")
	machine := machineFlags(&spec.Machine)
	flags.AddFlagSet(machine)

	check.Run = act(a, func(ctx context.Context) (*checkResult, error) {
		if machineConfig != "" {
			var err error
			if spec.Machine, err = a.readMachineConfig(machineConfig); err != nil {
				return nil, report.Failf(report.Invalid, "machine config %s: %w", machineConfig, err).
					Fixf("give one OpenstackConfig, as `kubectl get openstackconfig NAME -o yaml` prints it")
			}
		}
		findings, err := openstack.Check(ctx, spec, a.out)
		return judged(ctx, findings, err)
	})
	machine.VisitAll(func(flag *pflag.Flag) { check.MarkFlagsMutuallyExclusive("machine-config", flag.Name) })
	return group("openstack", "Work with an OpenStack cloud", check)
}

func machineFlags(m *openstack.Machine) *pflag.FlagSet {
	flags := pflag.NewFlagSet("machine", pflag.ContinueOnError)
	flags.StringVar(&m.Flavor, "flavor", "", "the flavor's `name` or ID")
	flags.StringVar(&m.Image, "image", "", "the image's `name` or ID")
	flags.StringVar(&m.Network, "network", "", "the network's `name` or ID")
	flags.StringSliceVar(&m.SecurityGroups, "security-group", nil, "`names` or IDs of the security groups (default: the project's default group)")
	flags.StringVar(&m.Region, "region", "", "the region's `name` (default: that of the credentials)")
	flags.StringVar(&m.Zone, "availability-zone", "", "the zone's `name`")
	flags.StringVar(&m.FloatingPool, "floating-ip-pool", "", "the external `network` from which each machine takes an address")
	flags.BoolVar(&m.ConfigDrive, "config-drive", false, "machines get a config drive")
	flags.BoolVar(&m.BootFromVolume, "boot-from-volume", false, "the root disk is a volume")
	flags.IntVar(&m.VolumeGiB, "volume-size", 0, "`GiB` of the root volume, or of a second disk without --boot-from-volume")
	return flags
}

func (a *app) readMachineConfig(path string) (openstack.Machine, error) {
	from := a.stdin
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return openstack.Machine{}, err
		}
		defer file.Close()
		from = file
	}
	const limit = 4 << 20 // Kubernetes stores no larger object
	return openstack.ParseMachineConfig(io.LimitReader(from, limit))
}
