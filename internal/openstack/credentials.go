package openstack

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"errors"
	"os"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/config/clouds"
	"gopkg.in/yaml.v3"

	"github.com/rkeboot/rkeboot/internal/report"
)

// credentials say which cloud to ask, and as whom.
type credentials struct {
	auth     gophercloud.AuthOptions
	endpoint gophercloud.EndpointOpts
	tls      *tls.Config
}

// loadCredentials reads the named entry of clouds.yaml, else a sourced openrc.
func loadCredentials(name string, out *report.Output) (credentials, error) {
	name = cmp.Or(name, os.Getenv("OS_CLOUD"))
	options := []clouds.ParseOption{clouds.WithCloudName(name)}
	if name == "" {
		if os.Getenv("OS_AUTH_URL") == "" {
			return credentials{}, report.Failf(report.Invalid, "no OpenStack credentials").
				Fixf("source an openrc, or name an entry of clouds.yaml with --cloud or OS_CLOUD")
		}
		options = openrc()
	}
	c, err := parseClouds(options)
	if err != nil {
		return c, report.Failf(report.Invalid, "OpenStack credentials: %w", err).
			Fixf("correct clouds.yaml or the OS_* variables; OS_CLIENT_CONFIG_FILE names a file in another place")
	}
	if c.tls.InsecureSkipVerify {
		out.Warnf("verify: false is not followed; name the cloud's CA in cacert or OS_CACERT")
		c.tls.InsecureSkipVerify = false
	}

	// The files that Horizon offers leave out the password, and name some things
	// twice, which OpenStack's own clients accept and gophercloud does not.
	auth := &c.auth
	if auth.ApplicationCredentialSecret == "" && auth.TokenID == "" {
		auth.Password = cmp.Or(auth.Password, os.Getenv("OS_PASSWORD"))
	}
	if auth.UserID != "" || auth.TokenID != "" {
		auth.Username, auth.DomainID, auth.DomainName = "", "", ""
	} else if auth.DomainID != "" {
		auth.DomainName = ""
	}
	out.Learn(report.Secret(auth.Password), report.Secret(auth.ApplicationCredentialSecret), report.Secret(auth.TokenID))
	return c, nil
}

func parseClouds(options []clouds.ParseOption) (c credentials, err error) {
	defer func() {
		if recover() != nil { // gophercloud follows a nil pointer
			err = errors.New("the entry has no auth section")
		}
	}()
	c.auth, c.endpoint, c.tls, err = clouds.Parse(options...)
	return c, err
}

// openrc presents the environment as an entry of clouds.yaml, since
// gophercloud's own reader of it ignores domains, the region and the CA.
func openrc() []clouds.ParseOption {
	env := os.Getenv
	entry := clouds.Cloud{AuthInfo: &clouds.AuthInfo{
		AuthURL:                     env("OS_AUTH_URL"),
		Token:                       env("OS_TOKEN"),
		Username:                    env("OS_USERNAME"),
		UserID:                      env("OS_USER_ID"),
		Password:                    env("OS_PASSWORD"),
		ApplicationCredentialID:     env("OS_APPLICATION_CREDENTIAL_ID"),
		ApplicationCredentialName:   env("OS_APPLICATION_CREDENTIAL_NAME"),
		ApplicationCredentialSecret: env("OS_APPLICATION_CREDENTIAL_SECRET"),
		ProjectID:                   cmp.Or(env("OS_PROJECT_ID"), env("OS_TENANT_ID")),
		ProjectName:                 cmp.Or(env("OS_PROJECT_NAME"), env("OS_TENANT_NAME")),
		UserDomainID:                env("OS_USER_DOMAIN_ID"),
		UserDomainName:              env("OS_USER_DOMAIN_NAME"),
		ProjectDomainID:             env("OS_PROJECT_DOMAIN_ID"),
		ProjectDomainName:           env("OS_PROJECT_DOMAIN_NAME"),
		DomainID:                    env("OS_DOMAIN_ID"),
		DomainName:                  env("OS_DOMAIN_NAME"),
	}}
	text, _ := yaml.Marshal(clouds.Clouds{Clouds: map[string]clouds.Cloud{"openrc": entry}}) // strings always marshal
	return []clouds.ParseOption{clouds.WithCloudName("openrc"), clouds.WithCloudsYAML(bytes.NewReader(text))}
}
