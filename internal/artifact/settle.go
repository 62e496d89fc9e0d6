package artifact

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/fetch"
	"github.com/rkeboot/rkeboot/internal/report"
)

const originInstalled = "the installed program"

// settleVersion takes the first of: the held version, the file's, a local
// source's, the written channel's, the installed one, the stable channel's.
func (r *Release) settleVersion(ctx context.Context, out *report.Output) error {
	r.Pinned = true
	switch {
	case !r.Hold.IsZero():
		r.Version, r.Origin = r.Hold, "held"
		return nil
	case !r.File.Version.IsZero():
		r.Version, r.Origin = r.File.Version, "the file"
		return nil
	case r.receiptIsCurrent() && r.Receipt.pinnedBy(r.pin()):
		r.Version, r.Origin = r.Installed, "artifact.sha256"
		return nil
	}
	if locals := r.localSources(); len(locals) > 0 {
		err := r.settleLocally(ctx, out, locals)
		if err == nil || len(locals) == len(r.sources) || r.Installed.IsZero() && r.File.Artifact.ChannelURL == "" {
			return err
		}
	}
	if r.File.Channel == "" && !r.Installed.IsZero() {
		r.Version, r.Origin = r.Installed, originInstalled
		return nil
	}
	channel := cmp.Or(r.File.Channel, "stable")
	version, err := r.askChannel(ctx, channel)
	if isUnverified(err) && !r.Installed.IsZero() {
		out.Warnf("staying on %s: %v", r.Installed, err)
		r.Version, r.Origin = r.Installed, originInstalled
		return nil
	}
	r.Version, r.Origin, r.Pinned = version, "channel "+channel, false
	return err
}

func (r *Release) settleLocally(ctx context.Context, out *report.Output, locals []string) error {
	var first error
	for _, address := range locals {
		c, err := r.catalog(ctx, out, address)
		// A first bake has nothing to decide by the version, so it unpacks the
		// program alongside the images.
		if later := r.Purpose == Bake && r.Installed.IsZero() && len(r.sources) == 1; err == nil && !later {
			err = r.learnVersion(ctx, out, c)
		}
		if err == nil {
			r.Version, r.Origin = c.version, address
			return nil
		}
		first = cmp.Or(first, err)
	}
	// The disk that brought the release need not stay.
	brought := r.Receipt.Baked || slices.Contains(locals, r.Receipt.Source)
	if r.receiptIsCurrent() && brought && !slices.ContainsFunc(locals, holdsAnything) {
		r.Version, r.Origin = r.Installed, originInstalled
		return nil
	}
	return first
}

// holdsAnything is false for a missing path and for a bare mount point.
func holdsAnything(address string) bool {
	entries, err := os.ReadDir(address)
	return address == embeddedName || len(entries) > 0 || err != nil && !errors.Is(err, fs.ErrNotExist)
}

func (r *Release) askChannel(ctx context.Context, channel string) (distro.Version, error) {
	server := r.File.Artifact.ChannelURL
	if server == "" && !r.usesUpstream() {
		return distro.Version{}, report.Failf(report.Invalid, "%s cannot tell which version is %s, and no public host is asked once artifact.source is set", display(r.sources[0]), channel).
			Fixf("set version, or name a channel server in artifact.channel-url")
	}
	client, err := r.client()
	if err != nil {
		return distro.Version{}, err
	}
	address := strings.TrimSuffix(cmp.Or(server, r.Layout.Distro.ChannelsURL()), "/") + "/" + url.PathEscape(channel)
	location, err := client.Location(ctx, address)
	if isMissing(err) {
		return distro.Version{}, unverified("channel %s: %w", channel, err).Fixf("use stable, latest or a minor such as v1.35, or set version")
	} else if err != nil {
		return distro.Version{}, unreadable(fmt.Errorf("channel %s: %w", channel, remoteError{err}))
	}
	version, _ := distro.ParseVersion(path.Base(location.Path))
	if version.Distro != r.Layout.Distro {
		return distro.Version{}, unverified("channel %s leads to %s, which is no release of %s", channel, fetch.Display(location.String()), r.Layout.Distro).
			Fixf("check artifact.channel-url, or set version")
	}
	return version, nil
}
