package artifact

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// A line as sha256sum writes it, or with --tag, as BSD and macOS do.
var sumForms = []*regexp.Regexp{
	regexp.MustCompile(`^(?<digest>[[:xdigit:]]{64})\s+\*?(?<name>\S.*)$`),
	regexp.MustCompile(`^SHA2?-?256 ?\((?<name>.+)\) ?= (?<digest>[[:xdigit:]]{64})$`),
}

var errWebPage = errors.New("it is a web page, such as a login or error page")

func isWebPage(data []byte) bool { return strings.HasPrefix(http.DetectContentType(data), "text/html") }

// parseSums returns each file's digest by its name without any directory.
func parseSums(data []byte) (map[string]string, error) {
	if isWebPage(data) {
		return nil, errWebPage
	}
	text, _, err := transform.String(unicode.BOMOverride(transform.Nop), string(data))
	if err != nil {
		return nil, err
	}
	sums := map[string]string{}
	for i, line := range strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), "\n") {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		name, digest := parseSum(line)
		if name == "" {
			return nil, fmt.Errorf("line %d is not a SHA-256 digest followed by a file name", i+1)
		}
		if earlier, ok := sums[name]; ok && earlier != digest {
			return nil, fmt.Errorf("line %d gives %s a second, different digest", i+1, name)
		}
		sums[name] = digest
	}
	if len(sums) == 0 {
		return nil, errors.New("it lists no file")
	}
	return sums, nil
}

func parseSum(line string) (name, digest string) {
	for _, form := range sumForms {
		if match := form.FindStringSubmatch(line); match != nil {
			name = match[form.SubexpIndex("name")]
			return name[strings.LastIndexAny(name, `/\`)+1:], strings.ToLower(match[form.SubexpIndex("digest")])
		}
	}
	return "", ""
}
