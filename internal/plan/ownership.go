package plan

import (
	"bytes"
	"maps"
	"slices"
	"strings"

	"github.com/rkeboot/rkeboot/internal/host"
	"github.com/rkeboot/rkeboot/internal/report"
)

// own plans a file under a name that is rkeboot's. It goes again once a plan
// no longer has it.
func (p *Plan) own(name, text string) {
	text = "# Written by rkeboot, which overwrites changes.\n" + text
	p.generate(name, text, public)
	p.State.Owned[name] = host.Digest([]byte(text))
}

// claim plans a private file whose content the user gave, under a name that
// others may have used.
func (p *Plan) claim(c Change) {
	old := p.future.Read(c.Path)
	had, wanted := p.lasting(c.Path, old.Data), p.lasting(c.Path, c.Data)
	if bytes.Equal(had, wanted) && injectedValue.Match(old.Data) {
		c.Data = old.Data
	} else if old.Exists && !bytes.Equal(had, wanted) {
		c.KeepCopy = p.displaces(c.Path, had, "%s is not as rkeboot wrote it, and the file would replace it", c.Path)
	}
	c.Mode = private
	p.write(c)
	p.State.Owned[c.Path] = host.Digest(wanted)
}

// leave keeps a file that the user no longer manages, and remembers if it is rkeboot's.
func (p *Plan) leave(name string) {
	if digest := host.Digest(p.future.Read(name).Data); p.Host.State.Owns(name, digest) {
		p.State.Owned[name] = digest
	} else if slices.Contains(p.owned(), name) {
		p.State.Owned[name] = ""
	}
}

// displaces reports whether content that is about to go is someone else's.
// Unless the user said to overwrite, that refuses the run.
func (p *Plan) displaces(name string, content []byte, format string, args ...any) bool {
	digest := host.Digest(content)
	if !p.Host.State.Owns(name, digest) {
		p.conflict(format, args...)
		return true
	}
	if p.State.Replaced == nil {
		p.State.Replaced = map[string]string{}
	}
	p.State.Replaced[name] = digest // in case the run dies before replacing it
	return false
}

func (p *Plan) conflict(format string, args ...any) {
	if !p.overwrite {
		p.refuse("foreign-setting", report.Foundf(report.Fail, format, args...).
			Fixf("make the file say the same, or run with --overwrite, which keeps a copy"))
	}
}

// owned lists what earlier runs wrote.
func (p *Plan) owned() []string { return keysOf(p.Host.State.Owned, p.Host.State.Replaced) }

// planRemovals removes the files that rkeboot wrote and no longer wants.
func (p *Plan) planRemovals() {
	for _, name := range p.owned() {
		if _, wanted := p.State.Owned[name]; wanted {
			continue
		}
		if old := p.future.Read(name); old.Exists { // a setting's PATH#NAME is no file
			p.remove(name, p.displaces(name, p.lasting(name, old.Data), "%s is not as rkeboot wrote it, and the file would remove it", name))
			if strings.HasPrefix(name, p.Before.Layout.ManifestsDir()+"/") {
				p.warnf("removing %s leaves its objects in the cluster: run `kubectl delete -f` on a copy of it", name)
			}
		}
	}
}

// keysOf returns the keys of all the maps, once each and in order.
func keysOf[M ~map[string]V, V any](all ...M) []string {
	var keys []string
	for _, m := range all {
		keys = slices.AppendSeq(keys, maps.Keys(m))
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}
