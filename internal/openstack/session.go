package openstack

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/tokens"

	"github.com/rkeboot/rkeboot/internal/report"
)

const (
	callTimeout = 30 * time.Second
	retries     = 2
	retryPause  = 200 * time.Millisecond
)

// session is a token and what Keystone said with it.
type session struct {
	provider *gophercloud.ProviderClient
	endpoint gophercloud.EndpointOpts
	token    token
}

type token struct {
	ExpiresAt time.Time `json:"expires_at"`
	User      tokens.User
	Project   tokens.Project
	Roles     []tokens.Role
}

func logIn(ctx context.Context, c credentials) (*session, error) {
	provider, err := openstack.NewClient(c.auth.IdentityEndpoint)
	if err != nil {
		return nil, err
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig, transport.MaxIdleConnsPerHost = c.tls, len(checks)
	provider.HTTPClient = http.Client{Transport: transport, Timeout: callTimeout}
	provider.RetryFunc = retryServerErrors

	// Asking for version 3 outright saves the round trip that finds it.
	if err := openstack.AuthenticateV3(ctx, provider, &c.auth, gophercloud.EndpointOpts{}); err != nil {
		return nil, err
	}
	s := &session{provider: provider, endpoint: c.endpoint}
	if err := provider.GetAuthResult().(interface{ ExtractInto(any) error }).ExtractInto(&s.token); err != nil {
		return nil, err
	}
	if s.token.Project.ID == "" {
		return nil, report.Failf(report.Refused, "the token is for no project").
			Fixf("set OS_PROJECT_NAME, or project_name in clouds.yaml")
	}
	return s, nil
}

// retryServerErrors rides out one bad backend of a load balancer.
func retryServerErrors(_ context.Context, _, _ string, _ *gophercloud.RequestOpts, err error, failures uint) error {
	reply, ok := errors.AsType[gophercloud.ErrUnexpectedResponseCode](err)
	if !ok || reply.Actual < http.StatusInternalServerError || failures > retries {
		return err
	}
	time.Sleep(retryPause)
	return nil
}

// isAdmin goes by the role that every service's default policy asks for.
func (s *session) isAdmin() bool {
	return slices.ContainsFunc(s.token.Roles, func(role tokens.Role) bool { return strings.EqualFold(role.Name, "admin") })
}

func checkToken(s *survey) (report.Finding, error) {
	project := s.token.Project
	if want := s.spec.Project; want != "" && want != project.ID && !strings.EqualFold(want, project.Name) {
		return report.Foundf(report.Fail, "the credentials are for project %s, and the machine config for %s", project.Name, want).
			Fixf("use credentials for %s: quotas, networks and groups differ by project", want), nil
	}
	return report.Foundf(report.Pass, "%s in project %s, until %s", s.token.User.Name, project.Name, s.token.ExpiresAt.Format(time.RFC3339)), nil
}
