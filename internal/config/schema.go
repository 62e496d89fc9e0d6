package config

import (
	"fmt"
	"strings"

	"github.com/rkeboot/rkeboot/internal/distro"
)

// JSONSchema is as much of JSON Schema as the file needs.
type JSONSchema struct {
	Dialect     string                 `json:"$schema,omitempty"`
	Title       string                 `json:"title,omitempty"`
	Description string                 `json:"description,omitempty"`
	Type        []string               `json:"type,omitempty"`
	Enum        []string               `json:"enum,omitempty"`
	AnyOf       []*JSONSchema          `json:"anyOf,omitempty"`
	Items       *JSONSchema            `json:"items,omitempty"`
	Properties  map[string]*JSONSchema `json:"properties,omitempty"`
	Required    []string               `json:"required,omitempty"`
	Others      any                    `json:"additionalProperties,omitempty"` // false or a schema
}

// Schema describes the file's keys and types, for editors. [Parse] judges far more.
func Schema() *JSONSchema {
	schema := fileShape().schema()
	schema.Dialect, schema.Title, schema.Type = "http://json-schema.org/draft-07/schema#", "rkeboot file", []string{"object"}
	schema.Properties[extraConfig.name] = extraConfig.schema()
	for _, key := range distro.Keys {
		if _, refused := refusedKeys[key.Name]; !refused {
			s := shapeOfKey(key)
			s.doc = fmt.Sprintf("Upstream's --%s, for %s", key.Name, audience(key.Scope))
			schema.Properties[key.Name] = s.schema()
		}
	}
	return schema
}

func (s *shape) schema() *JSONSchema {
	schema := &JSONSchema{Description: s.doc}
	if s.fallback != "" {
		schema.Description += ". Default: " + s.fallback
	}
	switch {
	case s.kind == list:
		item := s.item.schema()
		schema.AnyOf = []*JSONSchema{{Type: []string{"array", "null"}, Items: item}, item}
		if s.split && item.Enum != nil {
			schema.AnyOf[1] = &JSONSchema{Type: []string{"string"}}
		}
	case s.kind == dictionary:
		schema.Type, schema.Others = []string{"object", "null"}, s.item.schema()
	case s.kind == section:
		schema.Type, schema.Others, schema.Properties = []string{"object", "null"}, false, map[string]*JSONSchema{}
		for _, field := range s.fields {
			schema.Properties[field.name] = field.schema()
			if field.required {
				schema.Required = append(schema.Required, field.name)
			}
		}
	case len(s.choices) > 0:
		schema.Enum = s.choiceValues()
	case s.form == distro.Bool:
		schema.Type = []string{"boolean"}
	default: // a value counts as it is spelt, whatever YAML takes it for
		schema.Type = []string{"string", "number", "boolean"}
	}
	return schema
}

// audience names a scope's nodes, as in "RKE2 servers".
func audience(scope distro.Scope) string {
	var groups []string
	roles := map[*distro.Distro]string{}
	for _, d := range distro.All {
		switch server, agent := scope.Has(d, distro.Server), scope.Has(d, distro.Agent); {
		case server && agent:
			roles[d] = "nodes"
		case server:
			roles[d] = "servers"
		case agent:
			roles[d] = "agents"
		default:
			continue
		}
		groups = append(groups, d.Title+" "+roles[d])
	}
	if roles[distro.RKE2] == roles[distro.K3s] {
		return "all " + roles[distro.RKE2]
	}
	return strings.Join(groups, " and ")
}
