// Package heap puts off the first garbage collection until the program holds
// 24 MB, which most runs never reach. It is a package of its own so that it is
// initialised before Kubernetes' libraries, whose start alone would cause one.
package heap

import (
	"runtime"
	"runtime/debug"
)

func init() {
	percent, limit := debug.SetGCPercent(-1), debug.SetMemoryLimit(24<<20)
	runtime.AddCleanup(new([16]byte), func(struct{}) { // after that collection
		debug.SetGCPercent(percent)
		debug.SetMemoryLimit(limit)
	}, struct{}{})
}
