package artifact

import (
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"

	"github.com/rkeboot/rkeboot/internal/distro"
)

const (
	manifestName   = "rkeboot-bundle.json"
	manifestFormat = 1
)

// manifest is a bundle's table of contents. Its digest pins the whole bundle.
type manifest struct {
	Format  int            `json:"format"`
	Version distro.Version `json:"version"`
	Arch    string         `json:"arch"`
	Sums    Asset          `json:"sums"`
	Assets  []Asset        `json:"assets"`
}

func (m manifest) files() []Asset { return append([]Asset{m.Sums}, m.Assets...) }

func (m manifest) lists(name string) bool {
	return slices.ContainsFunc(m.Assets, func(a Asset) bool { return a.Name == name })
}

func (m manifest) encode() ([]byte, error) {
	data, err := json.MarshalIndent(m, "", "  ")
	return append(data, '\n'), err
}

func parseManifest(data []byte) (manifest, error) {
	var header struct{ Format int }
	if err := json.Unmarshal(data, &header); err != nil {
		return manifest{}, fmt.Errorf("%s is damaged: %w", manifestName, err)
	}
	if header.Format > manifestFormat {
		return manifest{}, fmt.Errorf("the bundle has format %d and this rkeboot reads up to %d: it needs the newer rkeboot that made it", header.Format, manifestFormat)
	}
	var m manifest
	err := json.Unmarshal(data, &m)
	if err == nil && m.Version.IsZero() {
		err = errors.New("it names no version")
	}
	for _, file := range m.files() {
		if err == nil && (!isPlainName(file.Name) || file.Size < 0 || file.Size > maxArchiveSize) {
			err = fmt.Errorf("it lists %q with %d bytes", file.Name, file.Size)
		}
	}
	if err != nil {
		return manifest{}, fmt.Errorf("%s is damaged: %w", manifestName, err)
	}
	return m, nil
}

func isPlainName(name string) bool {
	return filepath.IsLocal(name) && name == path.Base(name) && name[0] != '.'
}
