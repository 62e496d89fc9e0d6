package plan

import (
	"bytes"
	"path"
)

// planUserFiles plans what the file holds beside settings.
func (p *Plan) planUserFiles() {
	name := p.After.RegistriesFile()
	if wanted := p.File.Registries; wanted == nil {
		p.leave(name)
	} else {
		change, old := Change{Path: name, Data: wanted.YAML()}, p.future.Read(name).Data
		if bytes.Equal(change.Data, old) || bytes.Equal(change.Data, p.After.Registries.YAML()) {
			change.Data = old // the same meaning: keep its comments
		} else {
			change.Diff = registriesDiff(p.After.Registries, wanted)
		}
		p.claim(change)
	}
	for _, name := range keysOf(p.File.Manifests) {
		p.claim(Change{Path: path.Join(p.Layout().ManifestsDir(), name), Data: []byte(p.File.Manifests[name])})
	}
	for _, name := range p.UserFiles() {
		p.claim(Change{Path: name, Data: []byte(p.File.Files[name])})
	}
}

// UserFiles lists the paths of the file's `files`.
func (p *Plan) UserFiles() []string { return keysOf(p.File.Files) }
