package svc

import (
	"bytes"
	"regexp"
	"strings"

	"github.com/coreos/go-systemd/v22/unit"
	"github.com/kballard/go-shellquote"
)

// UnitDirs are where systemd looks for units and drop-ins, the strongest first.
var UnitDirs = []string{"/etc/systemd/system", "/run/systemd/system", "/usr/local/lib/systemd/system", "/usr/lib/systemd/system"}

// Service is what a unit's files say about how its program is run.
type Service struct {
	Command     []string // ExecStart, with variables not yet expanded
	CommandFile string   // the file that set it
	Environment Environment
	EnvFiles    []string
}

// Read adds a unit file or drop-in to what s holds. name is the unit's,
// without its suffix.
func (s *Service) Read(name, path string, data []byte) error {
	options, err := unit.DeserializeOptions(bytes.NewReader(data))
	if err != nil {
		return err
	}
	specifiers := strings.NewReplacer("%%", "%", "%N", name, "%p", name, "%n", name+".service", "\\\n", " ")
	for _, option := range options {
		if option.Section != "Service" {
			continue
		}
		// An empty value resets a setting.
		switch value := strings.TrimSpace(specifiers.Replace(option.Value)); option.Name {
		case "ExecStart":
			s.Command, s.CommandFile = words(value), path
		case "EnvironmentFile":
			if s.EnvFiles = append(s.EnvFiles, strings.TrimPrefix(value, "-")); value == "" {
				s.EnvFiles = nil
			}
		case "Environment":
			if s.Environment == nil || value == "" {
				s.Environment = Environment{}
			}
			for _, assignment := range words(value) {
				variable, text, _ := strings.Cut(assignment, "=")
				s.Environment[variable] = text
			}
		}
	}
	return nil
}

// words splits a value at spaces outside quotes. A backslash at the very end
// is the line continuation with which K3s's installer closes its command.
func words(value string) []string {
	split, _ := shellquote.Split(strings.TrimSuffix(value, `\`)) // systemd, too, drops a line with an open quote
	return split
}

var (
	wholeVariable = regexp.MustCompile(`^\$\w+$`)
	innerVariable = regexp.MustCompile(`\$\$|\$\{\w+\}`)
)

// Args is the command as the program will get it.
func (s *Service) Args(env Environment) []string {
	expand := func(reference string) string {
		if reference == "$$" {
			return "$"
		}
		return env[strings.Trim(reference, "${}")]
	}
	var args []string
	for _, word := range s.Command {
		if wholeVariable.MatchString(word) {
			args = append(args, words(env[word[1:]])...)
		} else {
			args = append(args, innerVariable.ReplaceAllStringFunc(word, expand))
		}
	}
	return args
}

// WithCommand returns a unit file with another ExecStart.
func WithCommand(data []byte, args []string) ([]byte, error) {
	options, err := unit.DeserializeOptions(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	for _, option := range options {
		if option.Name == "ExecStart" && option.Value != "" {
			option.Value = Command(args...)
		}
	}
	var rewritten bytes.Buffer
	_, err = rewritten.ReadFrom(unit.Serialize(options))
	return rewritten.Bytes(), err
}

var plainWord = regexp.MustCompile(`^[\w/.,:=+@-]+$`)

// Quote makes text one word of a unit's setting.
func Quote(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "%", "%%", "\n", `\n`, "\r", `\r`).Replace(text) + `"`
}

// Command spells a command line for ExecStart, where $ is special too.
func Command(args ...string) string {
	quoted := make([]string, len(args))
	for i, arg := range args {
		quoted[i] = Quote(strings.ReplaceAll(arg, "$", "$$"))
	}
	return strings.Join(quoted, " ")
}
