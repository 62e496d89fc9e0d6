package registry

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"path"
	"slices"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/sync/errgroup"

	"github.com/rkeboot/rkeboot/internal/report"
)

// Archive is an image archive that can be read more than once.
type Archive struct {
	Name string
	// Read gives consume a plain tar stream, and fails if that was not genuine.
	Read func(ctx context.Context, consume func(io.Reader) error) error
}

// pending is an image that the target lacks.
type pending struct {
	archived
	*slot
}

// layerPush is a layer, and the repositories that need it.
type layerPush struct {
	repositories []name.Repository
	pushed       *v1.Descriptor
}

// CopyArchive reads the archive twice, from start to end: for its table of
// contents, which may stand anywhere, and for the layers of the images that the
// target lacks. No tag moves before both readings are verified.
func (m *Mirror) CopyArchive(ctx context.Context, archive Archive) error {
	images, err := m.imagesIn(ctx, archive)
	if err != nil {
		return err
	}
	missing, err := m.missing(ctx, images)
	if err != nil || len(missing) == 0 {
		return err
	}
	layers := map[string]*layerPush{}
	for _, image := range missing {
		for _, entry := range image.layers {
			layer := cmp.Or(layers[entry], &layerPush{})
			layer.repositories = append(layer.repositories, image.slot.tag.Repository)
			layers[entry] = layer
		}
	}
	if err := archive.Read(ctx, func(r io.Reader) error { return m.pushLayers(ctx, r, layers) }); err != nil {
		return err
	}
	return each(ctx, missing, func(ctx context.Context, _ int, image pending) error {
		manifest, err := m.pushConfig(ctx, image, layers)
		if err != nil {
			return m.pushFailure(image.slot.tag, err)
		}
		return m.fill(ctx, image.slot, manifest)
	})
}

func (m *Mirror) imagesIn(ctx context.Context, archive Archive) (images []archived, err error) {
	unusable := func(err error) error {
		return report.Failf(report.Unverified, "%s cannot be mirrored: %w", archive.Name, err).
			Fixf("make it with `docker save NAME:TAG` or `ctr image export`, for %s", m.platform)
	}
	err = archive.Read(ctx, func(r io.Reader) error {
		contents, err := readContents(r)
		if err == nil {
			images, err = contents.images()
		}
		if err != nil {
			return unusable(err)
		}
		return nil
	})
	images = slices.DeleteFunc(images, func(image archived) bool { return !m.wants(image.platform) })
	if err == nil && len(images) == 0 {
		err = unusable(fmt.Errorf("it holds no named image for %s", m.platform))
	}
	return images, err
}

func (m *Mirror) missing(ctx context.Context, images []archived) ([]pending, error) {
	all := make([]pending, len(images))
	err := each(ctx, images, func(ctx context.Context, i int, image archived) error {
		config, _, err := v1.SHA256(bytes.NewReader(image.config))
		if all[i].archived = image; err == nil {
			all[i].slot, err = m.slotFor(ctx, image.tag, config)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(all, func(image pending) bool { return image.filled }), nil
}

// pushLayers sets each wanted layer aside on disk, so that the stream moves on
// while it is sent, and a broken upload can be sent again.
func (m *Mirror) pushLayers(ctx context.Context, r io.Reader, layers map[string]*layerPush) (err error) {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallel)
	defer func() { err = cmp.Or(group.Wait(), err) }()
	for archive, seen := tar.NewReader(r), map[string]bool{}; ctx.Err() == nil; {
		header, err := archive.Next()
		if err == io.EOF {
			return nil
		} else if err != nil {
			return err
		}
		entry := path.Clean(header.Name)
		if layer := layers[entry]; layer != nil && header.Typeflag == tar.TypeReg && !seen[entry] {
			seen[entry] = true
			blob, err := spool(func(w io.Writer) error {
				_, err := io.Copy(w, archive)
				return err
			})
			if err != nil {
				return err
			}
			group.Go(func() error { return m.pushLayer(ctx, blob, layer) })
		}
	}
	return ctx.Err()
}

// pushLayer sends the bytes at most once: further repositories mount them from the first.
func (m *Mirror) pushLayer(ctx context.Context, blob *spooled, push *layerPush) error {
	defer blob.close()
	if err := blob.compress(); err != nil {
		return err
	}
	layer, err := partial.CompressedToLayer(blob)
	if err != nil {
		return err
	}
	for _, repository := range push.repositories {
		if err := m.pusher.Upload(ctx, repository, layer); err != nil {
			return m.pushFailure(repository, err)
		}
		layer = &remote.MountableLayer{Layer: layer, Reference: repository.Digest(blob.described.Digest.String())}
	}
	push.pushed = &blob.described
	return nil
}

// pushConfig sends an image's last blob and returns its manifest.
func (m *Mirror) pushConfig(ctx context.Context, image pending, layers map[string]*layerPush) (manifest, error) {
	config := static.NewLayer(image.config, types.OCIConfigJSON)
	if err := m.pusher.Upload(ctx, image.slot.tag.Repository, config); err != nil {
		return manifest{}, err
	}
	described, err := partial.Descriptor(config)
	if err != nil {
		return manifest{}, err
	}
	content := v1.Manifest{SchemaVersion: 2, MediaType: types.OCIManifestSchema1, Config: *described, Layers: []v1.Descriptor{}}
	for _, entry := range image.layers {
		content.Layers = append(content.Layers, *layers[entry].pushed)
	}
	return newManifest(content.MediaType, content)
}

// each calls do for a few items at a time, until one fails.
func each[T any](ctx context.Context, items []T, do func(ctx context.Context, i int, item T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallel)
	for i, item := range items {
		group.Go(func() error { return do(ctx, i, item) })
	}
	return group.Wait()
}
