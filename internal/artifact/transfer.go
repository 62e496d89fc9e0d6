package artifact

import (
	"context"
	"errors"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"github.com/rkeboot/rkeboot/internal/fetch"
	"github.com/rkeboot/rkeboot/internal/report"
)

// parallelAssets bounds the memory of a release with many archives.
const parallelAssets = 3

// eachSource calls try on the sources in order until one works. A source that
// has failed is not tried again.
func (r *Release) eachSource(ctx context.Context, out *report.Output, try func(*catalog) error) error {
	for ; ; r.sources = r.sources[1:] {
		c, err := r.catalog(ctx, out, r.sources[0])
		if err == nil {
			err = try(c)
		}
		if _, elsewhere := errors.AsType[ownAddressError](err); elsewhere || !isUnverified(err) || len(r.sources) == 1 {
			return err
		}
		out.Warnf("%v; trying %s", err, display(r.sources[1]))
	}
}

// ownAddressError marks the failure of an extra archive, which no other source mends.
type ownAddressError struct{ error }

func (e ownAddressError) Unwrap() error { return e.error }

// attempt does the work from the planned source, and then from the later ones.
func (r *Release) attempt(ctx context.Context, out *report.Output, work func() error) error {
	if r.from == nil {
		return work()
	}
	return r.eachSource(ctx, out, func(c *catalog) error {
		if c != r.from {
			if err := r.planFrom(ctx, out, c); err != nil {
				return err
			}
		}
		if len(r.Work.Install) > 0 {
			out.Stepf("verifying %s against %s", c, c.trust)
		}
		return work()
	})
}

// eachAsset calls do for all that is to be installed, side by side where the
// source allows. A download is parallel within itself.
func (r *Release) eachAsset(ctx context.Context, do func(context.Context, int, Asset) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelAssets)
	for _, asset := range r.Work.Install {
		from, _ := r.sourceOf(asset)
		_, remote := from.(web)
		_, sequential := from.(*compressed)
		if _, f := splitName(asset.Name); remote || sequential || f == xzFormat { // each xz decoder has a large dictionary
			group.SetLimit(1)
		}
	}
	for i, asset := range r.Work.Install {
		group.Go(func() error {
			if ctx.Err() != nil {
				return ctx.Err()
			}
			return asset.blame(do(ctx, i, asset))
		})
	}
	return group.Wait()
}

func (a Asset) blame(err error) error {
	if err != nil && a.address != "" {
		return ownAddressError{err}
	}
	return err
}

func (r *Release) sourceOf(asset Asset) (source, error) {
	switch {
	case asset.address == "":
		return r.from.source, nil
	case !isURL(asset.address):
		return directory(filepath.Dir(asset.address)), nil
	}
	client, err := r.client()
	return web{client, fetch.Display(asset.address), func(string) string { return asset.address }}, err
}

func (r *Release) open(ctx context.Context, out *report.Output, asset Asset) (*stream, error) {
	from, err := r.sourceOf(asset)
	if err != nil {
		return nil, err
	}
	return openStream(ctx, out, from, asset)
}
