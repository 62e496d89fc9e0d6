package artifact

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/host"
	"github.com/rkeboot/rkeboot/internal/report"
)

// patienceWithChoice is how long a busy server is awaited when the list has another source.
const patienceWithChoice = 15 * time.Second

// catalog is an opened source, with the sums that vouch for its files.
type catalog struct {
	source
	version distro.Version // zero until something tells it

	sums     map[string]string
	sumsText []byte
	manifest string           // digest; empty if the source is no bundle
	sizes    map[string]int64 // nil for a server, which cannot be listed
	extras   []Asset
	trust    string

	program *unpacked // if it was needed to tell the version
}

func (c *catalog) close() {
	if closer, ok := c.source.(io.Closer); ok {
		_ = closer.Close()
	}
	if c.program != nil {
		_ = c.program.file.Close()
	}
}

// catalog opens the source at address, once.
func (r *Release) catalog(ctx context.Context, out *report.Output, address string) (*catalog, error) {
	if c := r.catalogs[address]; c != nil {
		return c, nil
	}
	c := new(catalog)
	err := r.connect(c, address)
	if err == nil {
		err = r.readSums(ctx, out, c)
	}
	if err != nil {
		c.close()
		return nil, err
	}
	r.catalogs[address] = c
	return c, nil
}

func (r *Release) connect(c *catalog, address string) error {
	switch {
	case address == embeddedName:
		bundle, err := r.payload.open()
		if err == nil {
			c.source = bundle
		}
		return err
	case strings.HasPrefix(address, "http://") && r.pin() == "":
		return report.Failf(report.Invalid, "%s is plain http, so its checksums prove nothing", display(address)).
			Fixf("set artifact.sha256 to the digest of %s, or use https", distro.SumsAsset(r.Arch))
	case isURL(address):
		client, err := r.client()
		if err == nil && address != r.sources[len(r.sources)-1] {
			client = client.WithPatience(patienceWithChoice)
		}
		c.source = mirrorOf(client, address, r.Version)
		return err
	}
	info, err := os.Stat(address)
	if err == nil && info.IsDir() {
		dir := directory(address)
		if nested := filepath.Join(address, r.Version.String()); host.Live.Exists(nested) {
			dir = directory(nested)
		}
		c.source = dir
		c.sizes, err = dir.list()
	} else if err == nil {
		c.source, err = openPacked(address)
	}
	if err != nil {
		return unreadable(err)
	}
	return nil
}

func (r *Release) readSums(ctx context.Context, out *report.Output, c *catalog) (err error) {
	name := distro.SumsAsset(r.Arch)
	_, isDirectory := c.source.(directory)
	_, isWeb := c.source.(web)
	var m manifest
	if _, listed := c.sizes[manifestName]; listed || !isDirectory && !isWeb {
		if m, err = r.readManifest(ctx, c); err != nil {
			return err
		}
	}
	if c.sumsText, err = readText(ctx, c, name); err != nil {
		return err
	}
	if c.sums, err = parseSums(c.sumsText); err != nil {
		return unusable(name+" in "+c.String(), err)
	}
	digest, pin := host.Digest(c.sumsText), r.pin()
	if isWeb && pin != "" && pin != digest { // the server may hold a bundle's directory
		m, _ = r.readManifest(ctx, c)
	}
	if c.manifest != "" && m.Sums.SHA256 != digest {
		return unusable(name+" in "+c.String(), fmt.Errorf("it is not the one that %s lists", manifestName))
	}
	switch {
	case pin == "" && c.String() == embeddedName:
		c.trust = "the manifest that this executable pins"
	case pin == "":
		c.trust = "the source's own sums, which detect corruption only"
	case pin == c.manifest:
		c.trust = "the manifest that artifact.sha256 pins"
	case pin == digest:
		c.trust = "the sums that artifact.sha256 pins"
		c.keepExtrasPinnedBy(r, out)
	default:
		found := "its " + name + " has sha256 " + digest
		if c.manifest != "" {
			found = "its manifest has sha256 " + c.manifest
		}
		return unverified("%s does not match artifact.sha256: %s", c, found).
			Fixf("check that the pin and the source are of the same release, and that nothing changed the file's line endings")
	}
	c.addInnerNames()
	sameProgram := func(i Installed) bool { return i.SHA256 != "" && i.SHA256 == c.sums[r.programAsset()] }
	if c.version.IsZero() && (digest == r.Receipt.Sums || slices.ContainsFunc(r.Receipt.Assets, sameProgram)) {
		c.version = r.Receipt.Version
	}
	return nil
}

func (r *Release) readManifest(ctx context.Context, c *catalog) (manifest, error) {
	data, err := readText(ctx, c, manifestName)
	if err != nil {
		return manifest{}, err
	}
	m, err := parseManifest(data)
	if err != nil {
		return manifest{}, unusable(c.String(), err)
	} else if m.Version.Distro != r.Layout.Distro || m.Arch != r.Arch {
		return manifest{}, unverified("%s holds %s for %s, not %s for %s", c, m.Version, m.Arch, r.Layout.Distro, r.Arch).
			Fixf("set distribution to match, or bundle again with the node's distribution and --arch")
	}
	c.version, c.manifest = m.Version, host.Digest(data)
	if c.sizes == nil {
		c.sizes = map[string]int64{}
	}
	for _, asset := range m.Assets {
		c.sizes[asset.Name] = asset.Size
		if asset.Kind == Extra {
			c.extras = append(c.extras, asset)
		}
	}
	return m, nil
}

// keepExtrasPinnedBy drops what only an unpinned manifest vouches for.
func (c *catalog) keepExtrasPinnedBy(r *Release, out *report.Output) {
	c.extras = slices.DeleteFunc(c.extras, func(extra Asset) bool {
		pinned := slices.ContainsFunc(r.extras, extra.sameBytes)
		if !pinned {
			out.Warnf("leaving out %s, which the pinned sums do not cover; pin the bundle's manifest to install it", extra.Name)
		}
		return !pinned
	})
}

// addInnerNames offers NAME.tar where there is a NAME.tar.xz that the sums do not know.
func (c *catalog) addInnerNames() {
	for _, name := range slices.Collect(maps.Keys(c.sizes)) {
		inner, packed := strings.CutSuffix(name, ".xz")
		if _, there := c.sizes[inner]; packed && !there && c.sums[name] == "" && c.sums[inner] != "" {
			c.sizes[inner] = 0
			delete(c.sizes, name)
		}
	}
}

var errNotHeld = errors.New("not in the source")

// asset returns the file of that name if the sums list it and the source has it.
func (c *catalog) asset(ctx context.Context, name string, kind Kind) (Asset, error) {
	asset := Asset{Name: name, Kind: kind, SHA256: c.sums[name]}
	size, held := c.sizes[name]
	if server, ok := c.source.(web); ok && c.sizes == nil && asset.SHA256 != "" {
		var err error
		if size, err = server.client.Size(ctx, server.url(name)); err != nil && !isMissing(err) {
			return asset, unreadable(remoteError{err})
		}
		held = err == nil
	}
	if !held || asset.SHA256 == "" {
		return asset, errNotHeld
	}
	asset.Size = max(size, 0)
	return asset, nil
}

func (a Asset) sameBytes(other Asset) bool { return a.SHA256 == other.SHA256 }
