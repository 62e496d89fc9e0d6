package config

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/rkeboot/rkeboot/internal/report"
)

var (
	// shebang begins a file that cloud-init runs through rkeboot.
	shebang = regexp.MustCompile(`\A\s*#!\s*(\S*/env\s+(-S\s*)?|\S*/)rkeboot[\w.-]*(\s|$)`)
	// configFlag finds the file that a command gives to rkeboot.
	configFlag = regexp.MustCompile(`rkeboot\s(?:[^\n;|&]*\s)?(?:--config[= ]|-c )\s*["']?(/[^\s"';|&]+)`)
	// topLevelKey finds keys also in a text that is not valid YAML, and in JSON.
	topLevelKey = regexp.MustCompile(`(?m)^(?:\{\s*)?["']?([\w-]+)["']?\s*:`)
	rkebootKey  = regexp.MustCompile(`(?m)^rkeboot:`)
	// telltales are keys of which every file that can boot a node has one.
	telltales = []string{"server", "role", "distribution", "rancher"}
)

// errNoDocument means that user-data is sound but not meant for rkeboot.
var errNoDocument = errors.New("it holds no rkeboot file")

// extract returns the one rkeboot file among the parts.
func extract(origin string, parts []part) (Document, error) {
	var found []Document
	for _, p := range parts {
		documents, err := p.documents(origin)
		if err != nil {
			return Document{}, err
		}
		found = append(found, documents...)
	}
	if len(found) == 0 {
		return Document{}, errNoDocument
	}
	if slices.ContainsFunc(found, func(d Document) bool { return d.Text != found[0].Text }) {
		return Document{}, report.Failf(report.Invalid, "%s holds more than one rkeboot file", origin).Fixf("keep one")
	}
	return found[0], nil
}

func (p part) documents(origin string) ([]Document, error) {
	switch body := strings.TrimPrefix(p.text, jinjaLine.FindString(p.text)); {
	case shebang.MatchString(body):
	case p.cloudConfig:
		return inCloudConfig(Document{Origin: origin, Text: p.text})
	case strings.HasPrefix(strings.TrimSpace(body), "#!"), !looksLikeOurs(body):
		return nil, nil
	}
	return []Document{{Origin: origin, Text: p.text}}, nil
}

// looksLikeOurs tells a plain rkeboot file, even a faulty one, from another
// program's YAML: it has a telltale key, and most of its keys are known.
func looksLikeOurs(text string) bool {
	var keys []string
	if root, err := parseOne(text); err == nil {
		for _, e := range entriesOf(root) {
			keys = append(keys, e.key.Value)
		}
	} else {
		for _, match := range topLevelKey.FindAllStringSubmatch(text, -1) {
			keys = append(keys, match[1])
		}
	}
	names, known, telling := topLevelNames(), 0, false
	for _, key := range keys {
		if slices.Contains(names, key) {
			known++
		}
		telling = telling || slices.Contains(telltales, key)
	}
	return telling && 2*known >= len(keys)
}

// inCloudConfig returns the files under an rkeboot key, and those that
// write_files puts where rkeboot will look.
func inCloudConfig(outer Document) ([]Document, error) {
	if !strings.Contains(outer.Text, "rkeboot") {
		return nil, nil // whatever is wrong with it is not rkeboot's concern
	}
	root, problem := parseOne(outer.Text)
	if problem != nil {
		return nil, outer.failure(problem)
	}
	var found []Document
	if value := lookup(root, "rkeboot").value; value != nil {
		found = append(found, Document{Origin: outer.Origin, Text: plainText(Encode(value)), tree: value})
	}
	path := DefaultPath
	for _, command := range items(lookup(root, "runcmd").value) {
		words := []string{command.Value}
		for _, word := range command.Content {
			words = append(words, word.Value)
		}
		if match := configFlag.FindStringSubmatch(strings.Join(words, " ")); match != nil {
			path = match[1]
		}
	}
	written, err := writtenFile(outer, root, path)
	return append(found, written...), err
}

// writtenFile returns what write_files leaves at path, if anything.
func writtenFile(outer Document, root *yaml.Node, path string) ([]Document, error) {
	var file []Document
	for _, item := range items(lookup(root, "write_files").value) {
		content := lookup(item, "content")
		if lookup(item, "path").text() != path || content.value == nil {
			continue
		}
		if content.value.Kind != yaml.ScalarNode {
			return nil, outer.failure(errorAt(content.key, "content must be text: begin it with |"))
		}
		parts, err := unpack([]byte(content.text())) // any encoding tells itself
		if err != nil || len(parts) != 1 {
			return nil, outer.failure(errorAt(content.key, "content is not what its encoding says, or passes a limit"))
		}
		document := Document{Origin: outer.Origin, Text: parts[0].text, inside: " (" + path + ")"}
		if len(file) > 0 && tidyBool(lookup(item, "append").text()) == "true" {
			document.Text = file[0].Text + document.Text
		} else if content.value.Style == yaml.LiteralStyle && lookup(item, "encoding").value == nil {
			document.inside, document.offset = "", content.within(position{})
		}
		file = []Document{document}
	}
	return file, nil
}

func items(node *yaml.Node) []*yaml.Node {
	if node == nil || node.Kind != yaml.SequenceNode {
		return nil
	}
	return node.Content
}
