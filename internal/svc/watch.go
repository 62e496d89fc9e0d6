package svc

import (
	"context"
	"iter"
	"time"

	"github.com/coreos/go-systemd/v22/dbus"
)

// recheck bounds the wait after a lost event, as when systemd re-executes.
const recheck = 2 * time.Second

// Watch yields the unit's state now and after each change. It ends with an
// error when ctx does.
func (m *Manager) Watch(ctx context.Context, name string) iter.Seq2[Unit, error] {
	return func(yield func(Unit, error) bool) {
		updates := make(chan *dbus.PropertiesUpdate, 256)
		err := m.call(ctx, "watch "+name, func(c *dbus.Conn) error {
			// Systemd sends every signal to a private connection, unasked.
			c.SetPropertiesSubscriber(updates, make(chan error))
			return nil
		})
		for err == nil {
			var unit Unit
			if unit, err = m.Unit(ctx, name); err != nil {
				break
			}
			if !yield(unit, nil) {
				return
			}
			err = nextChange(ctx, name, updates)
		}
		yield(Unit{}, err)
	}
}

func nextChange(ctx context.Context, name string, updates <-chan *dbus.PropertiesUpdate) error {
	timeout := time.After(recheck)
	for {
		select {
		case update := <-updates:
			if update.UnitName == name {
				return nil
			}
		case <-timeout:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
