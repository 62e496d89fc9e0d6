package artifact

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/host"
)

// An executable with a payload is a plain rkeboot, then the bundle's files,
// then its manifest, with nothing between them.
//
// slot is overwritten in the executable file with the payload's description.
// The program thus knows of its payload even when that has been cut off.
var slot = []byte("rkeboot payload, format 1:" + blank + blank + blank + blank)

const (
	blank      = "                                                                "
	slotLength = 4 * len(blank)
)

// slotLabel is taken from the slot, since a second copy of it in the program
// would make the search for it ambiguous.
func slotLabel() []byte { return slot[:len(slot)-slotLength] }

// payload describes what follows the program.
type payload struct {
	Distro   string `json:"distro"`
	Manifest string `json:"manifest"` // its digest
	// Offsets in the file.
	SlotAt     int64 `json:"slotAt"`
	FilesAt    int64 `json:"filesAt"`
	ManifestAt int64 `json:"manifestAt"`
	End        int64 `json:"end"`
}

// embeddedName stands for the payload in a list of sources, and in messages.
const embeddedName = "the embedded payload"

func damagedPayload(err error) error {
	return unverified("%s is cut or altered: %w", embeddedName, err).Fixf("copy this executable again, and compare its sha256 with the original's")
}

func parseSlot(text []byte) (*payload, error) {
	if text = bytes.TrimSpace(text); len(text) == 0 {
		return nil, nil
	}
	p := new(payload)
	if json.Unmarshal(text, p) != nil || distro.Named(p.Distro) == nil ||
		!slices.IsSorted([]int64{0, p.SlotAt, p.SlotAt + int64(slotLength), p.FilesAt, p.ManifestAt, p.End}) {
		return nil, damagedPayload(errors.New("its description cannot be read"))
	}
	return p, nil
}

func ownPayload() (*payload, error) { return parseSlot(slot[len(slotLabel()):]) }

func openSelf() (*os.File, int64, error) {
	name, err := os.Executable()
	if err != nil {
		return nil, 0, err
	}
	return openRegular(name)
}

// Embedded returns the distribution in this executable's payload; nil if it has none.
func Embedded() (*distro.Distro, error) {
	p, err := ownPayload()
	if p == nil {
		return nil, err
	}
	bundle, err := p.open()
	if err != nil {
		return nil, err
	}
	return distro.Named(p.Distro), bundle.Close()
}

func (p *payload) open() (*indexed, error) {
	file, size, err := openSelf()
	if err != nil {
		return nil, err
	}
	bundle := &indexed{file, embeddedName, map[string]part{manifestName: {p.ManifestAt, p.End - p.ManifestAt}}}
	if size < p.End {
		err = fmt.Errorf("the executable has %d bytes of %d", size, p.End)
	} else {
		err = p.index(bundle)
	}
	if err != nil {
		_ = file.Close()
		return nil, damagedPayload(err)
	}
	return bundle, nil
}

func (p *payload) index(bundle *indexed) error {
	data, err := readText(context.Background(), bundle, manifestName)
	if err != nil {
		return err
	} else if host.Digest(data) != p.Manifest {
		return errors.New("its manifest has the wrong digest")
	}
	m, err := parseManifest(data)
	offset := p.FilesAt
	for _, file := range m.files() {
		bundle.parts[file.Name] = part{offset, file.Size}
		offset += file.Size
	}
	return err
}

// Self returns this rkeboot without any payload, as a plain working rkeboot.
func Self() (io.ReadCloser, error) {
	p, err := ownPayload()
	if err != nil {
		return nil, err
	}
	file, _, err := openSelf()
	if p == nil || err != nil {
		return file, err
	}
	after := p.SlotAt + int64(slotLength)
	return readCloser{io.MultiReader(
		io.NewSectionReader(file, 0, p.SlotAt),
		strings.NewReader(strings.Repeat(" ", slotLength)),
		io.NewSectionReader(file, after, p.FilesAt-after),
	), []io.Closer{file}}, nil
}

// ReadRkeboot returns the plain rkeboot for linux/arch of that name, or else this one.
func ReadRkeboot(name, arch string) ([]byte, error) {
	open := Self
	if name != "" {
		open = func() (io.ReadCloser, error) { return os.Open(name) }
	}
	file, err := open()
	if err != nil {
		return nil, err
	}
	defer file.Close()
	program, err := io.ReadAll(limited(file, maxRkebootSize))
	if err != nil {
		return nil, err
	}
	if err := checkArch(bytes.NewReader(program), arch); err != nil {
		return nil, err
	}
	_, after, _ := bytes.Cut(program, slotLabel())
	if len(after) < slotLength {
		return nil, errors.New("it is not an rkeboot, or one with another format of payload")
	} else if len(bytes.TrimSpace(after[:slotLength])) > 0 {
		return nil, errors.New("it already holds a payload")
	}
	return program, nil
}

// fillSlot describes a bundle in the plain rkeboot that is about to carry it.
func fillSlot(program []byte, m manifest, encoded []byte) error {
	p := payload{Distro: m.Version.Distro.Name, Manifest: host.Digest(encoded), FilesAt: int64(len(program))}
	p.SlotAt = int64(bytes.Index(program, slotLabel()) + len(slotLabel()))
	p.ManifestAt = p.FilesAt
	for _, file := range m.files() {
		p.ManifestAt += file.Size
	}
	p.End = p.ManifestAt + int64(len(encoded))
	text, err := json.Marshal(p)
	copy(program[p.SlotAt:][:slotLength], text)
	return err
}
