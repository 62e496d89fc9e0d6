package host

import (
	"os"
	"path"
	"slices"
)

// Drop takes the changes in the given directories out of the batch again.
func (b *Batch) Drop(dirs ...string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.changes = slices.DeleteFunc(b.changes, func(c change) bool {
		dropped := slices.Contains(dirs, path.Dir(c.name))
		if dropped {
			_ = os.Remove(c.staged)
		}
		return dropped
	})
}

// Postpone moves the change to name behind all others so far.
func (b *Batch) Postpone(name string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if i := slices.IndexFunc(b.changes, func(c change) bool { return c.name == name }); i >= 0 {
		b.changes = slices.Concat(b.changes[:i], b.changes[i+1:], b.changes[i:i+1])
	}
}
