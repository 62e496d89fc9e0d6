package distro

import (
	"errors"
	"regexp"
	"strings"

	"github.com/rkeboot/rkeboot/internal/report"
)

// Token is a join token taken apart.
type Token struct {
	CAHash   string // empty if the token does not pin the cluster's CA
	User     string // empty in a short token and a bootstrap token
	Password report.Secret
	// Bootstrap marks a token from `token create`: a bearer credential, for agents only.
	Bootstrap bool
}

var (
	caHashForm    = regexp.MustCompile(`^([0-9a-f]{64})?$`)
	bootstrapForm = regexp.MustCompile(`^[a-z0-9]{6}\.[a-z0-9]{16}$`)
)

// ParseToken reads a token by upstream's rules. Its errors quote nothing of it.
func ParseToken(secret report.Secret) (Token, error) {
	text, full := strings.CutPrefix(string(secret), "K10")
	var token Token
	if full {
		hash, credential, ok := strings.Cut(text, "::")
		if !ok {
			return Token{}, errors.New("it starts with K10 but lacks the :: of a full token; was it cut short?")
		}
		if !caHashForm.MatchString(hash) {
			return Token{}, errors.New("the CA hash after K10 is not 64 lower-case hex digits; was it cut short?")
		}
		token.CAHash, text = hash, credential
	}
	token.Bootstrap = bootstrapForm.MatchString(text)
	if full && !token.Bootstrap {
		token.User, text, _ = strings.Cut(text, ":")
	}
	if text == "" {
		return Token{}, errors.New("it has no password; a full token is K10HASH, two colons, then USER:PASSWORD")
	}
	token.Password = report.Secret(text)
	return token, nil
}
