// Package registry copies images into a private registry, and asks a node's
// registries for images as its containerd will.
package registry

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/rkeboot/rkeboot/internal/report"
)

// parallel is how many images, or layers of an archive, move at once.
const parallel = 4

// Mirror copies one platform's images to a target.
type Mirror struct {
	out      *report.Output
	target   Target
	platform v1.Platform
	keychain *keychain
	pusher   *remote.Pusher
	puller   *remote.Puller

	claims sync.Map // target tag to source
	mu     sync.Mutex
	copies []Copy
}

// Copy is one image in the target.
type Copy struct {
	Source string `json:"source"`
	Target string `json:"target"`
	// Pushed is false for an image that was there already.
	Pushed bool `json:"pushed"`

	registry string
}

// NewMirror returns a mirror that logs in with Docker's credentials.
func NewMirror(out *report.Output, base *http.Transport, target Target, arch string) (*Mirror, error) {
	m := &Mirror{out: out, target: target, platform: v1.Platform{OS: "linux", Architecture: arch}, keychain: newKeychain(out)}
	base = base.Clone()
	base.ResponseHeaderTimeout = 5 * time.Minute // a registry may copy a whole layer before it answers
	options := []remote.Option{
		remote.WithTransport(target.secure(base)),
		remote.WithAuthFromKeychain(m.keychain),
		remote.WithPlatform(m.platform),
		remote.WithUserAgent("rkeboot"),
	}
	var pushErr, pullErr error
	m.pusher, pushErr = remote.NewPusher(options...)
	m.puller, pullErr = remote.NewPuller(options...)
	return m, errors.Join(pushErr, pullErr)
}

// Copies returns the images that are in the target so far, in name order.
func (m *Mirror) Copies() []Copy {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.SortedFunc(slices.Values(m.copies), func(a, b Copy) int { return strings.Compare(a.Source, b.Source) })
}

// LoggedIn reports whether the target was given a credential.
func (m *Mirror) LoggedIn() bool { return m.keychain.used(m.target.registry) }

// CopyList copies images from their own registries, unchanged.
func (m *Mirror) CopyList(ctx context.Context, references []string) error {
	return each(ctx, references, func(ctx context.Context, _ int, reference string) error { return m.copyRemote(ctx, reference) })
}

func (m *Mirror) copyRemote(ctx context.Context, reference string) error {
	source, err := name.NewTag(reference)
	if err != nil {
		return report.Failf(report.Unverified, "the release's image list holds %q, which is no tagged image", reference)
	}
	image, config, err := m.pull(ctx, source)
	if err != nil {
		return report.Failf(report.Unverified, "pull %s: %w", reference, err).Fixf("%s", advice(err, source.Registry))
	}
	slot, err := m.slotFor(ctx, source, config)
	if err == nil && !slot.filled {
		err = m.fill(ctx, slot, image)
	}
	return err
}

// pull reads an image's description, and none of its layers.
func (m *Mirror) pull(ctx context.Context, source name.Tag) (v1.Image, v1.Hash, error) {
	found, err := m.puller.Get(ctx, source)
	if err != nil {
		return nil, v1.Hash{}, err
	}
	image, err := found.Image()
	if err != nil {
		return nil, v1.Hash{}, err
	}
	config, err := image.ConfigFile()
	if err != nil {
		return nil, v1.Hash{}, err
	} else if !m.wants(config.Platform()) {
		return nil, v1.Hash{}, fmt.Errorf("it is for %s, not %s", config.Platform(), m.platform)
	}
	digest, err := image.ConfigName()
	return image, digest, err
}

// wants also takes an image that names no platform.
func (m *Mirror) wants(platform *v1.Platform) bool {
	return platform == nil || platform.Satisfies(m.platform)
}

func (m *Mirror) record(s *slot) {
	c := Copy{Source: familiar(s.source), Target: s.tag.Name(), Pushed: !s.filled, registry: hostOf(s.source.Registry)}
	if c.Pushed {
		m.out.Stepf("pushed %s", c.Target)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if !slices.ContainsFunc(m.copies, func(other Copy) bool { return other.Source == c.Source }) { // image sets overlap
		m.copies = append(m.copies, c)
	}
}

// pushFailure says what to do about an error of the target's.
func (m *Mirror) pushFailure(what fmt.Stringer, err error) error {
	if err == nil {
		return nil
	}
	return report.Failf(report.Unexpected, "push %s: %w", what, err).Fixf("%s", advice(err, m.target.registry))
}
