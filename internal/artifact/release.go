// Package artifact finds a release of RKE2 or K3s, verifies it and installs or
// bundles it. [Resolve] decides and changes nothing; [Release.Stage] then moves
// each byte once, hashing it on the way.
package artifact

import (
	"cmp"
	"context"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/rkeboot/rkeboot/internal/config"
	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/fetch"
	"github.com/rkeboot/rkeboot/internal/host"
	"github.com/rkeboot/rkeboot/internal/report"
)

// Purpose is what a release is wanted for. It decides which images belong to it.
type Purpose int

// The purposes. Only Boot and Bake look at a host.
const (
	Boot Purpose = iota
	Bake
	Bundle
	Mirror // the image archives of a local source; no program
)

// Request is what [Resolve] decides from.
type Request struct {
	Root       host.Root
	File       *config.File
	Settings   config.Settings    // effective
	Registries *config.Registries // effective
	Layout     distro.Layout      // Bundle and Mirror need none
	Arch       string             // this machine's if empty
	Purpose    Purpose

	Installed   distro.Version
	Hold        distro.Version // wins over every other version
	KeepProgram bool           // it is a package manager's
	Receipt     Receipt
}

// Release is a settled release and the way to it. The caller must close it.
type Release struct {
	Request

	// Version is zero only when a bake's directory does not tell it without
	// unpacking; Stage then fills it in.
	Version distro.Version
	Origin  string // where Version came from
	Pinned  bool   // false if Version came through a channel
	Source  string // empty if none is needed
	Trust   string // which sums vouch for Source
	Work    Work

	sources  []string // those that have not failed
	catalogs map[string]*catalog
	from     *catalog // the one that Work is planned from
	payload  *payload
	client   func() (*fetch.Client, error)
	extras   []Asset // those of the file
	found    survey
}

// Resolve settles the version, the source and the work. It leaves the host
// untouched, and contacts no server if the wanted release is in place.
func Resolve(ctx context.Context, out *report.Output, request Request) (_ *Release, err error) {
	request.Arch = cmp.Or(request.Arch, runtime.GOARCH)
	if request.Layout.Distro == nil {
		embedded, err := Embedded()
		if err != nil {
			return nil, err
		}
		request.Layout.Distro = cmp.Or(request.File.Distro, embedded, distro.RKE2)
	}
	r := &Release{
		Request:  request,
		catalogs: map[string]*catalog{},
		client:   sync.OnceValues(func() (*fetch.Client, error) { return NewClient(request.File) }),
	}
	if r.programAsset() == "" {
		return nil, report.Failf(report.Invalid, "%s has no release for the architecture %q", r.Layout.Distro, r.Arch).Fixf("use amd64 or arm64")
	}
	if r.payload, err = ownPayload(); err != nil {
		return nil, err
	}
	if r.extras, err = r.fileExtras(); err != nil {
		return nil, err
	}
	switch r.sources = r.File.Artifact.Source; {
	case len(r.sources) > 0:
	case r.payload != nil:
		r.sources = []string{embeddedName}
	default:
		r.sources = []string{r.Layout.Distro.ReleasesURL()}
	}
	if err = r.settleVersion(ctx, out); err == nil {
		err = r.plan(ctx, out)
	}
	if err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

// Close lets go of the sources.
func (r *Release) Close() {
	for _, c := range r.catalogs {
		c.close()
	}
	clear(r.catalogs)
}

func (r *Release) programAsset() string { return r.Layout.Distro.ProgramAsset(r.Arch) }

// pin is the file's. Where that may be of a version which is being held off,
// the digest that vouched for the installed one takes its place.
func (r *Release) pin() string {
	pin := strings.ToLower(r.File.Artifact.SHA256)
	held := !r.Hold.IsZero() && r.Hold == r.Installed && r.Hold != r.File.Version
	if held && pin != "" && r.receiptIsCurrent() && !r.Receipt.pinnedBy(pin) {
		return cmp.Or(r.Receipt.Manifest, r.Receipt.Sums, pin)
	}
	return pin
}

func (r *Release) installs() bool { return r.Purpose == Boot || r.Purpose == Bake }

// inPlace reports whether the wanted version is the installed one.
func (r *Release) inPlace() bool {
	unfinishedBake := r.Purpose == Bake && !r.receiptIsCurrent() && r.Root.Exists(BakedDir)
	return !r.Version.IsZero() && r.Version == r.Installed && !unfinishedBake
}

// receiptIsCurrent is false once another installer has changed the version.
func (r *Release) receiptIsCurrent() bool {
	return !r.Installed.IsZero() && r.Receipt.Version == r.Installed
}

// usesUpstream reports whether the user has left the choice of source open.
func (r *Release) usesUpstream() bool {
	return len(r.File.Artifact.Source) == 0 && r.payload == nil
}

func (r *Release) localSources() []string {
	return slices.DeleteFunc(slices.Clone(r.sources), isURL)
}
