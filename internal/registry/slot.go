package registry

import (
	"context"
	"encoding/json"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/rkeboot/rkeboot/internal/report"
)

// slot is one platform's place under a tag of the target. The tag keeps its
// other platforms, so a run for arm64 does not break the amd64 nodes.
type slot struct {
	source, tag name.Tag
	filled      bool            // with this very image
	others      []v1.Descriptor // the other platforms' manifests
}

// slotFor looks the tag up. An image is known by the digest of its
// configuration, which covers its layers however they are compressed.
func (m *Mirror) slotFor(ctx context.Context, source name.Tag, config v1.Hash) (*slot, error) {
	s := &slot{source: source, tag: m.target.tagFor(source)}
	if rival := m.claim(s.tag, familiar(source)); rival != familiar(source) {
		return nil, report.Failf(report.Invalid, "%s and %s would both become %s", rival, familiar(source), s.tag).
			Fixf("mirror one of them to another project")
	}
	if err := m.readSlot(ctx, s, config); err != nil && faultOf(err) != absent {
		return nil, m.pushFailure(s.tag, err)
	}
	if s.filled {
		m.record(s)
	}
	return s, nil
}

// claim returns the first source that went to tag.
func (m *Mirror) claim(tag name.Tag, source string) string {
	first, _ := m.claims.LoadOrStore(tag.Name(), source)
	return first.(string)
}

func (m *Mirror) readSlot(ctx context.Context, s *slot, config v1.Hash) error {
	found, err := m.puller.Get(ctx, s.tag)
	if err != nil {
		return err
	}
	held, err := platformsOf(found)
	if err != nil {
		return err
	}
	for _, manifest := range held {
		if !m.wants(manifest.Platform) {
			s.others = append(s.others, manifest)
		}
	}
	if len(s.others) == len(held) {
		return nil
	}
	image, err := found.Image()
	if err != nil {
		return err
	}
	present, err := image.ConfigName()
	s.filled = present == config
	return err
}

func platformsOf(found *remote.Descriptor) ([]v1.Descriptor, error) {
	if found.MediaType.IsIndex() {
		var index v1.IndexManifest
		err := json.Unmarshal(found.Manifest, &index)
		return index.Manifests, err
	}
	image, err := found.Image()
	if err != nil {
		return nil, err
	}
	config, err := image.ConfigFile()
	if err != nil {
		return nil, err
	}
	found.Platform = config.Platform()
	return []v1.Descriptor{found.Descriptor}, nil
}

// pushable is an image, or only the manifest of one whose blobs are in place.
type pushable interface {
	remote.Taggable
	partial.Describable
}

// fill pushes an image and points the tag at it.
func (m *Mirror) fill(ctx context.Context, s *slot, image pushable) error {
	if err := m.tag(ctx, s, image); err != nil {
		return m.pushFailure(s.tag, err)
	}
	m.record(s)
	return nil
}

func (m *Mirror) tag(ctx context.Context, s *slot, image pushable) error {
	if len(s.others) == 0 {
		return m.pusher.Push(ctx, s.tag, image)
	}
	own, err := partial.Descriptor(image)
	if err != nil {
		return err
	}
	if err := m.pusher.Push(ctx, s.tag.Digest(own.Digest.String()), image); err != nil {
		return err
	}
	manifests := append(s.others, v1.Descriptor{MediaType: own.MediaType, Size: own.Size, Digest: own.Digest, Platform: &m.platform})
	index, err := newManifest(types.OCIImageIndex, v1.IndexManifest{SchemaVersion: 2, MediaType: types.OCIImageIndex, Manifests: manifests})
	if err != nil {
		return err
	}
	return m.pusher.Put(ctx, s.tag, index)
}

// manifest is a document that rkeboot composed.
type manifest struct {
	partial.Describable
	text []byte
}

func newManifest[T v1.Manifest | v1.IndexManifest](mediaType types.MediaType, content T) (manifest, error) {
	text, err := json.Marshal(content)
	return manifest{static.NewLayer(text, mediaType), text}, err
}

func (m manifest) RawManifest() ([]byte, error) { return m.text, nil }
