package registry

import (
	"bufio"
	"bytes"
	"cmp"
	"io"
	"math"
	"os"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/klauspost/compress/gzip"

	"github.com/rkeboot/rkeboot/internal/report"
)

// spooled is a layer in a temporary file that has no name, so no kill leaves it behind.
type spooled struct {
	file      *os.File
	described v1.Descriptor // once compressed
}

func spool(write func(io.Writer) error) (*spooled, error) {
	dir := cmp.Or(os.Getenv("TMPDIR"), "/var/tmp") // /tmp is often memory
	file, err := os.CreateTemp(dir, "rkeboot-layer-")
	if err != nil {
		return nil, report.Failf(report.Unexpected, "%w", err).Fixf("set TMPDIR to a directory with room for a few layers")
	}
	buffered := bufio.NewWriterSize(file, 256<<10)
	if err := cmp.Or(os.Remove(file.Name()), write(buffered), buffered.Flush()); err != nil {
		_ = file.Close()
		return nil, err
	}
	return &spooled{file: file}, nil
}

func (s *spooled) close() { _ = s.file.Close() }

func (s *spooled) reader() io.Reader {
	return bufio.NewReaderSize(io.NewSectionReader(s.file, 0, math.MaxInt64), 256<<10)
}

// compress gzips a layer that `docker save` left plain, as every node would
// pull it at that size. The same layer always gives the same digest.
func (s *spooled) compress() (err error) {
	magic := make([]byte, 4)
	_, _ = s.file.ReadAt(magic, 0) // a shorter file has none
	s.described.MediaType = types.OCILayer
	if bytes.Equal(magic, []byte("\x28\xb5\x2f\xfd")) {
		s.described.MediaType = types.OCILayerZStd
	} else if !bytes.HasPrefix(magic, []byte("\x1f\x8b")) {
		packed, err := spool(func(w io.Writer) error {
			packer := gzip.NewWriter(w)
			_, err := io.Copy(packer, s.reader())
			return cmp.Or(err, packer.Close())
		})
		if err != nil {
			return err
		}
		s.close()
		s.file = packed.file
	}
	s.described.Digest, s.described.Size, err = v1.SHA256(s.reader())
	return err
}

func (s *spooled) Digest() (v1.Hash, error)            { return s.described.Digest, nil }
func (s *spooled) Size() (int64, error)                { return s.described.Size, nil }
func (s *spooled) MediaType() (types.MediaType, error) { return s.described.MediaType, nil }
func (s *spooled) Compressed() (io.ReadCloser, error)  { return io.NopCloser(s.reader()), nil }
