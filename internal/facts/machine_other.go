//go:build !linux

package facts

import (
	"errors"
	"time"
)

// FileSystem needs Linux.
func (*Host) FileSystem(string) (FileSystem, error) { return FileSystem{}, errors.ErrUnsupported }

// SyncTime needs Linux.
func (*Host) SyncTime(string) (time.Duration, error) { return 0, errors.ErrUnsupported }

// ClockSynced needs Linux.
func ClockSynced() bool { return false }
