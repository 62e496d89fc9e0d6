package config

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"gopkg.in/yaml.v3"
)

const (
	unrendered = "holds a template variable that was not rendered"
	// missingJinja is what cloud-init renders an unknown variable as.
	missingJinja = "CI_MISSING_JINJA_VAR"
)

var (
	// placeholder is what Jinja, Go, Terraform and shell templates leave behind.
	placeholder = regexp.MustCompile(`\{\{.*\}\}|\$\{[\w .:\[\]-]+\}|<no value>|^\$([A-Z]{2,}|[A-Z][A-Z\d]*(_[A-Z\d]+)+)$|^<[\w -]+>$`)
	curlyQuoted = regexp.MustCompile(`^[“”„‘’].*[“”‘’]$`)
)

func isInvisible(c rune) bool { return c != ' ' && !unicode.IsPrint(c) || c == unicode.ReplacementChar }

// scalar returns one value in its source spelling, tidied and judged by its form.
func (r *review) scalar(node *yaml.Node, path string, s *shape) (string, bool) {
	text, err := readScalar(node, s)
	if err != nil {
		r.faultAt(node, path, "%v", err)
	}
	return text, err == nil
}

func readScalar(node *yaml.Node, s *shape) (string, error) {
	form := forms[s.form]
	if err := mustBeScalar(node, form); err != nil {
		return "", err
	}
	text := entry{value: node}.text()
	if strings.Contains(text, missingJinja) {
		return "", errors.New(unrendered)
	}
	if s.form == content {
		return text, nil
	}
	text = strings.TrimSpace(text)
	switch {
	case text == "" && form.optional && len(s.choices) == 0 && !s.secret:
		return "", nil
	case text == "":
		return "", errors.New("has no value; did a template render nothing? If none is meant, remove the key")
	case placeholder.MatchString(text):
		return "", errors.New(unrendered)
	case strings.ContainsFunc(text, isInvisible):
		return "", fmt.Errorf("holds a line break or an invisible character (%U)", []rune(text[strings.IndexFunc(text, isInvisible):])[0])
	case curlyQuoted.MatchString(text):
		return "", errors.New(`is in curly quotes; type plain ones (")`)
	}
	if form.tidy != nil {
		text = form.tidy(text)
	}
	err := form.judge(text)
	if choices := s.choiceValues(); len(choices) > 0 {
		if !slices.Contains(choices, strings.ToLower(text)) {
			err = errors.New(oneOf(text, choices))
		} else {
			text = strings.ToLower(text)
		}
	}
	if err != nil && !s.secret && !form.private && quotable.MatchString(text) {
		err = fmt.Errorf("%q %w", text, err)
	}
	return text, err
}

// quotable leaves out a value into which a badly indented line may have carried a secret.
var quotable = regexp.MustCompile(`^[^\s@]{1,80}$`)

func mustBeScalar(node *yaml.Node, form form) error {
	switch {
	case node.Kind == yaml.MappingNode && len(node.Content) > 0 && node.Content[0].Kind == yaml.MappingNode: // {{ name }}
		return errors.New(unrendered)
	case node.Kind == yaml.MappingNode:
		return fmt.Errorf("must be %s, not key: value", form.wanted)
	case node.Kind == yaml.SequenceNode:
		return fmt.Errorf("must be %s, not a list", form.wanted)
	case node.Style&yaml.TaggedStyle != 0 && !slices.Contains([]string{"!!str", "!!int", "!!bool"}, node.Tag):
		return errors.New("starts with !, which YAML reads as a tag; put the value in quotes")
	}
	return nil
}
