package rancher

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/rkeboot/rkeboot/internal/host"
	"github.com/rkeboot/rkeboot/internal/report"
)

// Access says how to reach Harvester where the HARVESTER_* variables do not.
type Access struct {
	Kubeconfig     string
	SaveKubeconfig string
}

var reservedName = regexp.MustCompile(`^(local|c-[a-z0-9]{5})$`)

// Import makes a Harvester an active cluster of Rancher under the given name.
func Import(ctx context.Context, options Options, access Access, out *report.Output) (*Outcome, error) {
	if err := checkName("a cluster", options.Name); err != nil {
		return nil, err
	}
	if reservedName.MatchString(options.Name) {
		return nil, report.Failf(report.Invalid, "Rancher keeps the name %q for itself", options.Name).Fixf("choose one that is neither local nor like c-xxxxx")
	}
	return runJob(ctx, options, out, func(ctx context.Context, j *job) (err error) {
		i := &importer{job: j, name: options.Name}
		if access.Kubeconfig != "" {
			if i.harvester, err = kubernetesClient(access.Kubeconfig, out); err != nil {
				return err
			}
		} else {
			if i.login, err = harvesterProduct.open(ctx, out); err != nil {
				return err
			}
			defer i.login.close(ctx)
			i.harvester = &client{base: i.login.base + "/k8s/clusters/local", transport: i.login.transport, token: i.login.token}
		}
		return i.run(ctx, access.SaveKubeconfig)
	})
}

type importer struct {
	*job
	name      string
	harvester *client  // its Kubernetes API
	login     *session // Harvester's; nil with a kubeconfig
}

func (i *importer) run(ctx context.Context, savePath string) error {
	serverURL, err := i.setting(ctx, "server-url")
	if err != nil {
		return err
	}
	if finding := checkServerURL(serverURL, i.base); finding.Status == report.Fail {
		return report.Failf(report.Refused, "%s", finding.Observed).Fixf("%s", finding.Fix)
	}
	setting, err := readRegistration(ctx, i.harvester, i.out)
	if err != nil {
		return err
	}
	saved, err := i.alreadySaved(ctx, savePath, setting)
	if err != nil {
		return err
	}
	identify := i.createCluster
	if setting.url() != "" {
		identify = i.recognize
	}
	if err := identify(ctx, setting); err != nil {
		return err
	}
	if err := i.connect(ctx, setting); err != nil || saved {
		return err
	}
	return i.change("save Harvester's kubeconfig as "+savePath, func() error { return i.save(ctx, savePath) })
}

// recognize accepts a Harvester that has a registration, whoever set it, only
// if that is for the cluster of this name.
func (i *importer) recognize(ctx context.Context, setting registrationSetting) error {
	named, err := i.clustersNamed(ctx, i.name)
	if err != nil {
		return err
	}
	server, id := setting.target()
	if !slices.ContainsFunc(named, func(c cluster) bool { return c.ID == id }) {
		return report.Failf(report.Refused, "Harvester is already registered with %s as cluster %s, which is not %s", server, id, i.name).
			Fixf("use the name that it has there; to move it, first empty Harvester's setting cluster-registration-url")
	}
	i.Reference = id
	return nil
}

// createCluster leaves the cluster's ID in Reference, unless a dry run finds none.
func (i *importer) createCluster(ctx context.Context, setting registrationSetting) error {
	want := object{APIVersion: "provisioning.cattle.io/v1", Kind: "Cluster", Spec: json.RawMessage("{}"), Metadata: metadata{
		Name:        i.name,
		Namespace:   fleetNamespace,
		Labels:      map[string]string{"provider.cattle.io": "harvester"},
		Annotations: map[string]string{"rkeboot/harvester-uid": setting.Metadata.UID}, // the same at any address
	}}
	named, err := i.clustersNamed(ctx, i.name)
	if err != nil {
		return err
	}
	found, err := i.find(ctx, want)
	if err != nil {
		return err
	} else if found == nil && len(named) > 0 { // the UI shows one name and gives the object another
		return report.Failf(report.Refused, "Rancher already shows cluster %s as %s", named[0].ID, i.name).Fixf("choose another name")
	}
	if err := i.ensure(ctx, want, func(*object) error { return nil }); err != nil {
		return err
	}
	if i.DryRun {
		if found != nil {
			i.Reference = found.Status.ClusterName
		}
		return nil
	}
	i.Reference, err = poll(ctx, i.out, func() (string, error) {
		found, err := i.find(ctx, want)
		if found == nil || found.Status.ClusterName == "" {
			return "", cmp.Or[error](err, notYet("Rancher has not given the cluster an ID"))
		}
		return found.Status.ClusterName, nil
	})
	return advise(err, "see the log of Rancher's pods, then run again")
}

func (i *importer) connect(ctx context.Context, setting registrationSetting) error {
	const register = "give Harvester the registration URL"
	if i.Reference == "" {
		return i.change(register, nil) // only a dry run has no ID
	}
	if setting.url() != "" && i.active(ctx, i.Reference) == nil {
		return nil // a token that has rotated since does no harm
	}
	address, err := poll(ctx, i.out, func() (string, error) { return i.manifestURL(ctx) })
	if err != nil {
		return advise(err, "run `rkeboot rancher check`, then this again")
	}
	if address != setting.url() {
		if err := i.change(register, func() error { return i.register(ctx, setting, address) }); err != nil {
			return err
		}
	}
	if i.DryRun {
		return nil
	}
	_, err = poll(ctx, i.out, func() (string, error) {
		err := i.active(ctx, i.Reference)
		if errors.As(err, new(notYet)) {
			if now, _ := readRegistration(ctx, i.harvester, i.out); now.complaint() != "" {
				err = notYet("Harvester says: " + now.complaint())
			}
		}
		return "", err
	})
	return advise(err, "Harvester must reach Rancher's server-url, and trust a private CA through its setting additional-ca; then run this again")
}

func (i *importer) manifestURL(ctx context.Context) (string, error) {
	tokens, err := list[struct {
		Name, ManifestURL string
		Token             report.Secret
	}](ctx, &i.client, "/v3/clusterregistrationtokens?clusterId="+url.QueryEscape(i.Reference))
	for _, token := range tokens {
		// The URL can be there before the token that belongs in it.
		if token.Name == "default-token" && token.Token != "" && strings.Contains(token.ManifestURL, string(token.Token)) {
			i.out.Learn(token.Token)
			return token.ManifestURL, nil
		}
	}
	return "", cmp.Or[error](err, notYet("Rancher has not issued the registration token"))
}

// register sets the URL, unless someone else has set one since setting was read.
func (i *importer) register(ctx context.Context, setting registrationSetting, address string) error {
	value := address
	if json.Valid([]byte(setting.Default)) {
		encoded, _ := json.Marshal(registrationValue{URL: address}) // a string and a bool always marshal
		value = string(encoded)
	} else {
		i.out.Warnf("this Harvester is older than 1.7.2, and fetches the registration without verifying Rancher's certificate")
	}
	_, err := poll(ctx, i.out, func() (registrationSetting, error) {
		now, err := readRegistration(ctx, i.harvester, i.out)
		if err != nil || now.url() == address {
			return now, err
		} else if now.url() != setting.url() {
			return now, report.Failf(report.Refused, "someone else has just registered this Harvester").Fixf("run again to see with what")
		}
		patch := registrationSetting{Metadata: metadata{ResourceVersion: now.Metadata.ResourceVersion}, Value: value}
		if now, err = call[registrationSetting](ctx, i.harvester, http.MethodPatch, registrationPath, patch); statusOf(err) == http.StatusConflict {
			err = notYet("Harvester's setting changed meanwhile")
		}
		return now, err
	})
	return err
}

// alreadySaved reports whether there is nothing to save, and refuses a path
// that holds anything but a working kubeconfig of this Harvester.
func (i *importer) alreadySaved(ctx context.Context, path string, setting registrationSetting) (bool, error) {
	if path == "" || !host.Live.Exists(path) {
		return path == "", nil
	}
	if saved, err := kubernetesClient(path, i.out); err == nil {
		if seen, err := readRegistration(ctx, saved, i.out); err == nil && seen.Metadata.UID == setting.Metadata.UID {
			return true, nil
		}
	}
	return false, report.Failf(report.Refused, "%s exists, and is not a working kubeconfig of this Harvester", path).
		Fixf("choose another path, or remove the file if its token has expired")
}

func (i *importer) save(ctx context.Context, path string) error {
	path, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	minted, err := i.login.generateKubeconfig(ctx, "/v1/management.cattle.io.clusters/local")
	if err != nil {
		return err
	}
	if err := host.Live.WriteFile(path, minted.text, 0o600); err != nil {
		i.login.revoke(ctx, minted)
		return fmt.Errorf("saving the kubeconfig: %w", err)
	}
	return nil
}
