package plan

import (
	"bytes"
	"io/fs"
	"os"

	"github.com/rkeboot/rkeboot/internal/facts"
)

// Action is what happens to a file.
type Action string

// The actions.
const (
	Write  Action = "write"
	Link   Action = "link"
	Remove Action = "remove"
)

// Change is one step on one small file.
type Change struct {
	Action Action
	Path   string
	// Diff is safe to show. Files that may hold anything have none.
	Diff string
	// KeepCopy says that the old content was not rkeboot's.
	KeepCopy bool

	Data   []byte
	Mode   fs.FileMode
	Target string
}

const (
	private fs.FileMode = 0o600
	public  fs.FileMode = 0o644
	program fs.FileMode = 0o755
)

// write plans a change unless the file already is so.
func (p *Plan) write(c Change) {
	old := p.future.Read(c.Path)
	if old.Exists && bytes.Equal(old.Data, c.Data) && old.Mode == c.Mode && old.Owner == os.Geteuid() {
		return
	}
	c.Action = Write
	p.Changes = append(p.Changes, c)
	p.future.Put(c.Path, facts.File{Exists: true, Data: c.Data, Mode: c.Mode, Owner: os.Geteuid()})
}

func (p *Plan) remove(name string, keepCopy bool) {
	p.Changes = append(p.Changes, Change{Action: Remove, Path: name, KeepCopy: keepCopy})
	p.future.Put(name, facts.File{})
}

// generate plans a file of rkeboot's own making, which holds no secret.
func (p *Plan) generate(name, text string, mode fs.FileMode) {
	p.write(Change{Path: name, Data: []byte(text), Mode: mode, Diff: diff(string(p.future.Read(name).Data), text)})
}

// provide is generate for a file that others may have provided already.
func (p *Plan) provide(name, text string, mode fs.FileMode) {
	if !p.future.Stat(name).Exists {
		p.generate(name, text, mode)
	}
}
