// Package svc talks to systemd: units over D-Bus, their files, and the journal.
package svc

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/coreos/go-systemd/v22/dbus"
	bus "github.com/godbus/dbus/v5"
)

// Unit is a service's state at one moment. The zero value is a unit that
// systemd does not know.
type Unit struct {
	Name       string `json:"name"`
	Active     string `json:"active"` // systemd's ActiveState
	Sub        string `json:"sub"`
	Result     string `json:"result"`
	Enabled    bool   `json:"enabled"`
	PID        int    `json:"pid"`
	Restarts   int    `json:"restarts"`
	Invocation string `json:"invocation"` // new for each start

	Loaded     bool          `json:"-"`
	Masked     bool          `json:"-"`
	NeedReload bool          `json:"-"`
	HasJob     bool          `json:"-"`
	Started    time.Time     `json:"-"` // of the main process, by the clock of that moment
	Uptime     time.Duration `json:"-"` // the same moment, counted from boot
}

// Running reports whether the unit is up or on its way there.
func (u Unit) Running() bool { return u.Up() || u.Active == "activating" || u.Crashed() }

// Up reports whether the unit has reported ready.
func (u Unit) Up() bool { return u.Active == "active" || u.Active == "reloading" }

// Crashed reports whether the unit is between an exit and its automatic
// restart. A unit that restarts always never settles in "failed".
func (u Unit) Crashed() bool { return strings.Contains(u.Sub, "auto-restart") }

// Manager is a connection to systemd, made on first use and again whenever
// systemd has re-executed itself. The zero value is ready.
type Manager struct {
	mu   sync.Mutex
	conn *dbus.Conn
}

func (m *Manager) call(ctx context.Context, what string, do func(*dbus.Conn) error) error {
	conn, err := m.connection(ctx)
	if err == nil {
		err = do(conn)
	}
	if err != nil {
		return fmt.Errorf("systemd: %s: %w", what, err)
	}
	return nil
}

func (m *Manager) connection(ctx context.Context) (*dbus.Conn, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.conn != nil && m.conn.Connected() {
		return m.conn, nil
	}
	connect := dbus.NewSystemdConnectionContext // root's private socket needs no bus daemon
	if os.Geteuid() != 0 {
		connect = dbus.NewSystemConnectionContext
	}
	var err error
	m.conn, err = connect(context.WithoutCancel(ctx))
	return m.conn, err
}

// Close ends the connection.
func (m *Manager) Close() {
	if m.conn != nil {
		m.conn.Close()
	}
}

// Unit reads a unit's state.
func (m *Manager) Unit(ctx context.Context, name string) (Unit, error) {
	var p map[string]any
	err := m.call(ctx, "read "+name, func(c *dbus.Conn) (err error) {
		p, err = unitProperties(ctx, c, name)
		return err
	})
	job := property[[]any](p, "Job")
	return Unit{
		Name:       name,
		Active:     property[string](p, "ActiveState"),
		Sub:        property[string](p, "SubState"),
		Result:     property[string](p, "Result"),
		Enabled:    property[string](p, "UnitFileState") == "enabled",
		PID:        int(property[uint32](p, "MainPID")),
		Restarts:   int(property[uint32](p, "NRestarts")),
		Invocation: hex.EncodeToString(property[[]byte](p, "InvocationID")),
		Loaded:     property[string](p, "LoadState") == "loaded",
		Masked:     property[string](p, "LoadState") == "masked",
		NeedReload: property[bool](p, "NeedDaemonReload"),
		HasJob:     len(job) > 0 && job[0] != uint32(0),
		Started:    time.UnixMicro(int64(property[uint64](p, "ExecMainStartTimestamp"))),
		Uptime:     time.Duration(property[uint64](p, "ExecMainStartTimestampMonotonic")) * time.Microsecond,
	}, err
}

// unitProperties asks for a service's few by name: it has hundreds, which take
// systemd and the decoder longer than all else in a run that changes nothing.
func unitProperties(ctx context.Context, c *dbus.Conn, name string) (map[string]any, error) {
	p, err := c.GetUnitPropertiesContext(ctx, name)
	if neverStarted := p["InactiveExitTimestampMonotonic"] == uint64(0); err != nil || neverStarted && p["ActiveState"] == "inactive" {
		return p, err
	}
	// The process may start between two calls. Its monotonic time tells callers
	// that the other one is of this start, so it must be read first.
	for _, key := range []string{"Result", "MainPID", "NRestarts", "ExecMainStartTimestampMonotonic", "ExecMainStartTimestamp"} {
		value, err := c.GetServicePropertyContext(ctx, name, key)
		if err != nil {
			return nil, err
		}
		p[key] = value.Value.Value()
	}
	return p, nil
}

func property[T any](properties map[string]any, name string) T {
	value, _ := properties[name].(T)
	return value
}

// Reload has systemd read all unit files again, which takes a while.
func (m *Manager) Reload(ctx context.Context) error {
	return m.call(ctx, "reload", func(c *dbus.Conn) error { return c.ReloadContext(ctx) })
}

// Enable has the unit start at every boot.
func (m *Manager) Enable(ctx context.Context, name string) error {
	return m.call(ctx, "enable "+name, func(c *dbus.Conn) error {
		_, _, err := c.EnableUnitFilesContext(ctx, []string{name}, false, true)
		return err
	})
}

// Restart queues a start, after a stop if the unit runs. It does not wait:
// these units have no start timeout.
func (m *Manager) Restart(ctx context.Context, name string) error {
	return m.call(ctx, "start "+name, func(c *dbus.Conn) error {
		_, err := c.RestartUnitContext(ctx, name, "replace", nil)
		return err
	})
}

// Refresh has a unit that runs take up its changed configuration.
func (m *Manager) Refresh(ctx context.Context, name string) error {
	return m.call(ctx, "reload "+name, func(c *dbus.Conn) error {
		_, err := c.ReloadOrTryRestartUnitContext(ctx, name, "replace", nil)
		return err
	})
}

// Retire disables a unit, stops it and waits until it has stopped.
func (m *Manager) Retire(ctx context.Context, name string) error {
	err := m.call(ctx, "disable "+name, func(c *dbus.Conn) error {
		_, err := c.DisableUnitFilesContext(ctx, []string{name}, false)
		if reply, ok := errors.AsType[bus.Error](err); ok && reply.Name == "org.freedesktop.systemd1.NoSuchUnit" {
			return nil // until a reload, systemd calls a unit enabled whose file has gone
		}
		return err
	})
	return errors.Join(err, m.Stop(ctx, name))
}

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
