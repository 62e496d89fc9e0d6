package registry

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// What is kept in memory of an archive, whatever its size.
const (
	maxDocumentSize = 4 << 20
	maxContentsSize = 32 << 20
	entryCost       = 128
)

// contents is an image archive without its layers.
type contents struct {
	documents map[string][]byte
	// files maps each entry to the one that holds its bytes: `docker save`
	// links a layer that several images share.
	files map[string]string
}

// archived is one tag of an archive.
type archived struct {
	tag      name.Tag
	config   []byte
	platform *v1.Platform
	layers   []string // entries
}

func readContents(r io.Reader) (*contents, error) {
	c := &contents{documents: map[string][]byte{}, files: map[string]string{}}
	archive := tar.NewReader(r)
	body := bufio.NewReader(archive)
	for kept := 0; kept < maxContentsSize; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return c, nil
		} else if err != nil {
			return nil, err
		}
		entry := path.Clean(header.Name)
		switch header.Typeflag {
		case tar.TypeSymlink:
			c.files[entry] = path.Join(path.Dir(entry), header.Linkname)
		case tar.TypeLink:
			c.files[entry] = path.Clean(header.Linkname)
		case tar.TypeReg:
			c.files[entry] = entry
			body.Reset(archive)
			if first, _ := body.Peek(1); header.Size <= maxDocumentSize && bytes.ContainsAny(first, "{[") {
				if c.documents[entry], err = io.ReadAll(body); err != nil {
					return nil, err
				}
			}
		}
		kept += entryCost + len(entry) + len(c.files[entry]) + len(c.documents[entry])
	}
	return nil, errors.New("its manifests and file names exceed 32 MiB")
}

// images reads docker's table of contents, or else OCI's.
func (c *contents) images() (images []archived, err error) {
	if c.documents["manifest.json"] == nil {
		return c.indexed("index.json", "", 0)
	}
	var saved []struct {
		Config           string
		RepoTags, Layers []string
	}
	if err := c.decode("manifest.json", &saved); err != nil {
		return nil, err
	}
	for _, image := range saved {
		for _, tag := range image.RepoTags {
			found, err := c.image(tag, image.Config, image.Layers)
			if err != nil {
				return nil, err
			}
			images = append(images, found)
		}
	}
	return images, nil
}

// indexed returns the images under an OCI index or manifest.
func (c *contents) indexed(entry, tag string, depth int) (images []archived, err error) {
	var document struct {
		Manifests, Layers []v1.Descriptor
		Config            *v1.Descriptor
	}
	if err := c.decode(entry, &document); err != nil {
		return nil, err
	}
	if document.Config != nil {
		var layers []string
		for _, layer := range document.Layers {
			layers = append(layers, blobEntry(layer))
		}
		image, err := c.image(tag, blobEntry(*document.Config), layers)
		return []archived{image}, err
	}
	const maxDepth = 2 // the archive's index, then an image's platforms
	for _, child := range document.Manifests {
		// OCI's own annotation may hold a bare tag, which names no repository.
		named := cmp.Or(tag, child.Annotations["io.containerd.image.name"], child.Annotations["org.opencontainers.image.ref.name"])
		if _, held := c.files[blobEntry(child)]; !held || !strings.ContainsAny(named, ":/") || depth == maxDepth {
			continue
		}
		found, err := c.indexed(blobEntry(child), named, depth+1)
		if err != nil {
			return nil, err
		}
		images = append(images, found...)
	}
	return images, nil
}

func blobEntry(blob v1.Descriptor) string {
	return path.Join("blobs", blob.Digest.Algorithm, blob.Digest.Hex)
}

func (c *contents) image(tag, config string, layers []string) (image archived, err error) {
	if image.tag, err = name.NewTag(tag); err != nil {
		return image, err
	}
	var file v1.ConfigFile
	if err := c.decode(config, &file); err != nil {
		return image, err
	}
	image.config, image.platform = c.documents[c.files[path.Clean(config)]], file.Platform()
	for _, layer := range layers {
		entry := c.files[path.Clean(layer)]
		if entry == "" || c.files[entry] != entry {
			return image, fmt.Errorf("it lacks %s, a layer of %s", layer, tag)
		}
		image.layers = append(image.layers, entry)
	}
	return image, nil
}

func (c *contents) decode(entry string, into any) error {
	text := c.documents[c.files[path.Clean(entry)]]
	if text == nil {
		return fmt.Errorf("it lacks %s", entry)
	}
	if err := json.Unmarshal(text, into); err != nil {
		return fmt.Errorf("%s: %w", entry, err)
	}
	return nil
}
