//go:build !linux

package uninstall

import "errors"

func detach(string) error                   { return errors.ErrUnsupported }
func deleteDevices(func(string) bool) error { return errors.ErrUnsupported }
