//go:build !linux

package cilium

import "context"

// Find finds nothing, as Cilium runs only on Linux.
func Find(context.Context, ...string) Leftovers { return Leftovers{} }

// RunningCluster names none.
func RunningCluster() string { return "" }
