package artifact

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"io"
	"slices"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/ulikunitz/xz"
)

// upstreamWindow is the largest zstd window that RKE2 and K3s decode.
const upstreamWindow = 32 << 20

// format is one way to compress a tar archive.
type format struct {
	suffixes []string // the first is the one that rkeboot writes
	magic    string
	skipped  bool // by upstream, without a word
	open     func(r io.Reader, window uint64) (io.ReadCloser, error)
}

var (
	zstdFormat = &format{suffixes: []string{".tar.zst", ".tzst"}, magic: "\x28\xb5\x2f\xfd", open: openZstd}
	tarFormat  = &format{suffixes: []string{".tar"}, open: simply(func(r io.Reader) io.Reader { return r })}
	xzFormat   = &format{suffixes: []string{".tar.xz", ".txz"}, magic: "\xfd7zXZ\x00", skipped: true, open: openXZ}

	// formats are in the order of preference.
	formats = []*format{
		zstdFormat,
		{suffixes: []string{".tar.gz", ".tgz"}, magic: "\x1f\x8b", open: openGzip},
		tarFormat,
		{suffixes: []string{".tar.lz4"}, magic: "\x04\x22\x4d\x18", open: simply(lz4.NewReader)},
		{suffixes: []string{".tar.bz2", ".tbz"}, magic: "BZh", open: simply(bzip2.NewReader)},
		xzFormat,
	}
)

func simply[R io.Reader](open func(io.Reader) R) func(io.Reader, uint64) (io.ReadCloser, error) {
	return func(r io.Reader, _ uint64) (io.ReadCloser, error) { return io.NopCloser(open(r)), nil }
}

func openGzip(r io.Reader, _ uint64) (io.ReadCloser, error) { return gzip.NewReader(r) }

func openXZ(r io.Reader, _ uint64) (io.ReadCloser, error) {
	decoder, err := xz.NewReader(r)
	return io.NopCloser(decoder), err
}

func openZstd(r io.Reader, window uint64) (io.ReadCloser, error) {
	decoder, err := zstd.NewReader(r, zstd.WithDecoderMaxMemory(window), zstd.WithDecoderMaxWindow(window),
		zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true))
	if err != nil {
		return nil, err
	}
	return decoder.IOReadCloser(), nil
}

// splitName returns an archive's name without its suffix, and the format that
// the suffix stands for; nil if there is none.
func splitName(name string) (stem string, f *format) {
	for _, f := range formats {
		for _, suffix := range f.suffixes {
			if stem, ok := strings.CutSuffix(name, suffix); ok {
				return stem, f
			}
		}
	}
	return name, nil
}

// headSize is enough of a file to tell its format.
const headSize = 512

// sniff tells a compression by the first bytes; nil if there is none.
func sniff(head []byte) *format {
	if i := slices.IndexFunc(formats, func(f *format) bool { return f.magic != "" && bytes.HasPrefix(head, []byte(f.magic)) }); i >= 0 {
		return formats[i]
	}
	if frame := (zstd.Header{}); frame.Decode(head) == nil { // pzstd starts with a skippable frame
		return zstdFormat
	}
	return nil
}

// decompress undoes whatever compression r has.
func decompress(r io.Reader) (io.ReadCloser, error) {
	buffered := buffer(r)
	head, _ := buffered.Peek(headSize) // an error comes again with the next read
	if f := sniff(head); f != nil {
		return f.open(buffered, maxZstdWindow)
	}
	return io.NopCloser(buffered), nil
}

func buffer(r io.Reader) *bufio.Reader { return bufio.NewReaderSize(r, 64<<10) }

// importable returns the name under which upstream will import an archive that
// starts with head, and whether it must be converted first.
func importable(name string, head []byte) (final string, mustConvert bool) {
	stem, named := splitName(name)
	actual := sniff(head)
	if actual == nil && (named == nil || named.skipped || isTar(head)) {
		actual = tarFormat
	}
	switch {
	case actual == xzFormat, actual == zstdFormat && zstdWindow(head) > upstreamWindow:
		return stem + zstdFormat.suffixes[0], true
	case actual == nil, actual == named:
		return name, false
	}
	return stem + actual.suffixes[0], false
}

func isTar(head []byte) bool {
	const magicOffset = 257
	return len(head) > magicOffset && bytes.HasPrefix(head[magicOffset:], []byte("ustar"))
}

func zstdWindow(head []byte) uint64 {
	var frame zstd.Header
	if frame.Decode(head) == nil && frame.SingleSegment {
		return frame.FrameContentSize
	}
	return frame.WindowSize
}

// narrowWindow rewrites a zstd header in memory for a reader that stops after
// [glanceSize]. No match there can reach further back, and the decoder would
// otherwise allocate the whole window.
func narrowWindow(head []byte) {
	const descriptorOffset, windowLog = 5, 19
	if frame := (zstd.Header{}); frame.Decode(head) == nil && frame.WindowSize > 1<<windowLog {
		head[descriptorOffset] = (windowLog - 10) << 3
	}
}
