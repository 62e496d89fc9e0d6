package uninstall

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/rkeboot/rkeboot/internal/cilium"
	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/host"
	"github.com/rkeboot/rkeboot/internal/plan"
)

// runtimeDir is containerd's under both distributions.
const runtimeDir = "/run/k3s"

// What kube-proxy and the bundled network plugins make, Cilium apart.
var (
	podDevices = regexp.MustCompile(`^(cni0|flannel(-v6)?\.(1|4096)|flannel-wg(-v6)?|kube-ipvs0|vxlan(-v6)?\.calico|wireguard\.cali|wg-v6\.cali|nodelocaldns)$`)
	podChains  = regexp.MustCompile(`^(KUBE-|CNI-|FLANNEL-|flanneld |cali[-:])`)
)

// planUnits takes first the units that would bring the node back.
func (r *run) planUnits(ctx context.Context) error {
	var names []string
	if !r.StopOnly {
		names = []string{plan.FirstBootUnit, distro.SystemAgentUnit}
	}
	for _, d := range distro.All {
		for _, role := range distro.Roles {
			names = append(names, d.Units[role])
		}
	}
	for _, name := range names {
		unit, err := r.units.Unit(ctx, name)
		if err != nil {
			return err
		}
		if unit.Enabled && !r.StopOnly {
			r.add("disable and stop "+name, func(ctx context.Context) error { return r.units.Retire(ctx, name) })
		} else if unit.Active != "inactive" {
			r.add("stop "+name, func(ctx context.Context) error { return r.units.Stop(ctx, name) })
		}
	}
	return nil
}

// planKernel plans from what is there now, and each step looks again: the
// node goes on making pods, mounts and rules until it is stopped.
func (r *run) planKernel(ctx context.Context) {
	if r.ran() {
		r.add("kill the pods", r.killPods)
		r.add("unmount their volumes and namespaces", r.unmountPods)
	}
	leftovers := cilium.Find(ctx, r.iptablesDirs()...)
	for _, unseen := range leftovers.Unseen {
		r.out.Warnf("could not look for Cilium's %v", unseen)
	}
	if len(leftovers.Found) > 0 && (r.ran() || r.alone()) {
		r.add("remove Cilium's "+leftovers.String(), func(ctx context.Context) error {
			if !r.alone() {
				return nil
			}
			return cilium.Find(ctx, r.iptablesDirs()...).Remove(ctx)
		})
	}
	if r.ran() {
		r.add("delete the pod network's devices and iptables chains", r.clearNetwork)
	}
}

// alone reports whether what all clusters share on a host may go. It is asked
// when this node's own processes are gone.
func (r *run) alone() bool {
	other := cilium.RunningCluster()
	if other != "" {
		r.out.Warnf("another cluster runs here, with %s: its Cilium, pod network and kubelet's files stay", other)
	}
	return other == ""
}

// iptablesDirs hold the iptables that K3s brings for hosts that have none.
func (r *run) iptablesDirs() (dirs []string) {
	for _, s := range r.sites {
		dirs = append(dirs, s.layout.Data("data/current/bin/aux"))
	}
	return dirs
}

func (r *run) clearNetwork(ctx context.Context) error {
	if !r.alone() {
		return nil
	}
	errs := []error{deleteDevices(podDevices.MatchString)}
	for _, iptables := range host.FindIptables(r.iptablesDirs()...) {
		// A backend that the kernel lacks cannot be listed, and holds no rules.
		if chains, _ := iptables.Chains(ctx, podChains.MatchString); len(chains) > 0 {
			errs = append(errs, iptables.DeleteChains(ctx, podChains.MatchString))
		}
	}
	return errors.Join(errs...)
}

func (r *run) unmountPods(context.Context) error {
	dirs := []string{runtimeDir}
	if r.alone() {
		dirs = append(dirs, host.Live.List("/run/netns", "cni-*")...)
		for _, s := range r.sites {
			if s.Ran {
				dirs = append(dirs, host.Live.List(path.Join(s.KubeletDir, "pods"), "*")...)
				dirs = append(dirs, host.Live.List(path.Join(s.KubeletDir, "plugins"), "*")...)
			}
		}
	}
	var errs []error
	for _, dir := range dirs {
		errs = append(errs, unmountAll(dir))
		if strings.HasPrefix(dir, "/run/netns/") {
			errs = append(errs, host.IgnoreAbsent(os.Remove(dir)))
		}
	}
	return errors.Join(errs...)
}

// unmountAll looks again after each mount, which may have hidden another.
func unmountAll(dir string) error {
	for {
		mounts, err := mountsIn(dir)
		if err != nil || len(mounts) == 0 {
			return err
		}
		for i, mount := range mounts {
			below := slices.ContainsFunc(mounts[:i], func(parent string) bool { return within(mount, parent) })
			if below {
				continue
			}
			if err := detach(mount); err != nil {
				return fmt.Errorf("unmount %s: %w", mount, err)
			}
		}
	}
}

// planStaticPods keeps the next start from running the old control plane's
// pods before it has written the new ones. The user's own manifests stay.
func (r *run) planStaticPods() {
	for _, s := range r.sites {
		if !s.layout.Distro.Needs().StaticPods { // there, files of these names can only be the user's
			continue
		}
		r.planDeletion(host.Live.List(s.layout.Data("agent/pod-manifests"),
			"etcd.yaml", "kube-apiserver.yaml", "kube-controller-manager.yaml", "cloud-controller-manager.yaml", "kube-scheduler.yaml", "kube-proxy.yaml"), nil)
	}
}
