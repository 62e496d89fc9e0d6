package config

import (
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/rkeboot/rkeboot/internal/report"
)

// Secrets returns every value in the file that no output may hold.
func (f *File) Secrets() []report.Secret {
	secrets := slices.Concat(f.Settings.Secrets(), f.Registries.Secrets())
	urls := append([]string{f.Proxy.HTTP, f.Proxy.HTTPS, f.Artifact.ChannelURL}, f.Artifact.Source...)
	for _, image := range f.Artifact.ExtraImages {
		urls = append(urls, image.Source)
	}
	if f.Rancher != nil {
		secrets = append(secrets, f.Rancher.Token)
		urls = append(urls, f.Rancher.URL)
	}
	return append(secrets, urlSecrets(urls...)...)
}

// signature is the least length of a query value that counts as a credential,
// as in a signed URL.
const signature = 16

// urlSecrets returns the credentials in those of texts that are URLs.
func urlSecrets(texts ...string) []report.Secret {
	var secrets []report.Secret
	for _, text := range texts {
		u, err := url.Parse(text)
		if err != nil || u.Host == "" {
			continue
		}
		if password, ok := u.User.Password(); ok {
			secrets = append(secrets, report.Secret(password))
		} else if u.User != nil { // a token in the user's place
			secrets = append(secrets, report.Secret(u.User.Username()))
		}
		for _, values := range u.Query() {
			if len(values[0]) >= signature {
				secrets = append(secrets, report.Secret(values[0]))
			}
		}
	}
	return secrets
}

var quotedByYAML = regexp.MustCompile("(?s) `.*`|(anchor) '.*'|(invalid map key):.*")

// unquoted is a YAML library's error without the text that it quotes, which
// may be a secret.
func unquoted(err error) error {
	message := quotedByYAML.ReplaceAllString(strings.TrimPrefix(err.Error(), "yaml: "), "$1$2")
	return errors.New(strings.Join(strings.Fields(message), " "))
}
