package config

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/report"
)

// Settings is upstream's configuration by its meaning: each value of a key
// becomes one --key=value. A key that ends in + adds to what it is laid over.
type Settings map[string][]string

// Has reports whether key is set, even to nothing.
func (s Settings) Has(key string) bool {
	_, set := s[key]
	_, appended := s[key+"+"]
	return set || appended
}

// String returns the key's last value, which is the one that upstream uses.
func (s Settings) String(key string) string {
	values := slices.Concat(s[key], s[key+"+"])
	if len(values) == 0 {
		return ""
	}
	return values[len(values)-1]
}

// List returns all the key's values, split at commas where upstream splits them.
func (s Settings) List(key string) []string {
	values := slices.Concat(s[key], s[key+"+"])
	if known, _ := distro.KeyNamed(key); known.Is(distro.Splits) {
		return splitCommas(strings.Join(values, ","))
	}
	return values
}

func splitCommas(text string) []string {
	var items []string
	for item := range strings.SplitSeq(text, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

// Bool reports whether key is set to true.
func (s Settings) Bool(key string) bool {
	value, _ := strconv.ParseBool(s.String(key))
	return value
}

// Overlay returns s with next laid over it, as upstream lays one file over
// another: a key replaces, lists too, and key+ appends.
func (s Settings) Overlay(next Settings) Settings {
	result := Settings{}
	for _, layer := range []Settings{s, next} {
		for _, key := range slices.Sorted(maps.Keys(layer)) { // key sorts before key+
			if name, appends := strings.CutSuffix(key, "+"); appends {
				result[name] = slices.Concat(result[name], layer[key])
			} else {
				result[name] = layer[key]
			}
		}
	}
	return result
}

// WithDefaults returns s with upstream's defaults for the keys that get compared.
func (s Settings) WithDefaults(d *distro.Distro) Settings {
	result := s.Overlay(nil)
	for _, key := range distro.Keys {
		if value := key.Default(d); value != "" && key.Scope.Has(d, "") && s.String(key.Name) == "" {
			result[key.Name] = []string{value}
		}
	}
	if s.String("cluster-dns") == "" {
		result["cluster-dns"] = nil
		for _, services := range prefixes(result.List("service-cidr")) {
			result["cluster-dns"] = append(result["cluster-dns"], clusterDNS(services).String())
		}
	}
	return result
}

// clusterDNS is the address that upstream gives CoreDNS in a service range.
func clusterDNS(services netip.Prefix) netip.Addr {
	address := services.Masked().Addr()
	for range 10 {
		address = address.Next()
	}
	return address
}

// prefixes returns those of texts that are address ranges.
func prefixes(texts []string) []netip.Prefix {
	var all []netip.Prefix
	for _, text := range texts {
		if prefix, err := netip.ParsePrefix(text); err == nil {
			all = append(all, prefix)
		}
	}
	return all
}

// Same reports whether key means the same in a and b, however it is spelt.
func Same(key string, a, b Settings) bool { return slices.Equal(a.meaning(key), b.meaning(key)) }

func (s Settings) meaning(name string) []string {
	key, known := distro.KeyNamed(name)
	values := s.List(name)
	if known && !key.IsList() {
		values = []string{s.String(name)}
	}
	for i, value := range values {
		values[i] = canonical(key.Form, value)
	}
	return values
}

func canonical(form distro.Form, value string) string {
	switch form {
	case distro.Bool:
		if on, err := strconv.ParseBool(cmp.Or(value, "false")); err == nil {
			return strconv.FormatBool(on)
		}
	case distro.Path:
		return path.Clean(value)
	case distro.DNSName:
		return strings.ToLower(value)
	case distro.JoinURL:
		return strings.TrimSuffix(value, "/")
	case distro.FileMode:
		return strings.TrimLeft(value, "0")
	case distro.CIDR:
		if prefix, err := netip.ParsePrefix(value); err == nil {
			return prefix.Masked().String()
		}
	}
	return value
}

// YAML returns s as a config.yaml. All but booleans and numbers are quoted,
// since upstream reads YAML 1.1, where a bare 0644 is 420 and no is false.
func (s Settings) YAML() []byte {
	root := &yaml.Node{Kind: yaml.MappingNode}
	for _, name := range slices.Sorted(maps.Keys(s)) {
		key, _ := distro.KeyNamed(strings.TrimSuffix(name, "+"))
		value := &yaml.Node{Kind: yaml.SequenceNode}
		for _, text := range s[name] {
			value.Content = append(value.Content, settingNode(key.Form, text))
		}
		if len(value.Content) == 1 && !key.IsList() {
			value = value.Content[0]
		}
		root.Content = append(root.Content, textNode(name), value)
	}
	return Encode(root)
}

var bareValue = regexp.MustCompile(`^(true|false|0|[1-9]\d{0,8})$`)

func settingNode(form distro.Form, text string) *yaml.Node {
	if (form == distro.Bool || form == distro.Number || form == distro.Port) && bareValue.MatchString(text) {
		return &yaml.Node{Kind: yaml.ScalarNode, Value: text}
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Value: text, Style: yaml.DoubleQuotedStyle}
}

// textNode is a string, quoted only if a reader could take it for something else.
func textNode(text string) *yaml.Node {
	var node yaml.Node
	_ = node.Encode(text) // a string always encodes
	return &node
}

// Encode writes one of rkeboot's own types or trees as YAML. They always encode.
func Encode(value any) []byte {
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	if err := encoder.Encode(value); err != nil {
		panic(fmt.Sprintf("encoding %T: %v", value, err))
	}
	return []byte(text.String())
}

// Shown returns s without the values that a diff may not show: those of secret
// keys, of keys that may hold a secret, and of keys that rkeboot does not know.
func (s Settings) Shown() Settings {
	shown := maps.Clone(s)
	for name, values := range s {
		key, known := distro.KeyNamed(strings.TrimSuffix(name, "+"))
		if known && !key.Is(distro.Secret|distro.Private) {
			continue
		}
		shown[name] = make([]string, len(values))
		for i, value := range values {
			shown[name][i] = report.Mask
			if variable, _, ok := strings.Cut(value, "="); ok && key.Form == distro.Variable {
				shown[name][i] = variable + "=" + report.Mask
			}
		}
	}
	return shown
}

var (
	secretName = regexp.MustCompile(`(?i)(token|secret|password|passwd|[-_]key)$`)
	// A datastore's or a VPN's secret is one field of a longer value, and logs quote it alone.
	secretField = regexp.MustCompile(`(?i)(?:password|joinKey)=([^&,\s]+)`)
)

// Secrets returns the values that no output may hold.
func (s Settings) Secrets() []report.Secret {
	var secrets []report.Secret
	for name, values := range s {
		name = strings.TrimSuffix(name, "+")
		key, known := distro.KeyNamed(name)
		for _, value := range values {
			secrets = append(secrets, urlSecrets(value)...)
			variable, assigned, _ := strings.Cut(value, "=")
			switch {
			case key.Is(distro.Secret), !known && secretName.MatchString(name):
				secrets = append(secrets, report.Secret(value))
				for _, field := range secretField.FindAllStringSubmatch(value, -1) {
					secrets = append(secrets, report.Secret(field[1]))
				}
			case (key.Form == distro.Variable || key.Form == distro.Argument) && secretName.MatchString(variable):
				secrets = append(secrets, report.Secret(assigned))
			}
		}
	}
	return secrets
}
