package report

import (
	"cmp"
	"encoding/base64"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"
)

// Mask stands where a secret was.
const Mask = "[redacted]"

// Secret is a string that formats as [Mask]. Convert it to a string to use it.
type Secret string

func (Secret) String() string { return Mask }

// GoString hides the secret from %#v too.
func (Secret) GoString() string { return Mask }

// shortSecret is the length below which a secret is masked only as a whole
// word: a lab token such as "a" would otherwise shred every message.
const shortSecret = 6

var (
	// These two shapes are secret even if nobody told the redactor about them.
	tokenPassword = regexp.MustCompile(`(K10[0-9a-fA-F]*::(?:[^\s:]+:)?)([^\s"']+)`)
	urlPassword   = regexp.MustCompile(`(://[^\s:/@]*:)([^\s/]+)(@)`)
	word          = regexp.MustCompile(`[\pL\pN]+`)
)

// Redactor removes secrets from text. The zero value is ready for concurrent use.
type Redactor struct {
	mu       sync.Mutex
	forms    map[string]bool
	replacer *strings.Replacer
}

// Learn adds secrets, with the password inside each that is a token or a URL.
func (r *Redactor) Learn(secrets ...Secret) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.forms == nil {
		r.forms = map[string]bool{}
	}
	for _, secret := range secrets {
		for _, part := range secretParts(strings.TrimSpace(string(secret))) {
			for _, form := range spellings(part) {
				r.forms[form] = true
			}
		}
	}
	delete(r.forms, "")
	r.replacer = nil
}

// Redact masks every secret in text, and drops control characters so that a
// log line cannot drive the reader's terminal.
func (r *Redactor) Redact(text string) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.replacer == nil {
		r.replacer = maskAll(r.forms)
	}
	text = strings.Map(dropControl, r.replacer.Replace(text))
	text = word.ReplaceAllStringFunc(text, func(w string) string {
		if r.forms[w] {
			return Mask
		}
		return w
	})
	text = tokenPassword.ReplaceAllString(text, "${1}"+Mask)
	return urlPassword.ReplaceAllString(text, "${1}"+Mask+"${3}")
}

func maskAll(forms map[string]bool) *strings.Replacer {
	longestFirst := func(a, b string) int { return cmp.Compare(len(b), len(a)) }
	pairs := []string{Mask, Mask}
	for _, form := range slices.SortedFunc(maps.Keys(forms), longestFirst) {
		if len(form) >= shortSecret || word.FindString(form) != form {
			pairs = append(pairs, form, Mask)
		}
	}
	return strings.NewReplacer(pairs...)
}

func secretParts(secret string) []string {
	parts := []string{secret}
	for _, shape := range []*regexp.Regexp{tokenPassword, urlPassword} {
		if match := shape.FindStringSubmatch(secret); match != nil {
			unescaped, _ := url.PathUnescape(match[2])
			parts = append(parts, match[2], unescaped)
		}
	}
	return parts
}

// spellings lists the ways in which programs print a secret.
func spellings(secret string) []string {
	quoted := strconv.Quote(secret)
	forms := []string{secret, quoted[1 : len(quoted)-1], url.QueryEscape(secret), url.PathEscape(secret), url.User(secret).String()}
	for _, encoding := range []*base64.Encoding{base64.RawStdEncoding, base64.RawURLEncoding} {
		forms = append(forms, encoding.EncodeToString([]byte(secret)))
		// Inside a longer value, such as user:password, a secret starts at one
		// of three offsets; only the characters that it alone decides are known.
		for offset := range 3 {
			encoded := encoding.EncodeToString(append(make([]byte, offset), secret...))
			from, to := (offset*8+5)/6, (offset+len(secret))*8/6
			if to-from >= shortSecret {
				forms = append(forms, encoded[from:to])
			}
		}
	}
	return forms
}

func dropControl(c rune) rune {
	if unicode.IsControl(c) && c != '\n' && c != '\t' {
		return -1
	}
	return c
}
