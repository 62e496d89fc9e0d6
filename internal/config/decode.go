package config

import (
	"cmp"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"gopkg.in/yaml.v3"

	"github.com/rkeboot/rkeboot/internal/distro"
)

// decodeFile sorts the top-level keys into rkeboot's and upstream's.
func (r *review) decodeFile(root *yaml.Node) {
	file := reflect.ValueOf(r.File).Elem()
	setDefaults(fileShape(), file)
	var extra Settings
	for _, e := range r.mapping(root, "") {
		name := e.key.Value
		if field := fileShape().named(name); field != nil {
			r.decode(e.value, name, field, file.Field(field.field))
		} else if key, ok := distro.KeyNamed(name); ok {
			r.decodeSetting(e.value, shapeOfKey(key))
		} else if name == extraConfig.name {
			r.decode(e.value, name, extraConfig, reflect.ValueOf(&extra).Elem())
		} else {
			r.unknownKey(e.key, "", topLevelNames())
		}
	}
	for name, values := range extra {
		if r.has(name) {
			r.faultf(join(extraConfig.name, name), "is also set at the top level")
		}
		r.Settings[name] = values
	}
}

func (r *review) decodeSetting(node *yaml.Node, s *shape) {
	var values []string
	if s.kind == list {
		r.decode(node, s.name, s, reflect.ValueOf(&values).Elem())
	} else if text, ok := r.scalar(node, s.name, s); ok {
		values = []string{text}
	}
	if len(values) > 0 {
		r.Settings[s.name] = values
	}
}

// decode stores node in target, and reports whether it had anything to store.
func (r *review) decode(node *yaml.Node, path string, s *shape, target reflect.Value) bool {
	switch s.kind {
	case list:
		r.decodeList(node, path, s, target)
	case section:
		r.decodeSection(node, path, s, target)
	case dictionary:
		r.decodeDictionary(node, path, s, target)
	case scalar:
		text, ok := r.scalar(node, path, s)
		if ok {
			store(text, target)
		}
		return ok
	}
	return true
}

func (r *review) decodeList(node *yaml.Node, path string, s *shape, target reflect.Value) {
	items := itemsOf(node, s.split)
	if len(items) == 0 && s.filled {
		r.faultf(path, "has no value")
	}
	if node.Kind == yaml.SequenceNode {
		target.Set(reflect.MakeSlice(target.Type(), 0, len(items)))
	}
	for i, item := range items {
		// Rules find an item by its index among those that were kept.
		r.entries[indexed(path, target.Len())] = entry{item, item}
		shown := path
		if len(items) > 1 || s.item.kind == section {
			shown = indexed(path, i)
		}
		if value := reflect.New(target.Type().Elem()).Elem(); r.decode(item, shown, s.item, value) {
			target.Set(reflect.Append(target, value))
		}
	}
}

func itemsOf(node *yaml.Node, split bool) []*yaml.Node {
	items := []*yaml.Node{node}
	if node.Kind == yaml.SequenceNode {
		items = node.Content
	} else if node.Kind == yaml.ScalarNode && (isNull(node) || node.Value == "") {
		return nil
	}
	var all []*yaml.Node
	for _, item := range items {
		if !split || !strings.Contains(item.Value, ",") {
			all = append(all, item)
			continue
		}
		for _, text := range splitCommas(item.Value) {
			part := *item
			part.Value = text
			all = append(all, &part)
		}
	}
	return all
}

func (r *review) decodeSection(node *yaml.Node, path string, s *shape, target reflect.Value) {
	if target.Kind() == reflect.Pointer {
		if !isNull(node) {
			target.Set(reflect.New(target.Type().Elem()))
		}
		target = target.Elem()
	}
	for _, e := range r.mapping(node, path) {
		if field := s.named(e.key.Value); field != nil {
			r.decode(e.value, join(path, field.name), field, target.Field(field.field))
		} else {
			r.unknownKey(e.key, path, s.keyPaths())
		}
	}
	for _, field := range s.fields {
		if field.required && !r.has(join(path, field.name)) {
			r.faultf(join(path, field.name), "is required")
		}
	}
}

func (r *review) decodeDictionary(node *yaml.Node, path string, s *shape, target reflect.Value) {
	for _, e := range r.mapping(node, path) {
		name := e.key.Value
		if err := forms[s.keys].judge(name); err != nil {
			r.faultAt(e.key, path, "the key %v", err)
			continue
		}
		if target.IsNil() {
			target.Set(reflect.MakeMap(target.Type()))
		}
		if value := reflect.New(target.Type().Elem()).Elem(); r.decode(e.value, join(path, name), s.item, value) {
			target.SetMapIndex(reflect.ValueOf(name), value)
		}
	}
}

// mapping returns node's entries, each key once, and records where they stand.
func (r *review) mapping(node *yaml.Node, path string) []entry {
	if node.Kind != yaml.MappingNode && !isNull(node) {
		r.faultAt(node, cmp.Or(path, "the file"), "must hold lines of key: value")
	}
	first := map[string]*yaml.Node{}
	return slices.DeleteFunc(entriesOf(node), func(e entry) bool {
		switch earlier := first[e.key.Value]; {
		case e.key.Kind != yaml.ScalarNode:
			r.faultAt(node, cmp.Or(path, "the file"), unrendered)
		case earlier != nil:
			r.faultAt(e.key, join(path, e.key.Value), "is already set on line %d", earlier.Line+r.Document.offset.line)
		default:
			first[e.key.Value], r.entries[join(path, e.key.Value)] = e.key, e
			return false
		}
		return true
	})
}

// keyLike is as much of an unknown key as may be quoted: without its space,
// token:SECRET is one key.
var keyLike = regexp.MustCompile(`^[\pL\pN_.+-]*`)

func (r *review) unknownKey(key *yaml.Node, path string, known []string) {
	if r.full() {
		return
	}
	name := fmt.Sprintf("%.48s", keyLike.FindString(key.Value))
	hint := suggestion(name, known)
	switch {
	case strings.ContainsFunc(key.Value, isInvisible):
		hint = "; it holds an invisible character, such as a no-break space"
	case path == "" && (name == "write_files" || name == "runcmd"):
		hint = "; it is cloud-init's, which reads a file only if its very first line is #cloud-config"
	case hint == "" && path == "":
		hint = "; a key that is newer than this rkeboot goes under extra-config"
	case hint == "":
		hint = "; the keys here are " + strings.Join(slices.DeleteFunc(known, func(k string) bool { return strings.Contains(k, ".") }), ", ")
	}
	r.faultAt(key, join(path, name), "unknown key%s", hint)
}

func topLevelNames() []string {
	var names []string
	for _, key := range distro.Keys {
		names = append(names, key.Name)
	}
	return slices.Concat(names, fileShape().keyPaths(), []string{extraConfig.name})
}

func setDefaults(s *shape, target reflect.Value) {
	for _, field := range s.fields {
		if value := target.Field(field.field); field.fallback != "" {
			store(field.fallback, value)
		} else if value.Kind() == reflect.Struct {
			setDefaults(field, value)
		}
	}
}

// store converts a text that its form has accepted, so no conversion fails.
func store(text string, target reflect.Value) {
	switch to := target.Addr().Interface().(type) {
	case *bool:
		*to = text == "true"
	case *int:
		*to, _ = strconv.Atoi(text)
	case *time.Duration:
		*to, _ = time.ParseDuration(text)
	case *distro.Version:
		*to, _ = distro.ParseVersion(text)
	case **distro.Distro:
		*to = distro.Named(text)
	default:
		target.SetString(text)
	}
}

func join(path, key string) string { return strings.TrimPrefix(path+"."+key, ".") }

func indexed(path string, i int) string { return fmt.Sprintf("%s[%d]", path, i) }
