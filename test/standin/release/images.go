package release

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/rkeboot/rkeboot/test/standin/wire"
)

// rke2ImageSets yields each archive's name suffix and images, in a fixed order.
func rke2ImageSets(version wire.Version) iter.Seq2[string, []string] {
	core := []string{
		version.RuntimeImage(),
		"rancher/hardened-kubernetes:" + version.Tag() + "-build20250814",
		"rancher/hardened-etcd:v3.5.21-k3s1-build20250612",
		"rancher/mirrored-pause:3.6",
	}
	sets := map[string][]string{"": slices.Concat(core, wire.SetImages["canal"]), "-core": core}
	for name, images := range wire.SetImages {
		sets["-"+name] = images
	}
	return func(yield func(string, []string) bool) {
		for _, suffix := range slices.Sorted(maps.Keys(sets)) {
			if !yield(suffix, sets[suffix]) {
				return
			}
		}
	}
}

func imageList(images []string) []byte {
	return []byte("docker.io/" + strings.Join(images, "\ndocker.io/") + "\n")
}

func (p *packer) archives(name string, images []string, extensions ...string) {
	for _, extension := range extensions {
		p.asset(name+extension, func(w io.Writer) error { return WriteImages(w, extension, p.arch, images...) })
	}
}

// WriteImages writes an archive as `docker save` does, compressed as the file name's ending says.
func WriteImages(w io.Writer, name, arch string, tags ...string) error {
	entries, err := savedImages(arch, tags)
	if err != nil {
		return err
	}
	var compressed io.WriteCloser
	switch path.Ext(name) {
	case ".gz":
		compressed = gzip.NewWriter(w)
	case ".zst":
		compressed, _ = zstd.NewWriter(w, zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.SpeedFastest))
	default:
		return writeTar(w, entries)
	}
	return errors.Join(writeTar(compressed, entries), compressed.Close())
}

func savedImages(arch string, tags []string) ([]entry, error) {
	type image struct {
		Config           string
		RepoTags, Layers []string
	}
	var (
		entries  []entry
		manifest []image
	)
	for _, tag := range tags {
		var layer bytes.Buffer
		if err := writeTar(&layer, []entry{{"image-name", 0o644, []byte(tag + " " + arch)}}); err != nil {
			return nil, err
		}
		layerDigest := sha256.Sum256(layer.Bytes())
		config := fmt.Appendf(nil,
			`{"architecture":%q,"os":"linux","config":{},"rootfs":{"type":"layers","diff_ids":["sha256:%x"]}}`, arch, layerDigest)
		configName, layerName := fmt.Sprintf("%x.json", sha256.Sum256(config)), fmt.Sprintf("%x/layer.tar", layerDigest)
		entries = append(entries, entry{layerName, 0o644, layer.Bytes()}, entry{configName, 0o644, config})
		manifest = append(manifest, image{configName, []string{tag}, []string{layerName}})
	}
	index, err := json.Marshal(manifest)
	return append(entries, entry{"manifest.json", 0o644, index}), err
}
