package rancher

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"path"
	"strings"

	"github.com/rkeboot/rkeboot/internal/report"
)

const registrationPath = "/apis/harvesterhci.io/v1beta1/settings/cluster-registration-url"

// registrationSetting names the manifest that Harvester fetches from Rancher and
// applies to itself. The value is a bare URL, or from 1.7.2 a [registrationValue].
type registrationSetting struct {
	Metadata metadata `json:"metadata"`
	Default  string   `json:"default,omitempty"`
	Value    string   `json:"value"`
	Status   struct {
		Conditions []struct{ Status, Message string }
	} `json:"status,omitzero"`
}

type registrationValue struct {
	URL                   string `json:"url"`
	InsecureSkipTLSVerify bool   `json:"insecureSkipTLSVerify"`
}

func readRegistration(ctx context.Context, harvester *client, out *report.Output) (registrationSetting, error) {
	setting, err := get[registrationSetting](ctx, harvester, registrationPath)
	if statusOf(err) == http.StatusNotFound {
		return setting, report.Failf(report.Refused, "%s is not a Harvester: it has no setting cluster-registration-url", harvester.base).
			Fixf("check HARVESTER_URL or --harvester-kubeconfig")
	}
	if setting.url() != "" {
		token, _, _ := strings.Cut(path.Base(setting.url()), "_")
		out.Learn(report.Secret(token))
	}
	return setting, err
}

func (s registrationSetting) url() string {
	var value registrationValue
	if json.Unmarshal([]byte(s.Value), &value) != nil {
		return s.Value
	}
	return value.URL
}

// target reads https://SERVER/v3/import/TOKEN_ID.yaml.
func (s registrationSetting) target() (server, id string) {
	address, err := url.Parse(s.url())
	if err != nil {
		return "an invalid URL", ""
	}
	_, id, _ = strings.Cut(strings.TrimSuffix(path.Base(address.Path), ".yaml"), "_")
	return address.Host, id
}

// complaint is why Harvester could not apply the manifest, if it has said.
func (s registrationSetting) complaint() string {
	for _, condition := range s.Status.Conditions {
		if condition.Status == "False" {
			return condition.Message
		}
	}
	return ""
}
