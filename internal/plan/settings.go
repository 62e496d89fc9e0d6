package plan

import (
	"maps"
	"slices"
	"strings"

	"github.com/rkeboot/rkeboot/internal/config"
	"github.com/rkeboot/rkeboot/internal/facts"
	"github.com/rkeboot/rkeboot/internal/host"
	"github.com/rkeboot/rkeboot/internal/report"
	"github.com/rkeboot/rkeboot/internal/svc"
)

// planSettings makes the file's upstream keys the effective ones.
func (p *Plan) planSettings() {
	for _, layer := range p.Before.Layers {
		switch layer.Kind {
		case facts.Variables:
			p.outrankVariables(layer)
		case facts.MainFile:
			p.replaceMainFile(layer)
		case facts.DropIn, facts.Arguments:
			p.clearOverrides(layer)
		}
	}
}

func (p *Plan) replaceMainFile(old facts.Layer) {
	wanted := p.File.Settings
	change := Change{Path: old.Path, Data: wanted.YAML(), Mode: private, Diff: settingsDiff(old.Settings, wanted)}
	if old.Err != nil {
		change.KeepCopy = true
		p.conflict("%s cannot be read (%v), and the file would replace it", old.Path, old.Err)
	}
	for _, key := range differingKeys(old.Settings, wanted) {
		if old.Settings.Has(key) {
			change.KeepCopy = p.displaces(old.Path+"#"+key, spelling(old.Settings, key),
				"%s sets %s, which rkeboot did not write and the file would %s", old.Path, key, fate(wanted.Has(key))) || change.KeepCopy
		}
	}
	written := wanted
	if file := p.future.Read(old.Path); file.Exists && old.Err == nil && change.Diff == "" {
		change.Data, written = file.Data, old.Settings // the same meaning: keep its comments
	}
	p.write(change)
	for key := range written {
		p.State.Owned[old.Path+"#"+key] = host.Digest(spelling(written, key))
	}
}

func fate(stays bool) string {
	if stays {
		return "change"
	}
	return "drop"
}

// spelling is one setting as rkeboot would write it.
func spelling(settings config.Settings, key string) []byte {
	return config.Settings{key: settings[key]}.YAML()
}

// outrankVariables guards settings in the unit's environment, which config.yaml beats.
func (p *Plan) outrankVariables(variables facts.Layer) {
	for _, key := range p.contradicted(variables) {
		if !p.Before.Layer(facts.MainFile).Settings.Has(key) {
			p.conflict("%s sets %s, which rkeboot did not write and the file would change", variables.Path, key)
		}
	}
}

// clearOverrides takes the keys that would beat the file out of a drop-in or
// the unit's arguments.
func (p *Plan) clearOverrides(layer facts.Layer) {
	if layer.Err != nil {
		p.refuse("foreign-setting", report.Foundf(report.Fail, "%s cannot be read: %v", layer.Path, layer.Err).Fixf("mend or remove it"))
	}
	keys := p.contradicted(layer)
	if len(keys) == 0 {
		return
	}
	p.conflict("%s sets %s, which rkeboot did not write and which overrides the file", layer.Path, strings.Join(keys, ", "))

	rest := maps.Clone(layer.Settings)
	maps.DeleteFunc(rest, func(key string, _ []string) bool { return slices.Contains(keys, key) })
	old := p.future.Read(layer.Path)
	change := Change{Path: layer.Path, Data: rest.YAML(), Mode: old.Mode, KeepCopy: true, Diff: settingsDiff(layer.Settings, rest)}
	if layer.Kind == facts.Arguments {
		command := slices.Clone(p.Before.Service.Args(p.Before.Env)[:2])
		for _, key := range keysOf(rest) {
			for _, value := range rest[key] {
				command = append(command, "--"+strings.TrimSuffix(key, "+")+"="+value)
			}
		}
		change.Data, _ = svc.WithCommand(old.Data, command) // it parsed, or it would have set no arguments
		change.Mode = private                               // a variable's value may now stand in it
	}
	p.write(change)
}

// contradicted lists the keys that both the file and a layer set, differently.
func (p *Plan) contradicted(layer facts.Layer) []string {
	return slices.DeleteFunc(differingKeys(layer.Settings, p.File.Settings), func(key string) bool {
		_, replaces := layer.Settings[key]
		return !replaces || !p.File.Settings.Has(key) || strings.HasSuffix(key, "+")
	})
}

func differingKeys(a, b config.Settings) []string {
	return slices.DeleteFunc(keysOf(a, b), func(key string) bool { return a.Has(key) == b.Has(key) && config.Same(key, a, b) })
}
