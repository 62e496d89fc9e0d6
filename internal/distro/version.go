package distro

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"strconv"
)

// Version is one release, such as v1.34.3+rke2r1. The zero value means none.
type Version struct {
	Distro              *Distro
	Major, Minor, Patch int
	RC                  int // 0 for a final release
	Revision            int
}

const number = `(0|[1-9]\d{0,5})`

var versionForm = regexp.MustCompile(`^v?` + number + `\.` + number + `\.` + number + `(?:-rc([1-9]\d{0,5}))?[+-](rke2r|k3s)` + number + `$`)

// ParseVersion reads a release's name, also as image tags spell it (- for +).
func ParseVersion(text string) (Version, error) {
	match := versionForm.FindStringSubmatch(text)
	if match == nil {
		return Version{}, fmt.Errorf("%q is not a release such as v1.34.3+rke2r1 or v1.34.3+k3s1", text)
	}
	field := func(i int) int {
		n, _ := strconv.Atoi(match[i]) // digits, or an absent rc
		return n
	}
	v := Version{Major: field(1), Minor: field(2), Patch: field(3), RC: field(4), Revision: field(6)}
	for _, d := range All {
		if d.revisionTag == match[5] {
			v.Distro = d
		}
	}
	return v, nil
}

// IsZero reports whether v names no release.
func (v Version) IsZero() bool { return v.Distro == nil }

func (v Version) String() string { return v.spell("+") }

// Tag is the version as an image tag, which cannot hold a plus.
func (v Version) Tag() string { return v.spell("-") }

func (v Version) spell(separator string) string {
	if v.IsZero() {
		return ""
	}
	text := fmt.Sprintf("v%d.%d.%d", v.Major, v.Minor, v.Patch)
	if v.RC > 0 {
		text += fmt.Sprintf("-rc%d", v.RC)
	}
	return text + separator + v.Distro.revisionTag + strconv.Itoa(v.Revision)
}

// Compare orders releases. Unlike semver it counts the revision: rke2r2 is newer than rke2r1.
func (v Version) Compare(other Version) int {
	return cmp.Or(
		cmp.Compare(v.Major, other.Major),
		cmp.Compare(v.Minor, other.Minor),
		cmp.Compare(v.Patch, other.Patch),
		cmp.Compare(v.Revision, other.Revision),
		cmp.Compare(cmp.Or(v.RC, math.MaxInt), cmp.Or(other.RC, math.MaxInt)),
	)
}

// MarshalText implements [encoding.TextMarshaler].
func (v Version) MarshalText() ([]byte, error) { return []byte(v.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (v *Version) UnmarshalText(text []byte) (err error) {
	if *v = (Version{}); len(text) > 0 {
		*v, err = ParseVersion(string(text))
	}
	return err
}
