package cilium

import (
	"context"
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/prometheus/procfs"
)

// Find looks at the running kernel and changes nothing. iptablesDirs are
// searched for iptables after PATH.
func Find(ctx context.Context, iptablesDirs ...string) Leftovers {
	neighbours := sync.OnceValue(findNeighbours) // reads all of /proc, so only when there is a reason
	searches := []struct {
		kind Kind
		find func() ([]Leftover, error)
	}{
		{DeviceProgram, devicePrograms},
		{SocketProgram, func() ([]Leftover, error) { return socketPrograms(neighbours) }},
		{Pin, pins},
		{Chain, func() ([]Leftover, error) { return chains(ctx, iptablesDirs) }},
		{RoutingRule, routingRules},
		{Device, devices},
		{Mount, mounts},
	}
	found, errs := make([][]Leftover, len(searches)), make([]error, len(searches))
	var searching sync.WaitGroup
	for i, search := range searches {
		searching.Go(func() { found[i], errs[i] = search.find() })
	}
	searching.Wait()

	leftovers := Leftovers{Found: slices.Concat(found...)}
	for i, err := range errs {
		if err != nil {
			leftovers.Unseen = append(leftovers.Unseen, fmt.Errorf("%ss: %w", searches[i].kind, err))
		}
	}
	if len(leftovers.Found) > 0 {
		leftovers.InUseBy = neighbours().onHost
	}
	return leftovers
}

// RunningCluster names a Cilium agent or kubelet that runs in this host's
// network; "" if there is none.
func RunningCluster() string { return findNeighbours().onHost }

// neighbours are the clusters that run on this kernel.
type neighbours struct {
	onHost    string // a process that shares this host's network
	contained bool   // a Cilium agent runs in a network of its own, as under kind
}

// findNeighbours counts a kubelet too: its Cilium may be between two restarts.
func findNeighbours() neighbours {
	var found neighbours
	processes, _ := procfs.AllProcs()
	for _, process := range processes {
		name, _ := process.Comm()
		if name != "cilium-agent" && name != "kubelet" {
			continue
		}
		if stat, err := process.Stat(); err != nil || stat.State == "Z" {
			continue
		}
		if sharesNetwork(process.PID) {
			found.onHost = fmt.Sprintf("%s (pid %d)", name, process.PID)
		} else if name == "cilium-agent" {
			found.contained = true
		}
	}
	return found
}

// sharesNetwork takes a process that cannot be inspected to share it.
func sharesNetwork(pid int) bool {
	ours, _ := os.Readlink("/proc/self/ns/net")
	theirs, err := os.Readlink(fmt.Sprintf("/proc/%d/ns/net", pid))
	return err != nil || theirs == ours
}
