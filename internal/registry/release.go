package registry

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"

	"github.com/rkeboot/rkeboot/internal/artifact"
	"github.com/rkeboot/rkeboot/internal/config"
	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/report"
)

// nodeCAFile is where the printed settings put the registry's CA on a node.
const nodeCAFile = "/etc/rancher/registry-ca.pem"

// Options are the flags of `rkeboot mirror`.
type Options struct {
	To     string
	Arch   string
	CAFile string
}

// Mirrored describes a release's images in a registry.
type Mirrored struct {
	Version distro.Version `json:"version"`
	Images  []Copy         `json:"images"`
	// Settings is the YAML that has a node pull from there.
	Settings string `json:"settings"`
}

// Text is only the settings, so that it can be appended to a file.
func (m Mirrored) Text() string { return m.Settings }

// MirrorRelease copies the images that file selects: from the archives of a
// local source, or else from their own registries by the release's lists.
func MirrorRelease(ctx context.Context, out *report.Output, file *config.File, options Options) (*Mirrored, error) {
	target, err := ParseTarget(options.To)
	if err != nil {
		return nil, err
	}
	transport, ca, err := transportFor(file, options.CAFile)
	if err != nil {
		return nil, err
	}
	if len(file.Artifact.Images) == 0 { // `none` is what a node that pulls them says
		file.Artifact.Images = nil
	}
	release, err := artifact.Resolve(ctx, out, artifact.Request{File: file, Settings: file.Settings, Arch: options.Arch, Purpose: artifact.Mirror})
	if err != nil {
		return nil, err
	}
	defer release.Close()
	m, err := NewMirror(out, transport, target, release.Arch)
	if err != nil {
		return nil, err
	}
	out.Stepf("mirroring %s for %s to %s", release.Version, release.Arch, target)
	if err := m.copyRelease(ctx, release); err != nil {
		return nil, err
	}
	return m.describe(release.Version, ca)
}

// transportFor trusts the registry's CA beside the one for downloads.
func transportFor(file *config.File, caFile string) (*http.Transport, []byte, error) {
	client, err := artifact.NewClient(file)
	if err != nil {
		return nil, nil, err
	} else if caFile == "" {
		return client.Transport, nil, nil
	}
	text, err := os.ReadFile(caFile)
	var ca []byte // only certificates are passed on: the file may hold a key too
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			ca = append(ca, pem.EncodeToMemory(block)...)
		}
	}
	trust := client.Transport.TLSClientConfig
	if err == nil && trust.RootCAs == nil {
		trust.RootCAs, err = x509.SystemCertPool()
	}
	if err == nil && !trust.RootCAs.AppendCertsFromPEM(ca) {
		err = fmt.Errorf("%s holds no PEM certificate", caFile)
	}
	if err != nil {
		return nil, nil, report.Failf(report.Invalid, "--ca-file: %w", err).Fixf("name the PEM file of the registry's CA")
	}
	return client.Transport, ca, nil
}

func (m *Mirror) copyRelease(ctx context.Context, release *artifact.Release) error {
	assets := release.Work.Install
	for _, asset := range assets {
		err := m.CopyArchive(ctx, Archive{asset.Name, func(ctx context.Context, consume func(io.Reader) error) error {
			return release.ReadArchive(ctx, m.out, asset, consume)
		}})
		if err != nil {
			return err
		}
	}
	if slices.ContainsFunc(assets, func(asset artifact.Asset) bool { return asset.Kind == artifact.Images }) {
		return nil
	}
	references, err := release.ImageList(ctx, m.out)
	if err != nil {
		return err
	}
	return m.CopyList(ctx, references)
}

func (m *Mirror) describe(version distro.Version, ca []byte) (*Mirrored, error) {
	copies := m.Copies()
	if len(copies) == 0 {
		return nil, report.Failf(report.Unverified, "the release's image lists are empty").Fixf("copy them from the release again")
	}
	present := slices.DeleteFunc(slices.Clone(copies), func(c Copy) bool { return c.Pushed })
	m.out.Stepf("%s has %d images: %d pushed, %d there already", m.target, len(copies), len(copies)-len(present), len(present))
	if m.LoggedIn() {
		m.out.Stepf("unless anyone may pull from it, the nodes also need registries.configs.%q.auth", m.target.Host())
	}

	var settings struct {
		Registries *config.Registries `yaml:"registries"`
		Files      map[string]string  `yaml:"files,omitempty"`
	}
	var caFile string
	if ca != nil {
		caFile, settings.Files = nodeCAFile, map[string]string{nodeCAFile: string(ca)}
	}
	settings.Registries = m.target.Registries(copies, caFile)
	return &Mirrored{version, copies, string(config.Encode(settings))}, nil
}
