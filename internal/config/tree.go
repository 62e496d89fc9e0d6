package config

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"sort"
	"strings"

	"gopkg.in/yaml.v3"
)

// placedError is a fault at one place in a YAML text.
type placedError struct {
	position
	message string
}

func (e *placedError) Error() string { return e.message }

func errorAt(node *yaml.Node, format string, args ...any) *placedError {
	return &placedError{position{node.Line, node.Column}, fmt.Sprintf(format, args...)}
}

// entry is a key with its value. A list's item is its own key.
type entry struct{ key, value *yaml.Node }

// entriesOf returns the entries of a mapping, and none for any other node.
func entriesOf(node *yaml.Node) []entry {
	if node == nil || node.Kind != yaml.MappingNode {
		return nil
	}
	entries := make([]entry, 0, len(node.Content)/2)
	for i := 0; i+1 < len(node.Content); i += 2 {
		entries = append(entries, entry{node.Content[i], node.Content[i+1]})
	}
	return entries
}

// lookup follows keys down through mappings. Its value is nil where they end.
func lookup(node *yaml.Node, keys ...string) (found entry) {
	for _, key := range keys {
		found = entry{}
		for _, e := range entriesOf(node) {
			if e.key.Value == key {
				found = e
			}
		}
		node = found.value
	}
	return found
}

// text is the entry's value if that is a scalar.
func (e entry) text() string {
	if e.value == nil || isNull(e.value) {
		return ""
	}
	return e.value.Value
}

// within translates a place in the entry's text to a place in the text around it.
func (e entry) within(inner position) position {
	if e.value.Style != yaml.LiteralStyle {
		return position{e.value.Line, e.value.Column}
	}
	return position{e.value.Line + inner.line, e.key.Column + 1 + inner.column}
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null" }

// parseAll returns the documents of a YAML text that are not empty.
func parseAll(text string) ([]*yaml.Node, *placedError) {
	roots, err := decodeAll(text)
	if err != nil {
		return nil, syntaxError(text, err)
	}
	return roots, nil
}

func decodeAll(text string) ([]*yaml.Node, error) {
	var roots []*yaml.Node
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return nil, err
		}
		if root := document.Content[0]; !isNull(root) {
			roots = append(roots, root)
		}
	}
}

var lineNumber = regexp.MustCompile(`^line \d+: `)

// syntaxHints name the usual causes of a syntax error, by the look of its line.
var syntaxHints = []struct {
	line *regexp.Regexp
	hint string
}{
	{regexp.MustCompile(`^ *\t`), "indent with spaces, not tabs"},
	{regexp.MustCompile(`\{\{|\{%|%\{|\$\{`), "is a template left unrendered?"},
	{regexp.MustCompile("^```"), "remove the Markdown fence"},
	{regexp.MustCompile(`\x00`), "save the file as UTF-8 text"},
	{regexp.MustCompile(`\x{a0}`), "the line holds a no-break space; type a plain one"},
	{regexp.MustCompile(`^\s*[\w.-]+(:\S|\s*=)`), "write key: value, with a colon and a space"},
	{regexp.MustCompile("(: |- )[*@%`!&]|: .*:( |$)"), "put the value in quotes"},
}

// syntaxError places and explains err. The library names the line where the
// enclosing block began, or none; the fault is on the line that first brings
// the same error about.
func syntaxError(text string, err error) *placedError {
	lines := strings.SplitAfter(text, "\n")
	at := sort.Search(len(lines)-1, func(i int) bool {
		_, early := decodeAll(strings.Join(lines[:i+1], ""))
		return early != nil && early.Error() == err.Error()
	})
	line := strings.TrimSuffix(lines[at], "\n")
	message := "not valid YAML: " + lineNumber.ReplaceAllString(unquoted(err).Error(), "")
	if hint := cmp.Or(hintFor(line), hintFor(lines[max(at-1, 0)])); hint != "" { // a plain value runs on into the next line
		message += "; " + hint
	}
	return &placedError{position{at + 1, len(line) - len(strings.TrimLeft(line, " ")) + 1}, message}
}

func hintFor(line string) string {
	for _, known := range syntaxHints {
		if known.line.MatchString(line) {
			return known.hint
		}
	}
	return ""
}

// parseOne returns a text's only document as a plain tree: no alias, no merge
// key, no comment, and within the limits.
func parseOne(text string) (*yaml.Node, *placedError) {
	marks := 0
	for _, mark := range []string{"\n", ",", "[", "{", "- "} {
		marks += strings.Count(text, mark)
	}
	if marks > maxMarks {
		return nil, &placedError{position{1, 1}, fmt.Sprintf("the file has more than %d lines, commas and brackets", maxMarks)}
	}
	roots, err := parseAll(text)
	switch {
	case err != nil:
		return nil, err
	case len(roots) == 0:
		return nil, &placedError{position{1, 1}, "the file is empty"}
	case len(roots) > 1:
		return nil, errorAt(roots[1], "a second YAML document begins here; remove the --- before it")
	}
	return new(expander).expand(roots[0], 0)
}

// expander copies a tree and counts what aliases multiply.
type expander struct{ values, bytes int }

func (x *expander) expand(node *yaml.Node, depth int) (*yaml.Node, *placedError) {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	x.values++
	x.bytes += len(node.Value)
	switch {
	case depth > maxNesting:
		return nil, errorAt(node, "nested more than %d levels deep", maxNesting)
	case x.values > maxValues || x.bytes > maxExpansion:
		return nil, errorAt(node, "with its aliases expanded, the file passes the limit of %d values or %d MiB", maxValues, maxExpansion>>20)
	}
	plain := &yaml.Node{Kind: node.Kind, Style: node.Style, Tag: node.Tag, Value: node.Value, Line: node.Line, Column: node.Column}
	if node.Style == yaml.FoldedStyle || strings.IndexAny(node.Value, " \t\n") == 0 {
		plain.Style = yaml.DoubleQuotedStyle // the encoder does not write these blocks back faithfully
	}
	if isNull(node) {
		plain.Value = "null" // inside braces, the encoder would make a text of an empty one
	}
	for _, child := range node.Content {
		child, err := x.expand(child, depth+1)
		if err != nil {
			return nil, err
		}
		plain.Content = append(plain.Content, child)
	}
	if plain.Kind == yaml.MappingNode {
		return plain, merge(plain)
	}
	return plain, nil
}

// merge replaces a mapping's << keys by the entries that it does not have yet.
func merge(mapping *yaml.Node) *placedError {
	var own, sources []*yaml.Node
	has := map[string]bool{}
	for _, e := range entriesOf(mapping) {
		switch {
		case e.key.Tag != "!!merge":
			own, has[e.key.Value] = append(own, e.key, e.value), true
		case e.value.Kind == yaml.SequenceNode:
			sources = append(sources, e.value.Content...)
		default:
			sources = append(sources, e.value)
		}
	}
	for _, source := range sources {
		if source.Kind != yaml.MappingNode {
			return errorAt(source, "<< merges mappings only")
		}
		for _, e := range entriesOf(source) {
			if !has[e.key.Value] {
				own, has[e.key.Value] = append(own, e.key, e.value), true
			}
		}
	}
	mapping.Content = own
	return nil
}
