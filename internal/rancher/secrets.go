package rancher

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/rkeboot/rkeboot/internal/report"
)

const (
	credentialNamespace = "cattle-global-data"
	forCluster          = "rkeboot/harvester-cluster"
	forNamespace        = "rkeboot/harvester-namespace"
)

// Credential stores a cloud credential with which Rancher creates machines in
// the imported Harvester of the given name.
func Credential(ctx context.Context, options Options, harvester string, out *report.Output) (*Outcome, error) {
	if err := checkName("a credential", options.Name); err != nil {
		return nil, err
	}
	return runJob(ctx, options, out, func(ctx context.Context, j *job) error {
		id, err := j.harvesterID(ctx, harvester)
		if err != nil {
			return err
		}
		j.Reference = credentialNamespace + ":" + options.Name
		want := secret(credentialNamespace, options.Name, map[string]string{forCluster: id, "provisioning.cattle.io/driver": "harvester"})
		const kubeconfigKey = "harvestercredentialConfig-kubeconfigContent"

		// Rancher deletes the token with the Secret, so each has one of its own.
		var minted kubeconfig
		err = j.ensure(ctx, want, func(o *object) (err error) {
			minted, err = j.generateKubeconfig(ctx, "/v3/clusters/"+id)
			o.Metadata.Labels["cattle.io/creator"] = "norman"
			o.Metadata.Annotations["field.cattle.io/name"] = options.Name
			o.Metadata.Annotations["field.cattle.io/creatorId"] = j.user.ID
			o.Data = map[string][]byte{
				"harvestercredentialConfig-clusterId":   []byte(id),
				"harvestercredentialConfig-clusterType": []byte("imported"),
				kubeconfigKey:                           minted.text,
			}
			return err
		})
		if minted.token != "" {
			stored, findErr := j.find(ctx, want)
			refused := stored == nil && err != nil
			if findErr == nil && (refused || stored != nil && !bytes.Equal(stored.Data[kubeconfigKey], minted.text)) {
				j.revoke(ctx, minted)
			}
		}
		return err
	})
}

// Guest is a cluster whose machines run in a Harvester.
type Guest struct {
	Name      string
	Harvester string // its name in Rancher
	Namespace string // of the machines, in Harvester
}

// CloudProvider stores the kubeconfig with which a guest's cloud provider and
// CSI driver reach Harvester, as a Secret that only that guest may use.
func CloudProvider(ctx context.Context, options Options, guest Guest, out *report.Output) (*Outcome, error) {
	if err := cmp.Or(checkName("a Secret", options.Name), checkName("a guest cluster", guest.Name), checkName("a namespace", guest.Namespace)); err != nil {
		return nil, err
	}
	return runJob(ctx, options, out, func(ctx context.Context, j *job) error {
		id, err := j.harvesterID(ctx, guest.Harvester)
		if err != nil {
			return err
		}
		j.Reference = "secret://" + fleetNamespace + ":" + options.Name
		return j.ensure(ctx, secret(fleetNamespace, options.Name, map[string]string{
			"v2prov-secret-authorized-for-cluster": guest.Name,
			forCluster:                             id,
			forNamespace:                           guest.Namespace,
		}), func(o *object) error {
			text, err := call[string](ctx, &j.client, http.MethodPost, "/k8s/clusters/"+id+"/v1/harvester/kubeconfig", map[string]string{
				"namespace":          guest.Namespace,
				"serviceAccountName": guest.Name,
				"clusterRoleName":    "harvesterhci.io:cloudprovider",
			})
			if err != nil {
				return report.Failf(report.Refused, "%w", err).Fixf("check that Harvester has the namespace %s", guest.Namespace)
			}
			account, err := j.parseKubeconfig(text)
			o.Data = map[string][]byte{"credential": account.text}
			return err
		})
	})
}

func secret(namespace, name string, purpose map[string]string) object {
	return object{APIVersion: "v1", Kind: "Secret", Metadata: metadata{
		Name: name, Namespace: namespace, Labels: map[string]string{}, Annotations: purpose,
	}}
}

// cluster is Rancher's management view of a cluster.
type cluster struct {
	ID, Name, Provider, State, TransitioningMessage string
}

// clustersNamed goes by the names that Rancher shows, which need not be unique.
func (j *job) clustersNamed(ctx context.Context, name string) ([]cluster, error) {
	all, err := list[cluster](ctx, &j.client, "/v3/clusters?name="+url.QueryEscape(name))
	return slices.DeleteFunc(all, func(c cluster) bool { return c.Name != name }), err
}

// harvesterID finds an imported Harvester by name, and waits until it is active.
func (j *job) harvesterID(ctx context.Context, name string) (string, error) {
	all, err := j.clustersNamed(ctx, name)
	if err != nil {
		return "", err
	}
	switch {
	case len(all) == 0:
		return "", report.Failf(report.Refused, "Rancher has no cluster named %q", name).Fixf("rkeboot harvester import %s", name)
	case len(all) > 1:
		return "", report.Failf(report.Refused, "%d clusters are named %q", len(all), name).Fixf("rename all but one in Rancher")
	case cmp.Or(all[0].Provider, "harvester") != "harvester":
		return "", report.Failf(report.Refused, "%s is not a Harvester: Rancher knows it as %s", name, all[0].Provider).
			Fixf("give the name under which Harvester was imported")
	case j.DryRun:
		return all[0].ID, nil
	}
	id, err := poll(ctx, j.out, func() (string, error) { return all[0].ID, j.active(ctx, all[0].ID) })
	return id, advise(err, "finish the import: rkeboot harvester import %s", name)
}

func (j *job) active(ctx context.Context, id string) error {
	c, err := get[cluster](ctx, &j.client, "/v3/clusters/"+id)
	if err == nil && c.State != "active" {
		return notYet(strings.TrimSuffix(fmt.Sprintf("cluster %s is %s: %s", c.Name, c.State, c.TransitioningMessage), ": "))
	}
	return err
}
