package artifact

import (
	"archive/tar"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/klauspost/compress/zstd"

	"github.com/rkeboot/rkeboot/internal/distro"
)

// glanceSize is how much is unpacked of an archive that the sums vouch for.
// Upstream puts the table of contents first.
const glanceSize = 256 << 10

// Contents is what an image archive holds.
type Contents struct {
	Tags      []string
	Platforms []string // such as linux/amd64
}

// Inspect reads a whole image archive as upstream would. Its error says why
// upstream would skip the file or fail on it.
func Inspect(ctx context.Context, file string) (Contents, error) {
	return inspectFile(ctx, file, path.Base(file), maxArchiveSize)
}

// glance returns what the start of an archive tells, which may be nothing.
func glance(ctx context.Context, file, name string) Contents {
	contents, _ := inspectFile(ctx, file, name, glanceSize)
	return contents
}

func inspectFile(ctx context.Context, file, name string, limit int64) (Contents, error) {
	_, named := splitName(name)
	if named == nil || named.skipped {
		return Contents{}, errors.New("its suffix is not one that is imported, such as .tar, .tar.gz or .tar.zst")
	}
	packed, err := os.Open(file)
	if err != nil {
		return Contents{}, err
	}
	defer packed.Close()
	defer context.AfterFunc(ctx, func() { _ = packed.Close() })()
	buffered := buffer(packed)
	if head, _ := buffered.Peek(headSize); limit == glanceSize {
		narrowWindow(head)
	}
	plain, err := named.open(buffered, upstreamWindow)
	if err != nil {
		return Contents{}, fmt.Errorf("it is not a %s file: %w", named.suffixes[0], err)
	}
	defer plain.Close()
	contents, err := readContents(limited(plain, limit))
	if errors.Is(err, zstd.ErrWindowSizeExceeded) || errors.Is(err, zstd.ErrDecoderSizeExceeded) {
		err = errors.New("its zstd window is larger than the 32 MiB (--long=25) that can be imported")
	}
	return contents, errors.Join(ctx.Err(), err)
}

// readContents reads docker's and OCI's layout. With an error it still returns
// what came before.
func readContents(r io.Reader) (Contents, error) {
	var contents Contents
	indexed := false
	for archive := tar.NewReader(r); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err == nil && header.Size <= maxTextSize {
			name := path.Clean(header.Name)
			indexed = indexed || name == "manifest.json" || name == "index.json"
			err = contents.read(name, json.NewDecoder(archive))
		}
		if err != nil {
			return contents, fmt.Errorf("it cannot be read as an image archive: %w", err)
		}
	}
	if !indexed {
		return contents, errors.New("it has neither manifest.json nor index.json, so it is not from `docker save` or an OCI export")
	}
	_, err := io.Copy(io.Discard, r) // to the compression's own checksum
	return contents, err
}

func (c *Contents) read(name string, entry *json.Decoder) error {
	switch name {
	case "manifest.json":
		var images []struct{ RepoTags []string }
		err := entry.Decode(&images)
		for _, image := range images {
			c.Tags = append(c.Tags, image.RepoTags...)
		}
		return err
	case "index.json":
		var index struct {
			Manifests []struct{ Annotations map[string]string }
		}
		err := entry.Decode(&index)
		for _, image := range index.Manifests {
			if tag := image.Annotations["io.containerd.image.name"]; tag != "" {
				c.Tags = append(c.Tags, tag)
			}
		}
		return err
	}
	// Configurations and layers are named alike, and only the former decode.
	var config struct {
		OS, Architecture string
		RootFS           *struct{}
	}
	if entry.Decode(&config) == nil && config.RootFS != nil && config.Architecture != "" && config.OS != "unknown" {
		if platform := config.OS + "/" + config.Architecture; !slices.Contains(c.Platforms, platform) && len(c.Platforms) < maxEntries {
			c.Platforms = append(c.Platforms, platform)
		}
	}
	return nil
}

// Fits returns an error if the images are of another release or CPU.
func (c Contents) Fits(version distro.Version, arch string) error {
	if len(c.Platforms) > 0 && !slices.Contains(c.Platforms, "linux/"+arch) {
		return fmt.Errorf("its images are for %s, not linux/%s", strings.Join(c.Platforms, " and "), arch)
	}
	if releases := c.releases(version.Distro); len(releases) > 0 && !slices.Contains(releases, version) {
		return fmt.Errorf("its images are those of %s, not the wanted %s", releases[0], version)
	}
	return nil
}

// releases returns the versions whose runtime image is there, in any registry.
func (c Contents) releases(d *distro.Distro) []distro.Version {
	var versions []distro.Version
	for _, reference := range c.Tags {
		repository, tag, _ := strings.Cut(path.Base(reference), ":")
		if version, err := distro.ParseVersion(tag); err == nil && repository == path.Base(d.RuntimeRepository()) {
			versions = append(versions, version)
		}
	}
	return versions
}
