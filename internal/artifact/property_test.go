package artifact

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/rkeboot/rkeboot/test/unit"
)

func TestSumsSurviveAnySpelling(t *testing.T) {
	forms := rapid.SampledFrom([]string{"%[2]s  %[1]s", "%[2]s *%[1]s", "%[2]s  ./%[1]s", "%[2]s\t dist/%[1]s ", "SHA256 (%s) = %s"})
	ends := rapid.SampledFrom([]string{"\n", "\r\n", "\n\n", "\n# a comment\n"})
	unit.Property(t, func(t *rapid.T) {
		want := rapid.MapOfN(rapid.StringMatching(`[a-z][a-z0-9.+-]{0,20}`), rapid.StringMatching(`[0-9a-f]{64}`), 1, 8).Draw(t, "sums")
		text := rapid.SampledFrom([]string{"", "\ufeff"}).Draw(t, "mark")
		for _, name := range slices.Sorted(maps.Keys(want)) {
			digest := want[name]
			if rapid.Bool().Draw(t, "upper case") {
				digest = strings.ToUpper(digest)
			}
			text += fmt.Sprintf(forms.Draw(t, "form"), name, digest) + ends.Draw(t, "end")
		}
		if got, err := parseSums([]byte(text)); err != nil || !maps.Equal(got, want) {
			t.Fatalf("%q was read as %v, %v", text, got, err)
		}
	})
}

func TestUpstreamCanImportAnyArchiveAsItIsInstalled(t *testing.T) {
	unit.Property(t, func(r *rapid.T) {
		plain := imageArchive(t, ".tar", arch, rapid.StringMatching(`[a-z]{1,9}:[0-9]`).Draw(r, "tag"))
		packed := compress(t, rapid.SampledFrom([]string{"gz", "lz4", "xz", "zst"}).Draw(r, "compression"), plain)
		suffix := rapid.SampledFrom([]string{"", ".tar", ".tgz", ".tar.xz", ".tar.zst"}).Draw(r, "suffix")

		name, mustConvert := importable("images"+suffix, packed[:min(len(packed), headSize)])
		if mustConvert {
			var frames bytes.Buffer
			must(t, convert(&frames, bytes.NewReader(packed)))
			packed = frames.Bytes()
		}
		_, named := splitName(name)
		if named == nil || named.skipped {
			r.Fatalf("upstream would skip %s", name)
		}
		unpacked, err := named.open(bytes.NewReader(packed), upstreamWindow)
		must(t, err)
		defer unpacked.Close()
		if got, err := io.ReadAll(unpacked); err != nil || !bytes.Equal(got, plain) {
			r.Fatalf("%s holds other bytes: %v", name, err)
		}
	})
}
