package rancher

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/rkeboot/rkeboot/internal/report"
)

const (
	fleetNamespace = "fleet-default"
	managedBy      = "app.kubernetes.io/managed-by"
	manager        = "rkeboot"
)

// Options are what the Harvester commands share.
type Options struct {
	Name    string // of the object to create
	DryRun  bool
	Timeout time.Duration
}

// Outcome is what a Harvester command did, or in a dry run would do.
type Outcome struct {
	// Reference is how a cluster template refers to the object.
	Reference string   `json:"reference"`
	Changed   bool     `json:"changed"`
	DryRun    bool     `json:"dryRun"`
	Changes   []string `json:"changes,omitempty"`
}

// Text is the reference alone, for a script to capture.
func (o *Outcome) Text() string {
	if o.Reference == "" {
		return ""
	}
	return o.Reference + "\n"
}

// job is one run of a Harvester command.
type job struct {
	*session // Rancher's
	Outcome
}

// runJob does the work, under the deadline, between logging in and out.
func runJob(ctx context.Context, options Options, out *report.Output, work func(context.Context, *job) error) (*Outcome, error) {
	if options.Timeout <= 0 {
		return nil, report.Failf(report.Invalid, "a timeout of %s leaves no time", options.Timeout).Fixf("give one such as 10m")
	}
	ctx, cancel := context.WithTimeout(ctx, options.Timeout)
	defer cancel()
	s, err := rancherProduct.open(ctx, out)
	if err != nil {
		return nil, err
	}
	defer s.close(ctx)
	j := &job{session: s, Outcome: Outcome{DryRun: options.DryRun}}
	err = work(ctx, j)
	if status := statusOf(err); status == http.StatusForbidden || status == http.StatusUnauthorized {
		err = report.Failf(report.Refused, "%w", err).Fixf("use the credentials of an administrator, and a token with no cluster scope")
	}
	if err != nil {
		j.Reference = ""
	} else if !j.Changed {
		out.Stepf("nothing to change")
	}
	return &j.Outcome, err
}

// change does one thing, or in a dry run only names it.
func (j *job) change(what string, do func() error) error {
	if j.DryRun {
		j.out.Stepf("would %s", what)
	} else {
		j.out.Stepf("%s", what)
		if err := do(); err != nil {
			return err
		}
	}
	j.Changed, j.Changes = true, append(j.Changes, what)
	return nil
}

// object is a Kubernetes object of Rancher's own cluster.
type object struct {
	APIVersion string            `json:"apiVersion"`
	Kind       string            `json:"kind"`
	Metadata   metadata          `json:"metadata"`
	Spec       json.RawMessage   `json:"spec,omitempty"`
	Data       map[string][]byte `json:"data,omitempty"`
	Status     struct {
		ClusterName string `json:"clusterName"`
	} `json:"status,omitzero"`
}

type metadata struct {
	Name              string            `json:"name,omitempty"`
	Namespace         string            `json:"namespace,omitempty"`
	UID               string            `json:"uid,omitempty"`
	ResourceVersion   string            `json:"resourceVersion,omitempty"`
	DeletionTimestamp string            `json:"deletionTimestamp,omitempty"`
	Labels            map[string]string `json:"labels,omitempty"`
	Annotations       map[string]string `json:"annotations,omitempty"`
}

func (o object) String() string {
	return fmt.Sprintf("%s %s/%s", o.Kind, o.Metadata.Namespace, o.Metadata.Name)
}

func (o object) collection() string {
	plural := strings.ToLower(o.Kind) + "s"
	if group, _, grouped := strings.Cut(o.APIVersion, "/"); grouped {
		return "/v1/" + group + "." + plural
	}
	return "/v1/" + plural
}

// find returns Rancher's object of want's kind and name, or nil.
func (j *job) find(ctx context.Context, want object) (*object, error) {
	found, err := get[*object](ctx, &j.client, want.collection()+"/"+want.Metadata.Namespace+"/"+want.Metadata.Name)
	if statusOf(err) == http.StatusNotFound {
		return nil, nil
	}
	return found, err
}

// ensure creates want unless an earlier run did; it never changes an object.
// The annotations say what the object is for, so they must match. Only when it
// is to be created does complete, which may mint credentials, add the rest.
func (j *job) ensure(ctx context.Context, want object, complete func(*object) error) error {
	if found, err := j.find(ctx, want); err != nil {
		return err
	} else if found != nil {
		return found.standsFor(want)
	}
	return j.change("create "+want.String(), func() error {
		if err := complete(&want); err != nil {
			return err
		}
		want.Metadata.Labels[managedBy] = manager
		_, err := call[object](ctx, &j.client, http.MethodPost, want.collection(), want)
		if statusOf(err) != http.StatusConflict {
			return err
		}
		// Another run was first, or a reply to this one was lost.
		found, err := poll(ctx, j.out, func() (*object, error) {
			found, err := j.find(ctx, want)
			if err == nil && found == nil {
				err = notYet(want.String() + " exists but is not visible")
			}
			return found, err
		})
		if err != nil {
			return err
		}
		return found.standsFor(want)
	})
}

func (o *object) standsFor(want object) error {
	taken := func(format string, args ...any) error {
		return report.Failf(report.Refused, "%s %s", want, fmt.Sprintf(format, args...)).
			Fixf("choose another name, or delete that object if nothing uses it")
	}
	if o.Metadata.DeletionTimestamp != "" {
		return report.Failf(report.Refused, "%s is being deleted", want).Fixf("run again when it is gone")
	}
	if o.Metadata.Labels[managedBy] != manager {
		return taken("exists, and rkeboot did not create it")
	}
	for key, value := range want.Metadata.Annotations {
		if has := o.Metadata.Annotations[key]; has != value {
			return taken("exists for another purpose: its %s is %q, not %q", key, has, value)
		}
	}
	return nil
}

// checkName applies the rule for cluster names, the strictest of them, to all.
func checkName(what, name string) error {
	if len(validation.IsDNS1123Label(name)) > 0 {
		return report.Failf(report.Invalid, "%q cannot name %s", name, what).
			Fixf("use 1 to 63 lower-case letters, digits and inner hyphens")
	}
	return nil
}
