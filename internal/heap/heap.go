// Package heap puts off the first garbage collection until the heap holds
// 16 MB, which most runs never reach. It is a package of its own so that it is
// initialised before Kubernetes' libraries, whose start alone would cause one.
package heap

import (
	"runtime"
	"runtime/debug"
)

func init() {
	usual := debug.SetGCPercent(400)
	runtime.AddCleanup(new([16]byte), func(percent int) { debug.SetGCPercent(percent) }, usual)
}
