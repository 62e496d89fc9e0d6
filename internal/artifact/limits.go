package artifact

import (
	"fmt"
	"io"

	"github.com/dustin/go-humanize"
)

// Limits, each far above what a release needs.
const (
	maxTextSize    = 4 << 20   // sums, manifests and lists
	maxProgramSize = 1 << 30   // unpacked
	maxRkebootSize = 200 << 20 // to embed in
	maxSupportSize = 16 << 20  // the tarball's other files, together
	maxEntries     = 1000      // in the tarball
	maxArchiveSize = 256 << 30 // an image archive, packed or unpacked
	maxZstdWindow  = 2 << 30   // zstd --long=31
)

// limited reads up to limit bytes, and fails if there are more.
func limited(r io.Reader, limit int64) io.Reader { return &limitedReader{r, limit, limit} }

type limitedReader struct {
	r           io.Reader
	limit, left int64
}

func (l *limitedReader) Read(p []byte) (int, error) {
	n, err := l.r.Read(p)
	if l.left -= int64(n); l.left < 0 {
		return 0, tooLarge(l.limit)
	}
	return n, err
}

type tooLarge int64

func (limit tooLarge) Error() string {
	return fmt.Sprintf("it is larger than the limit of %s", humanize.IBytes(uint64(limit)))
}
