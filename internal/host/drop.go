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
