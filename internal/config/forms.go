package config

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/netip"
	"path"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/report"
)

// form is the rule for one kind of value.
type form struct {
	wanted   string              // completes "must be"
	tidy     func(string) string // maps other spellings of a value to one
	valid    func(string) bool
	explain  func(string) error // in place of valid, where there is more to say than wanted
	optional bool               // the value may be empty
	private  bool               // it may hold a credential, so errors do not quote it
}

func (f form) judge(text string) error {
	switch {
	case f.explain != nil:
		return f.explain(text)
	case f.valid != nil && !f.valid(text):
		return errors.New("must be " + f.wanted)
	}
	return nil
}

// The forms that code refers to. Struct tags name the others.
const (
	content  distro.Form = "content" // kept byte for byte
	count    distro.Form = "count"
	flagName distro.Form = "flag name"
)

var forms = map[distro.Form]form{
	distro.Text:      {wanted: "one value", optional: true},
	distro.Bool:      {wanted: "true or false", tidy: tidyBool, valid: matches(`true|false`)},
	distro.Number:    {wanted: "a whole number", valid: matches(`0|[1-9]\d{0,8}`)},
	distro.Port:      {wanted: "a port, from 0 to 65535", valid: isPort},
	distro.PortRange: {wanted: "a range of ports such as 30000-32767", valid: parses(utilnet.ParsePortRange)},
	distro.Duration:  {wanted: "a duration such as 90s or 10m", valid: parses(time.ParseDuration)},
	distro.FileMode:  {wanted: "an octal mode such as 0640", tidy: strings.NewReplacer("0o", "0").Replace, valid: matches(`0?[0-7]{3}`)},
	distro.Path:      {wanted: "an absolute path", valid: path.IsAbs},
	distro.IP:        {wanted: "an IP address", valid: parses(netip.ParseAddr)},
	distro.CIDR:      {wanted: "an address range such as 10.42.0.0/16", valid: parses(netip.ParsePrefix)},
	distro.DNSName:   {wanted: "a DNS name", explain: checkDNSName},
	distro.Host:      {wanted: "a name or an address, with no scheme or port", valid: func(s string) bool { return isHost(strings.TrimPrefix(s, "*.")) }},
	distro.Registry:  {wanted: "a registry's host[:port], with no scheme", optional: true, valid: isRegistry},
	distro.JoinURL:   {wanted: "a URL such as https://10.0.0.1:9345", private: true, explain: checkJoinURL},
	distro.JoinToken: {wanted: "a token", explain: checkToken},
	distro.Label:     {wanted: "written as name=value", explain: checkLabel},
	distro.Taint:     {wanted: "written as name=value:Effect", explain: checkTaint},
	distro.Argument:  {wanted: "written as flag=value", private: true, valid: matches(`-{0,2}[A-Za-z][\w.-]*\+?(=.*)?`)},
	distro.Variable:  {wanted: "written as NAME=value", valid: matches(`[\w.-]+=.*`)},
	distro.Mount:     {wanted: "written as /host/path:/pod/path[:ro|rw]", valid: matches(`/[^:]*:/[^:]*(:(?i:ro|rw)|:\w*:\w*)?`)},
	distro.Resource:  {wanted: "written as component-setting=amount", explain: checkResource},
	distro.Image:     {wanted: "an image reference", valid: parses(func(s string) (name.Reference, error) { return name.ParseReference(s) })},

	content:              {wanted: "text: begin it with | and indent it"},
	count:                {wanted: "a whole number, at least 1", valid: matches(`[1-9]\d{0,8}`)},
	flagName:             {wanted: "a flag's name, such as node-label", valid: matches(`[a-z][\w.-]*`)},
	"word":               {wanted: "one word", valid: matches(`\S+`)},
	"release":            {wanted: "a release such as v1.34.3+rke2r1 or v1.34.3+k3s1 (for the newest of a minor, use channel)", valid: parses(distro.ParseVersion)},
	"channel":            {wanted: "a channel such as stable, latest or v1.35 (for one release, use version)", tidy: tidyChannel, valid: matches(`[a-z][a-z-]*|v\d+\.\d+(-[a-z]+)?`)},
	"timeout":            {wanted: "a duration above zero, such as 90s or 10m", valid: isTimeout},
	"sha256":             {wanted: "a SHA-256 digest: 64 hex digits", tidy: tidyDigest, valid: matches(`[0-9a-f]{64}`)},
	"prefix":             {wanted: "an absolute path of letters, digits and ._-", tidy: path.Clean, valid: matches(`(/[\w.-]+)+`)},
	"image set":          {wanted: "auto, none, or the name of an image set", valid: matches(`[a-z][a-z0-9-]*`)},
	"URL":                {wanted: "a URL", private: true, explain: urlWith("https", "http")},
	"https URL":          {wanted: "an https URL", private: true, explain: urlWith("https")},
	"proxy URL":          {wanted: "a URL such as http://proxy:3128", optional: true, private: true, tidy: withScheme("http"), explain: urlWith("http", "https", "socks5")},
	"path or URL":        {wanted: "a path or a URL", private: true, explain: checkPathOrURL},
	"endpoint":           {wanted: "a URL", private: true, explain: func(s string) error { return urlWith("https", "http")(withScheme("https")(s)) }},
	"registry host":      {wanted: `a registry's host[:port] or "*", with no scheme or path`, valid: func(s string) bool { return s == "*" || isAuthority(s) }},
	"regular expression": {wanted: "a regular expression", valid: parses(regexp.Compile)},
	"base64 login":       {wanted: "user:password in base64", valid: isLogin},
	"manifest name":      {explain: checkManifestName},
	"file path":          {wanted: "the absolute path of a file, with no .. or //", valid: isFilePath},
}

// matches compiles its pattern only when it is used: most runs use few forms.
func matches(pattern string) func(string) bool {
	whole := sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(?:` + pattern + `)$`) })
	return func(text string) bool { return whole().MatchString(text) }
}

func parses[T any](parse func(string) (T, error)) func(string) bool {
	return func(text string) bool {
		_, err := parse(text)
		return err == nil
	}
}

// tidyBool takes YAML 1.1's words and Go's, as upstream does.
func tidyBool(text string) string {
	switch strings.ToLower(text) {
	case "true", "yes", "y", "on", "1":
		return "true"
	case "false", "no", "n", "off", "0":
		return "false"
	}
	return text
}

var isBareMinor = matches(`\d+\.\d+`)

func tidyChannel(text string) string {
	if isBareMinor(text) {
		return "v" + text
	}
	return strings.ToLower(text)
}

func tidyDigest(text string) string { return strings.TrimPrefix(strings.ToLower(text), "sha256:") }

func isPort(text string) bool {
	port, err := strconv.ParseUint(text, 10, 16)
	return err == nil && strconv.FormatUint(port, 10) == text
}

func isTimeout(text string) bool {
	timeout, err := time.ParseDuration(text)
	return err == nil && timeout > 0
}

func isLogin(text string) bool {
	login, err := base64.StdEncoding.DecodeString(text)
	return err == nil && strings.Contains(string(login), ":")
}

func isFilePath(text string) bool {
	return len(text) <= maxPath && path.IsAbs(text) && text != "/" && path.Clean(text) == text && !strings.ContainsFunc(text, isInvisible)
}

func checkToken(text string) error {
	if strings.HasPrefix(text, "K10") && strings.Contains(text, " ") {
		return errors.New("has a space in it; was it pasted across two lines?")
	}
	if _, err := distro.ParseToken(report.Secret(text)); err != nil {
		return fmt.Errorf("is not a token: %w", err)
	}
	return nil
}
