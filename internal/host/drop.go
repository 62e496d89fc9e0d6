package host

import (
	"os"
	"slices"
)

// Drop takes names out of the batch again, with what was staged for them.
func (b *Batch) Drop(names ...string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.changes = slices.DeleteFunc(b.changes, func(c change) bool {
		dropped := slices.Contains(names, c.name)
		if dropped {
			_ = os.Remove(c.staged)
		}
		return dropped
	})
}
