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
	List    Kind = "image-list"   // in a bundle, for a set that it has no archive of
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

// provenance returns the new receipt without its assets.
func (r *Release) provenance() Receipt {
	var receipt Receipt
	if r.inPlace() && r.receiptIsCurrent() {
		receipt = r.Receipt
	}
	receipt.Version, receipt.Arch, receipt.Prefix, receipt.Assets = r.Version, r.Arch, r.Layout.Prefix, nil
	if r.from != nil {
		receipt.Source, receipt.Sums, receipt.Manifest = r.from.String(), host.Digest(r.from.sumsText), r.from.manifest
	}
	if r.Purpose == Bake { // a mirror may have its key in the URL's path
		receipt.Baked, receipt.Source = true, ""
	}
	return receipt
}

// receipt lists what was kept and what is fresh, and has batch remove the files
// that a fresh asset no longer brings.
func (r *Release) receipt(batch *host.Batch, fresh []Installed) (Receipt, error) {
	receipt := r.provenance()
	receipt.Assets = fresh
	replaced := func(old Installed) bool {
		return slices.ContainsFunc(fresh, func(i Installed) bool { return i.Name == old.Name })
	}
	for _, old := range r.Receipt.Assets {
		for _, name := range old.paths() {
			if replaced(old) && receipt.Fingerprint(name).SHA256 == "" {
				batch.Remove(name)
			}
		}
	}
	receipt.Assets = slices.Concat(fresh, slices.DeleteFunc(slices.Clone(r.found.kept), replaced))
	if r.Work.Program() || r.keptProgram() != nil || r.Version != r.Installed {
		return receipt, nil
	}
	// Another installer's program is taken as it is.
	fingerprint, err := r.Root.Fingerprint(r.Layout.Program(), host.Fingerprint{})
	receipt.Assets = append(receipt.Assets, Installed{
		Asset{Name: r.programAsset(), Kind: Program}, map[string]host.Fingerprint{r.Layout.Program(): fingerprint},
	})
	return receipt, err
}
