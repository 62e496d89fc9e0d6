package rancher

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/rkeboot/rkeboot/internal/fetch"
	"github.com/rkeboot/rkeboot/internal/report"
)

// A product is the prefix of the variables that say how to reach it. Harvester
// embeds a Rancher, so both log in alike.
type product string

const (
	rancherProduct   product = "RANCHER"
	harvesterProduct product = "HARVESTER"
)

func (p product) variable(name string) string { return string(p) + "_" + name }
func (p product) env(name string) string      { return os.Getenv(p.variable(name)) }

// session is a client that knows who it is. Defer [session.close].
type session struct {
	client
	out      *report.Output
	user     user
	loggedIn bool // as against given a token, which must outlive the run
}

type user struct{ ID, Username string }

// open logs in as the environment says.
func (p product) open(ctx context.Context, out *report.Output) (*session, error) {
	password := report.Secret(p.env("PASSWORD"))
	s := &session{out: out}
	s.token = report.Secret(strings.TrimSpace(p.env("TOKEN_KEY")))
	learnToken(out, s.token)
	out.Learn(password)
	if err := p.locate(&s.client); err != nil {
		return nil, err
	}
	if s.token == "" && password == "" {
		return nil, report.Failf(report.Invalid, "no credentials for %s", s.base).
			Fixf("set %s, or %s and %s", p.variable("TOKEN_KEY"), p.variable("USERNAME"), p.variable("PASSWORD"))
	}
	if err := s.identify(ctx, cmp.Or(p.env("USERNAME"), "admin"), password); err != nil {
		s.close(ctx)
		return nil, p.explain(err)
	}
	return s, nil
}

func (p product) locate(c *client) error {
	address, err := url.Parse(strings.TrimSpace(p.env("URL")))
	if err != nil || address.Scheme != "https" || address.Host == "" {
		return report.Failf(report.Invalid, "%s is not set to an https URL", p.variable("URL")).Fixf("export %s=https://HOST", p.variable("URL"))
	}
	c.base = "https://" + address.Host // people paste /v3 and /dashboard too

	var options fetch.Options
	if path := p.env("CA_FILE"); path != "" {
		options.CA, err = os.ReadFile(path)
	}
	fetcher, caErr := fetch.New(options)
	if err := cmp.Or(err, caErr); err != nil {
		return report.Failf(report.Invalid, "%s: %w", p.variable("CA_FILE"), err).Fixf("name a PEM file")
	}
	c.transport = fetcher.Transport
	return nil
}

func (p product) explain(err error) error {
	failure := report.Failf(report.Refused, "%w", err)
	switch {
	case untrusted(err):
		return failure.Fixf("name the server's CA in %s, and use a host name that its certificate holds", p.variable("CA_FILE"))
	case statusOf(err) == http.StatusUnauthorized:
		return failure.Fixf("check %s, which may have expired, or %s and %s", p.variable("TOKEN_KEY"), p.variable("USERNAME"), p.variable("PASSWORD"))
	}
	return failure.Fixf("check %s, and that the server is up", p.variable("URL"))
}

// learnToken also learns the secret half of NAME:SECRET.
func learnToken(out *report.Output, token report.Secret) {
	_, secret, _ := strings.Cut(string(token), ":")
	out.Learn(token, report.Secret(secret))
}

func (s *session) identify(ctx context.Context, username string, password report.Secret) error {
	if s.token == "" {
		if err := s.logIn(ctx, username, password); err != nil {
			return err
		}
	}
	users, err := list[user](ctx, &s.client, "/v3/users?me=true")
	if len(users) > 0 {
		s.user = users[0]
	}
	return err
}

func (s *session) logIn(ctx context.Context, username string, password report.Secret) error {
	type login struct{ Token report.Secret }
	request := map[string]string{"type": "localProvider", "username": username, "password": string(password)}
	reply, err := call[login](ctx, &s.client, http.MethodPost, "/v1-public/login", request)
	if err != nil && !untrusted(err) { // before 2.13, that path is refused or answered by the UI
		var oldErr error
		reply, oldErr = call[login](ctx, &s.client, http.MethodPost, "/v3-public/localProviders/local?action=login", request)
		if statusOf(oldErr) != http.StatusNotFound {
			err = oldErr
		}
	}
	learnToken(s.out, reply.Token)
	s.token, s.loggedIn = reply.Token, err == nil
	return err
}

// close logs out, even after an interrupt: the token would last 16 hours.
func (s *session) close(ctx context.Context) {
	if !s.loggedIn {
		return
	}
	err := s.cleanUp(ctx, http.MethodPost, "/v3/tokens?action=logout")
	if err != nil && s.cleanUp(ctx, http.MethodPost, "/v1/logout") != nil {
		s.out.Warnf("could not log out: %v", err)
	}
}

func (s *session) cleanUp(ctx context.Context, method, path string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	_, err := s.send(ctx, method, path, nil)
	return err
}

// kubeconfig is a credential that a server has just made.
type kubeconfig struct {
	text  []byte
	token report.Secret
}

// generateKubeconfig mints a token with every call.
func (s *session) generateKubeconfig(ctx context.Context, clusterPath string) (kubeconfig, error) {
	reply, err := call[struct{ Config string }](ctx, &s.client, http.MethodPost, clusterPath+"?action=generateKubeconfig", nil)
	if err != nil {
		return kubeconfig{}, err
	}
	return s.parseKubeconfig(reply.Config)
}

func (s *session) parseKubeconfig(text string) (kubeconfig, error) {
	token := tokenOf(text)
	if token == "" {
		return kubeconfig{}, report.Failf(report.Refused, "%s did not return a kubeconfig with a token", s.base).
			Fixf("check that the setting kubeconfig-generate-token is true")
	}
	learnToken(s.out, token)
	return kubeconfig{[]byte(text), token}, nil
}

func tokenOf(kubeconfig string) report.Secret {
	if config, err := clientcmd.Load([]byte(kubeconfig)); err == nil {
		for _, user := range config.AuthInfos {
			return report.Secret(user.Token) // these have one user
		}
	}
	return ""
}

// revoke deletes the token of a kubeconfig that could not be stored.
func (s *session) revoke(ctx context.Context, k kubeconfig) {
	name, _, _ := strings.Cut(string(k.token), ":")
	if err := s.cleanUp(ctx, http.MethodDelete, "/v3/tokens/"+url.PathEscape(name)); err != nil {
		s.out.Warnf("token %s is unused, and could not be deleted: %v", name, err)
	}
}

// kubernetesClient calls the API server that a kubeconfig file names.
func kubernetesClient(path string, out *report.Output) (*client, error) {
	invalid := report.Failf(report.Invalid, "%s is not a usable kubeconfig", path).Fixf("see what `kubectl --kubeconfig %s version` says", path)
	rules := &clientcmd.ClientConfigLoadingRules{ExplicitPath: path}
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, nil).ClientConfig()
	if err != nil { // which may quote the file
		return nil, invalid
	}
	learnToken(out, report.Secret(config.BearerToken))
	if config.Insecure || !strings.HasPrefix(config.Host, "https://") {
		return nil, report.Failf(report.Invalid, "%s does not verify its server", path).
			Fixf("give it an https server and certificate-authority-data, and remove insecure-skip-tls-verify")
	}
	transport, err := rest.TransportFor(config)
	if err != nil {
		return nil, invalid
	}
	return &client{base: strings.TrimSuffix(config.Host, "/"), transport: transport}, nil
}

func (s *session) setting(ctx context.Context, name string) (string, error) {
	setting, err := get[struct{ Value, Default string }](ctx, &s.client, "/v3/settings/"+name)
	return cmp.Or(setting.Value, setting.Default), err
}
