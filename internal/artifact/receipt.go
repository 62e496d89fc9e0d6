package artifact

import (
	"maps"
	"slices"

	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/host"
)

// Kind is an asset's part in a release.
type Kind string

// The kinds of asset.
const (
	Program Kind = "program"
	Images  Kind = "images"
	Extra   Kind = "extra-images" // the user's own
)

// Asset is one file of a release, as its source has it.
type Asset struct {
	Name   string `json:"name"`
	Kind   Kind   `json:"kind,omitempty"`
	Set    string `json:"set,omitempty"` // of images
	SHA256 string `json:"sha256,omitempty"`
	Size   int64  `json:"size,omitempty"` // 0 if unknown

	address string // of an extra archive that is not in the release's source
}

// Receipt says what was verified and installed, so that a later run, also in a
// copy of the image, needs neither the source nor to read a large file.
type Receipt struct {
	Version  distro.Version `json:"version"`
	Arch     string         `json:"arch"`
	Prefix   string         `json:"prefix"`
	Baked    bool           `json:"baked,omitempty"`
	Source   string         `json:"source,omitempty"`   // empty in an image, and after another installer
	Sums     string         `json:"sums,omitempty"`     // digest of the checksum file
	Manifest string         `json:"manifest,omitempty"` // digest of the bundle's manifest
	Assets   []Installed    `json:"assets"`
}

// Installed is an asset with the files that it became.
type Installed struct {
	Asset
	Files map[string]host.Fingerprint `json:"files"`
}

// Receipts is where the receipt is kept.
var Receipts = host.Record[Receipt]{Name: "receipt.json", Format: 1}

// BakedDir holds an image's archives, where no data disk will be mounted over
// them. The images directory has links to them.
const BakedDir = host.StateDir + "/images"

// Fingerprint returns what is known of an installed file; zero if nothing is.
func (r Receipt) Fingerprint(path string) host.Fingerprint {
	for _, asset := range r.Assets {
		if fingerprint, ok := asset.Files[path]; ok {
			return fingerprint
		}
	}
	return host.Fingerprint{}
}

// pinnedBy reports whether digest is that of the installed release's sums or manifest.
func (r Receipt) pinnedBy(digest string) bool {
	return digest != "" && (digest == r.Sums || digest == r.Manifest)
}

func (i Installed) paths() []string { return slices.Sorted(maps.Keys(i.Files)) }
