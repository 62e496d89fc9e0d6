package config

import (
	"cmp"
	"reflect"
	"slices"
	"sync"

	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/report"
)

type kind int

const (
	scalar     kind = iota
	list            // of item; one item may stand for a list of one
	section         // of fields
	dictionary      // from keys to item
)

// shape is what may stand at one place in the file.
type shape struct {
	kind      kind
	name, doc string
	required  bool
	field     int // its index in the struct that holds it

	form     distro.Form
	choices  []distro.Choice
	fallback string
	secret   bool // errors do not quote the value

	item   *shape
	split  bool // commas separate items too
	filled bool // the list may not be empty
	keys   distro.Form
	fields []*shape
}

// fileShape is rkeboot's own keys.
var fileShape = sync.OnceValue(func() *shape { return shapeOf(reflect.TypeFor[File](), "") })

// extraConfig is the key whose entries are passed to upstream unchecked.
var extraConfig = &shape{
	kind: dictionary, name: "extra-config", keys: flagName,
	doc:  "Upstream keys passed on unchecked, for those newer than rkeboot",
	item: &shape{kind: list, item: &shape{form: distro.Text, secret: true}},
}

// shapeOf describes a type with the tags of the field that holds it:
//
//	yaml      the key; a field without it is not in the file
//	doc       one line for the reference and the schema
//	form      the values' row in [forms]
//	keys      the same for a map's keys
//	oneof     the allowed values
//	default   the value when the key is absent
//	required  the key may not be absent
//	filled    the list may not be empty
//	split     commas separate the list's items too
func shapeOf(t reflect.Type, tag reflect.StructTag) *shape {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	s := &shape{form: distro.Form(tag.Get("form")), choices: distro.OneOf(splitCommas(tag.Get("oneof"))...)}
	switch {
	case t.Kind() == reflect.Slice:
		return &shape{kind: list, item: shapeOf(t.Elem(), tag), split: tag.Get("split") != "", filled: tag.Get("filled")+tag.Get("required") != ""}
	case t.Kind() == reflect.Map:
		return &shape{kind: dictionary, item: shapeOf(t.Elem(), tag), keys: cmp.Or(distro.Form(tag.Get("keys")), distro.Text)}
	case t.Kind() == reflect.Struct && s.form == "" && len(s.choices) == 0:
		return &shape{kind: section, fields: fieldsOf(t)}
	case t.Kind() == reflect.Bool:
		s.form = distro.Bool
	}
	s.form, s.fallback, s.secret = cmp.Or(s.form, distro.Text), tag.Get("default"), t == reflect.TypeFor[report.Secret]()
	return s
}

func fieldsOf(t reflect.Type) []*shape {
	var fields []*shape
	for field := range t.Fields() {
		if names := splitCommas(field.Tag.Get("yaml")); len(names) > 0 {
			s := shapeOf(field.Type, field.Tag)
			s.name, s.doc, s.required, s.field = names[0], field.Tag.Get("doc"), field.Tag.Get("required") != "", field.Index[0]
			fields = append(fields, s)
		}
	}
	return fields
}

// shapeOfKey describes one of upstream's keys.
func shapeOfKey(key distro.Key) *shape {
	s := &shape{name: key.Name, form: key.Form, choices: key.Choices, secret: key.Is(distro.Secret | distro.Private)}
	if key.IsList() {
		return &shape{kind: list, name: key.Name, item: s, split: key.Is(distro.Splits)}
	}
	return s
}

// named returns a section's field of that name, or nil.
func (s *shape) named(name string) *shape {
	if i := slices.IndexFunc(s.fields, func(field *shape) bool { return field.name == name }); i >= 0 {
		return s.fields[i]
	}
	return nil
}

// keyPaths lists a section's keys, then those one level down, as in wait.for.
func (s *shape) keyPaths() []string {
	var own, nested []string
	for _, field := range s.fields {
		own = append(own, field.name)
		for _, inner := range field.fields {
			nested = append(nested, join(field.name, inner.name))
		}
	}
	return append(own, nested...)
}

func (s *shape) choiceValues() []string {
	var values []string
	for _, choice := range s.choices {
		values = append(values, choice.Value)
	}
	return values
}
