// Package openstack tells, by reading alone, whether an OpenStack project can
// produce working nodes.
package openstack

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/gophercloud/gophercloud/v2"

	"github.com/rkeboot/rkeboot/internal/report"
)

// A check returns an error if it could not read what it judges, and the zero
// finding if the spec does not ask for it.
var checks = []struct {
	id  string
	run func(*survey) (report.Finding, error)
}{
	{"token", checkToken},
	{"flavor", checkFlavor},
	{"image", checkImage},
	{"root-disk", checkRootDisk},
	{"compute-quota", checkComputeQuota},
	{"network-quota", checkNetworkQuota},
	{"volume-quota", checkVolumeQuota},
	{"compute-services", checkComputeServices},
	{"zone", checkZone},
	{"network", checkNetwork},
	{"router", checkRouter},
	{"floating-pool", checkFloatingPool},
	{"user-data", checkUserData},
	{"security-groups", checkSecurityGroups},
	{"cluster-ports", checkClusterPorts},
	{"cni-ports", checkCNIPorts},
	{"neutron-agents", checkAgents},
}

// Check logs in and runs every check at once. An error is about the spec or
// the credentials' files; what is wrong with the cloud is among the findings.
func Check(ctx context.Context, spec Spec, out *report.Output) (report.Findings, error) {
	flows, err := spec.validate()
	if err != nil {
		return nil, err
	}
	credentials, err := loadCredentials(spec.Cloud, out)
	if err != nil {
		return nil, err
	}
	credentials.endpoint.Region = cmp.Or(spec.Region, credentials.endpoint.Region)
	session, err := logIn(ctx, credentials)
	if err != nil {
		finding := explain(err)
		finding.ID, finding.Status = "token", report.Fail
		return report.Findings{finding}, nil
	}
	out.Learn(report.Secret(session.provider.Token()))

	s := newSurvey(ctx, session, spec, flows)
	findings := make(report.Findings, len(checks))
	var running sync.WaitGroup
	for i, check := range checks {
		running.Go(func() {
			finding, err := check.run(s)
			if err != nil {
				finding = explain(err)
			}
			finding.ID = check.id
			findings[i] = finding
		})
	}
	running.Wait()
	return slices.DeleteFunc(findings, func(f report.Finding) bool { return f.Status == "" }), nil
}

// unmet is the error of a check whose subject another check has already failed.
type unmet string

func (u unmet) Error() string { return "cannot tell without the " + string(u) }

// explain turns an error of reading into a finding.
func explain(err error) report.Finding {
	if _, ok := errors.AsType[unmet](err); ok {
		return report.Foundf(report.Unknown, "%v", err)
	}
	failed := report.Foundf(report.Fail, "%v", err)
	if failure, ok := errors.AsType[*report.Failure](err); ok {
		return failed.Fixf("%s", failure.Fix)
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return failed.Fixf("name the cloud's CA in OS_CACERT, or under cacert in clouds.yaml")
	}
	reply, ok := errors.AsType[gophercloud.ErrUnexpectedResponseCode](err)
	if !ok {
		return failed.Fixf("check the credentials' auth URL, and that this machine reaches the catalog's endpoints")
	}
	failed = report.Foundf(report.Fail, "%s: HTTP %d %s", reply.URL, reply.Actual, messageIn(reply))
	switch reply.Actual {
	case http.StatusForbidden:
		return report.Foundf(report.Unknown, "%s", failed.Observed).Fixf(needsAdmin)
	case http.StatusUnauthorized:
		return failed.Fixf("check the user, password and domains, and that the user has a role in the project")
	}
	return failed.Fixf("run again; if it lasts, ask the cloud's operator about that service")
}

const needsAdmin = "run with an administrator's credentials to see this"

// messageIn finds the text of an error, which each service keeps under a key of its own.
func messageIn(reply gophercloud.ErrUnexpectedResponseCode) string {
	var body map[string]struct{ Message string }
	_ = json.Unmarshal(reply.Body, &body) // a gateway's HTML has nothing to add
	for _, inner := range body {
		if inner.Message != "" {
			return inner.Message
		}
	}
	return http.StatusText(reply.Actual)
}

// theOne returns the only item that a name or an ID refers to.
func theOne[T any](kind, ref string, items []T, identify func(T) (id, name string)) (one T, err error) {
	var ids []string
	for _, item := range items {
		if id, name := identify(item); id == ref || name == ref {
			one, ids = item, append(ids, id)
		}
	}
	switch len(ids) {
	case 0:
		return one, report.Failf(report.Refused, "this project has no %s %q", kind, ref).Fixf("%s", cmp.Or(
			whereElse[kind], fmt.Sprintf("pick one from `openstack %s list`", kind)))
	case 1:
		return one, nil
	}
	return one, report.Failf(report.Refused, "%d %ss are named %q", len(ids), kind, ref).
		Fixf("give one of their IDs: %s", strings.Join(ids, ", "))
}

var whereElse = map[string]string{
	"image":          "pick one from `openstack image list`; a community or hidden image must be given by ID",
	"security group": "create it in this project: Nova does not use another project's groups",
}
