package node

import (
	"context"
	"maps"
	"os"

	"github.com/rkeboot/rkeboot/internal/artifact"
	"github.com/rkeboot/rkeboot/internal/checks"
	"github.com/rkeboot/rkeboot/internal/config"
	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/host"
	"github.com/rkeboot/rkeboot/internal/plan"
	"github.com/rkeboot/rkeboot/internal/report"
)

func (r *run) readFile(ctx context.Context) error {
	r.host.State.Seen = maps.Clone(r.host.State.Seen)
	if r.host.State.Seen == nil {
		r.host.State.Seen = map[string]string{}
	}
	find := r.namedDocument
	if r.Config == "" {
		find = r.discoveredDocument
	}
	document, err := find(ctx)
	if err != nil {
		return err
	}
	return r.parse(document)
}

func (r *run) parse(document config.Document) (err error) {
	if r.file, err = config.Parse(document, checks.IDs()...); err == nil {
		r.out.Learn(r.file.Secrets()...)
	}
	return err
}

func (r *run) namedDocument(ctx context.Context) (config.Document, error) {
	document, err := config.Read(ctx, r.out, r.Config, r.Stdin)
	if err == nil {
		r.supersede(document)
	}
	return document, err
}

// discoveredDocument returns the first source's document if its content is
// new, and else the kept file.
func (r *run) discoveredDocument(context.Context) (config.Document, error) {
	state := r.host.State
	for document, err := range config.Discover(r.root) {
		if err != nil {
			return document, err
		}
		if state.Kept.Text == "" || state.Seen[document.Origin] != host.Digest([]byte(document.Text)) {
			r.supersede(document)
			return document, nil
		}
		break
	}
	if state.Kept.Text == "" {
		return state.Kept, report.Failf(report.Invalid, "found no rkeboot file in /etc/rkeboot/config.yaml, the user-data or a config drive").
			Fixf("name one with --config")
	}
	return state.Kept, nil
}

// supersede marks the sources that document makes old: those that say the
// same, and those that were there before anything else was applied. An edit
// that nobody has applied yet stays new.
func (r *run) supersede(document config.Document) {
	seen := r.host.State.Seen
	for source, err := range config.Discover(r.root) {
		if err == nil && (seen[source.Origin] == "" || source.Text == document.Text) {
			seen[source.Origin] = host.Digest([]byte(source.Text))
		}
	}
}

// identify settles what the file means on this host, and judges it as that.
func (r *run) identify() (distro.Layout, error) {
	embedded, err := artifact.Embedded()
	if err != nil {
		return distro.Layout{}, err
	}
	layout := plan.Identify(r.file, r.host, embedded)
	return layout, r.file.Check(layout.Distro, layout.Role, r.file.Version)
}

func (r *run) configure(context.Context) error {
	layout, err := r.identify()
	if err != nil {
		return err
	}
	if layout.Role == "" {
		return report.Failf(report.Invalid, "%s has neither `server` nor `role`", r.file.Document.Origin).
			Fixf("set `server` to join a cluster, or `role: server` to found one")
	}
	r.plan = plan.Configure(r.file, r.host, layout, r.Overwrite)
	r.out.Learn(r.plan.Before.Secrets()...)
	r.out.Learn(r.plan.After.Secrets()...)
	if os.Geteuid() != 0 { // a plain user's checks make do with what can be read
		return nil
	}
	return r.host.Files.Err()
}
