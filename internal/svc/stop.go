package svc

import (
	"context"

	"github.com/coreos/go-systemd/v22/dbus"
)

// Stop waits until a unit has stopped, and leaves no failure on its record.
func (m *Manager) Stop(ctx context.Context, name string) error {
	return m.call(ctx, "stop "+name, func(c *dbus.Conn) error {
		done := make(chan string, 1)
		if _, err := c.StopUnitContext(ctx, name, "replace", done); err != nil {
			return err
		}
		select {
		case <-done:
			_ = c.ResetFailedUnitContext(ctx, name) // a unit that ended well may be unloaded by now
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})
}
