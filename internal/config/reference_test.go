package config

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	sigsyaml "sigs.k8s.io/yaml"

	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/test/unit"
)

func TestReference(t *testing.T) { unit.Reference(t, "../../docs/file.md", reference()) }

func reference() string {
	var page strings.Builder
	page.WriteString("\n## rkeboot's keys\n\nA dot stands for nesting.\n\n| Key | Type | Default | Meaning |\n|---|---|---|---|\n")
	for _, field := range append(slices.Clone(fileShape().fields), extraConfig) {
		ownRows(&page, field.name, field)
	}
	page.WriteString("\n## Upstream's keys\n\nTheir meaning is in the RKE2 and K3s manuals. " +
		"A *secret* is never printed, and diffs leave out a *private* value too. " +
		"A joining server must have the cluster's value of a *shared* key. A *frozen* key cannot change once the node has run.\n\n" +
		"| Key | Type | For | Notes |\n|---|---|---|---|\n")
	for _, key := range slices.SortedFunc(slices.Values(distro.Keys), func(a, b distro.Key) int { return cmp.Compare(a.Name, b.Name) }) {
		if _, refused := refusedKeys[key.Name]; refused {
			continue
		}
		var notes []string
		for trait, note := range map[distro.Trait]string{distro.Secret: "secret", distro.Private: "private", distro.MustMatch: "shared", distro.Frozen: "frozen"} {
			if key.Is(trait) {
				notes = append(notes, note)
			}
		}
		slices.Sort(notes)
		fmt.Fprintf(&page, "| `%s` | %s | %s | %s |\n", key.Name, typeName(shapeOfKey(key)), audience(key.Scope), strings.Join(notes, ", "))
	}
	return page.String()
}

func ownRows(page *strings.Builder, path string, s *shape) {
	if s.doc != "" {
		fallback := s.fallback
		if s.required {
			fallback = "required"
		} else if s.form == distro.Bool {
			fallback = cmp.Or(fallback, "false")
		}
		fmt.Fprintf(page, "| `%s` | %s | %s | %s |\n", path, typeName(s), fallback, s.doc)
	}
	if s.item != nil {
		path, s = path+map[kind]string{list: "[]", dictionary: ".HOST"}[s.kind], s.item
	}
	for _, field := range s.fields {
		ownRows(page, join(path, field.name), field)
	}
}

func typeName(s *shape) string {
	switch {
	case s.kind == list && s.split:
		return "list, commas: " + typeName(s.item)
	case s.kind == list:
		return "list: " + typeName(s.item)
	case s.kind == dictionary:
		return "mapping"
	case s.kind == section:
		return "section"
	case len(s.choices) == 0:
		return string(s.form)
	}
	var names []string
	for _, choice := range s.choices {
		name := "`" + choice.Value + "`"
		if choice.Last > 0 {
			name += fmt.Sprintf(" (to 1.%d)", choice.Last)
		} else if choice.First > 0 {
			name += fmt.Sprintf(" (from 1.%d)", choice.First)
		}
		names = append(names, name)
	}
	return strings.Join(names, ", ")
}

func TestSchemaAgreesWithParse(t *testing.T) {
	load := func(data []byte, err error) any {
		t.Helper()
		value, decodeErr := jsonschema.UnmarshalJSON(bytes.NewReader(data))
		if err := cmp.Or(err, decodeErr); err != nil {
			t.Fatal(err)
		}
		return value
	}
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("schema.json", load(json.Marshal(Schema()))); err != nil {
		t.Fatal(err)
	}
	schema := compiler.MustCompile("schema.json")
	for text, valid := range map[string]bool{
		largeFile(1): true,
		"token: 1234\nnode-label: a=b\ncni: multus,cilium\nselinux: true\nextra-config: {newer: [1]}": true,
		"artifact: {images: none}\nregistries: {mirrors: {'*': null}}\nwait: {for: ready}":            true,

		"node-lable: a=b":          false,
		"cluster-reset: true":      false,
		"cni: [cillium]":           false,
		"selinux: maybe":           false,
		"wait: {until: ready}":     false,
		"rancher: {roles: worker}": false,
		"files: {/a: {b: c}}":      false,
	} {
		_, parseErr := parseText(text)
		schemaErr := schema.Validate(load(sigsyaml.YAMLToJSON([]byte(text))))
		if (parseErr == nil) != valid || (schemaErr == nil) != valid {
			t.Errorf("%s\nparse: %v\nschema: %v", text, parseErr, schemaErr)
		}
	}
}
