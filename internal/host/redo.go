package host

import (
	"os"
	"path/filepath"
	"slices"
)

// Redo lets a later run finish a commit that a crash cut short.
type Redo []Move

// Move is one change of a batch, by its paths on this machine.
type Move struct {
	From string `json:"from,omitempty"` // empty for a removal
	To   string `json:"to"`
}

// Prepare makes what is staged durable under its staged names. Once the result
// is stored, the batch is as good as committed.
func (b *Batch) Prepare() (Redo, error) {
	var (
		redo  Redo
		names []string
	)
	for _, c := range b.changes {
		redo = append(redo, Move{From: c.staged, To: c.final})
		if c.staged != "" && !c.link {
			names = append(names, c.staged)
		}
	}
	for _, dir := range b.made {
		names = append(names, filepath.Dir(dir))
	}
	return redo, syncAll(append(names, redo.dirs()...))
}

// Finish makes the moves that are still to be made.
func (r Redo) Finish() error {
	for _, move := range r {
		if _, err := os.Lstat(move.From); move.From != "" && IsAbsent(err) {
			continue
		}
		if err := (change{staged: move.From, final: move.To}).commit(); err != nil {
			return err
		}
	}
	return syncAll(r.dirs())
}

func (r Redo) dirs() (dirs []string) {
	for _, move := range r {
		dirs = append(dirs, filepath.Dir(move.To))
	}
	return slices.DeleteFunc(dirs, func(dir string) bool { return !Live.Exists(dir) })
}
