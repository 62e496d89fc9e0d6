package config

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

var (
	// Resolvers take underscores, though DNS's own rules do not.
	isHostName = matches(`\w[\w-]*(\.\w[\w-]*)*\.?`)
	isNumeric  = matches(`[\d.]+`)
)

func isHost(text string) bool {
	return parses(netip.ParseAddr)(text) || isHostName(text) && !isNumeric(text)
}

func isAuthority(text string) bool {
	u, err := parseURL("https://"+text, "https")
	return err == nil && u.Host == text
}

// isRegistry allows a project path after the host, as newer releases do.
func isRegistry(text string) bool {
	host, _, _ := strings.Cut(text, "/")
	return isAuthority(host)
}

// parseURL is strict about host and port. Its errors quote nothing.
func parseURL(text string, schemes ...string) (*url.URL, error) {
	scheme, _, found := strings.Cut(text, "://")
	if !found || !slices.Contains(schemes, strings.ToLower(scheme)) {
		return nil, fmt.Errorf("must start with %s://", strings.Join(schemes, ":// or "))
	}
	u, err := url.Parse(text)
	switch {
	case err != nil && strings.Contains(text, "@"):
		return nil, errors.New("is not a URL; percent-encode any / # ? % or space in its password")
	case err != nil:
		return nil, errors.New("is not a URL: look at its host and port; an IPv6 address goes in [brackets]")
	case u.Hostname() == "":
		return nil, errors.New("has no host; did a template render nothing?")
	case !isHost(u.Hostname()):
		return nil, errors.New("has a host that is neither a name nor an address")
	case strings.HasSuffix(u.Host, ":"), u.Port() == "0", u.Port() != "" && !isPort(u.Port()):
		return nil, errors.New("has a port that is not from 1 to 65535")
	}
	return u, nil
}

func urlWith(schemes ...string) func(string) error {
	return func(text string) error {
		_, err := parseURL(text, schemes...)
		return err
	}
}

func withScheme(scheme string) func(string) string {
	return func(text string) string {
		if strings.Contains(text, "://") {
			return text
		}
		return scheme + "://" + text
	}
}

func checkJoinURL(text string) error {
	u, err := parseURL(text, "https")
	if err == nil && (u.User != nil || strings.Trim(u.Path, "/") != "" || strings.ContainsAny(text, "?#")) {
		return errors.New("must be https://HOST:PORT alone, with no user, path or query")
	}
	return err
}

func checkPathOrURL(text string) error {
	if strings.Contains(text, "://") {
		return urlWith("https", "http")(text)
	}
	return nil
}
