package svc

import (
	"maps"
	"regexp"
	"slices"
	"strings"
)

// Environment is a set of variables.
type Environment map[string]string

// assignment is one variable of an environment file: quoted, and then perhaps
// over several lines, or bare up to the end of its line.
var assignment = regexp.MustCompile(`(?m)^[ \t]*(\w+)[ \t]*=[ \t]*(?:'([^']*)'|"((?s:[^"\\]|\\.)*)"|((?s:[^\\\n]|\\.)*))[ \t\r]*$\n?`)

var (
	quotedEscape = regexp.MustCompile("\\\\(?:\n|([\"\\\\`$]))")
	bareEscape   = regexp.MustCompile(`\\(?:\n|(.))`)
)

// ParseEnvironment reads a file as systemd's EnvironmentFile does.
func ParseEnvironment(data []byte) Environment {
	env := Environment{}
	for _, match := range assignment.FindAllStringSubmatch(string(data), -1) {
		single, double, bare := match[2], match[3], strings.TrimSpace(match[4])
		env[match[1]] = single + quotedEscape.ReplaceAllString(double, "$1") + bareEscape.ReplaceAllString(bare, "$1")
	}
	return env
}

// EditEnvironment returns an environment file without the variables in drop
// and with those in set. Every other line stays as it is.
func EditEnvironment(data []byte, drop []string, set Environment) []byte {
	text := assignment.ReplaceAllStringFunc(string(data), func(line string) string {
		name := assignment.FindStringSubmatch(line)[1]
		if _, replaced := set[name]; replaced || slices.Contains(drop, name) {
			return ""
		}
		return line
	})
	if text != "" && !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "`", "\\`", "$", `\$`)
	for _, name := range slices.Sorted(maps.Keys(set)) {
		text += name + `="` + escape.Replace(set[name]) + "\"\n"
	}
	return []byte(text)
}
