package svc

import (
	"context"

	"github.com/coreos/go-systemd/v22/dbus"
)

// Active returns those of the named units that run or are starting. It is one
// call, and unlike [Manager.Unit] it makes systemd load nothing.
func (m *Manager) Active(ctx context.Context, names ...string) (active []string, err error) {
	err = m.call(ctx, "list units", func(c *dbus.Conn) error {
		units, err := c.ListUnitsByPatternsContext(ctx, []string{"active", "activating", "reloading"}, names)
		for _, unit := range units {
			active = append(active, unit.Name)
		}
		return err
	})
	return active, err
}
