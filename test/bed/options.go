//go:build linux

package bed

import (
	"encoding/json"
	"os"
	"path/filepath"

	securejoin "github.com/cyphar/filepath-securejoin"

	"github.com/rkeboot/rkeboot/test/standin/wire"
)

// Option prepares a machine that is off.
type Option func(*Machine)

// UserData has cloud-init find this text on a NoCloud seed. Without it cloud-init does not run.
func UserData(text string) Option {
	return func(m *Machine) {
		m.cloudInit = true
		File("/var/lib/cloud/seed/nocloud/meta-data", "instance-id: "+m.Name+"\nlocal-hostname: "+m.Name+"\n", 0o600)(m)
		File("/var/lib/cloud/seed/nocloud/user-data", text, 0o600)(m)
	}
}

// File puts a file on the machine's disk. /run and /tmp are not on it.
func File(path, content string, mode os.FileMode) Option {
	return func(m *Machine) {
		debian, err := rootFS()
		check(m.t, err)
		// A directory named /lib in the upper layer would hide Debian's link to /usr/lib.
		resolved, err := securejoin.SecureJoin(debian, path)
		check(m.t, err)
		check(m.t, writeFile(filepath.Join(m.dir, "upper", resolved[len(debian):]), content, mode))
	}
}

// Bind shows a file or directory of the host in the machine, read-only.
func Bind(hostPath, path string) Option {
	return func(m *Machine) { m.binds = append(m.binds, "--bind-ro="+hostPath+":"+path) }
}

// Scripted tells the stand-in how to misbehave from the first boot on.
func Scripted(scripts ...wire.Script) Option {
	return File(wire.ScriptFile, encode(scripts), 0o644)
}

// Script tells the stand-in how to misbehave from its next start on. With no script it behaves again.
func (m *Machine) Script(scripts ...wire.Script) {
	m.t.Helper()
	m.WriteFile(wire.StartsFile, "", 0o644)
	m.WriteFile(wire.ScriptFile, encode(scripts), 0o644)
}

func encode(scripts []wire.Script) string {
	text, _ := json.Marshal(scripts)
	return string(text)
}
